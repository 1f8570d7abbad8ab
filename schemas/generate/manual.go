package main

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/invopop/jsonschema"

	"landfall/events"
	"landfall/internal/config"
)

// The pages of the manual that are generated here. The page of commands comes from cmd/landfall, which has the parser.
const (
	eventsPage = "docs/reference/events.md"
	configPage = "docs/reference/config.md"
)

// referencePages returns the content of each generated page, by its path from the module's root.
func referencePages(src *source) (map[string]string, error) {
	eventsText, err := eventsReference(src.reflector())
	if err != nil {
		return nil, err
	}
	configText, err := configReference(src)
	return map[string]string{eventsPage: eventsText, configPage: configText}, err
}

// eventsReference returns the page on events. The text before the marker is written by hand, and the table after it is replaced.
func eventsReference(r *jsonschema.Reflector) (string, error) {
	const marker = "<!-- `make generate` writes the rest of this page from the comments in the package events. -->\n"
	old, err := os.ReadFile(eventsPage)
	if err != nil {
		return "", err
	}
	introduction, _, found := strings.Cut(string(old), marker)
	if !found {
		return "", fmt.Errorf("%s lacks the line %q", eventsPage, marker)
	}
	var page strings.Builder
	page.WriteString(introduction + marker + "\n| Type | Meaning | Fields |\n|---|---|---|\n")
	for _, data := range events.Catalog() {
		schema := r.Reflect(data)
		var fields []string
		for name := range schema.Properties.KeysFromOldest() {
			if !slices.Contains(schema.Required, name) {
				name += "?"
			}
			fields = append(fields, "`"+name+"`")
		}
		fmt.Fprintf(&page, "| [`%s`](../../schemas/%s) | %s | %s |\n", data.Type(), dataFile(data), meaning(schema.Description), strings.Join(fields, " "))
	}
	return page.String(), nil
}

const (
	// minimalConfig is the page's example. Parsing it also gives the default of every other key.
	minimalConfig = "[gate]\ncommand = \"go test ./...\"\n\n[worker]\nbridge = \"claude\"\n"

	configIntroduction = "# Configuration reference\n\n" +
		"<!-- `make generate` writes this page from the fields of config.File and their comments. -->\n\n" +
		"These are all the keys of `landfall.toml`. [Setting up a project](../configuration.md) explains the common ones, and\n" +
		"[`schemas/config.json`](../../schemas/config.json) describes the file for editors. The smallest valid file is:\n\n" +
		"```toml\n" + minimalConfig + "```\n\n" +
		"Commands run with `sh -c`. A duration is a string such as `\"90s\"`, `\"30m\"` or `\"2h\"`. Globs start at the repository's root\n" +
		"and support `*`, `**`, `?`, `[a-z]` and `{a,b}`; `dir/` means `dir/**`. A list that you write replaces the default list.\n" +
		"Where a key takes `\"$NAME\"`, a variable that is not set is an error.\n\n" +
		"## Top level\n\nWrite these keys above the first table.\n"

	// longestListInCell is the length, in characters, above which a default list is printed below its table.
	longestListInCell = 60
)

// configReference returns the page that lists every key of the configuration.
func configReference(src *source) (string, error) {
	defaults, err := config.Parse([]byte(minimalConfig))
	if err != nil {
		return "", err
	}
	w := configWriter{src: src, listedUnder: map[reflect.Type]string{}}
	w.page.WriteString(configIntroduction)
	err = w.table("", reflect.ValueOf(*defaults))
	return w.page.String(), err
}

// A configWriter builds the configuration reference, with one section for each TOML table.
type configWriter struct {
	src  *source
	page strings.Builder
	// listedUnder holds the heading under which each struct's keys are listed, so that the agents' keys are listed once.
	listedUnder map[reflect.Type]string
}

// A setting is a key or a table of the configuration.
type setting struct {
	key     string
	comment string
	value   reflect.Value
}

// table lists the keys of one table, whose fields hold their defaults, and then writes a section for each table inside it.
func (w *configWriter) table(prefix string, defaults reflect.Value) error {
	var rows, longDefaults strings.Builder
	var tables []setting
	for _, s := range w.settings(prefix, defaults) {
		if s.comment == "" {
			return fmt.Errorf("the field of the key %s needs a comment", s.key)
		}
		if kind := s.value.Type(); kind.Kind() == reflect.Struct || kind.Kind() == reflect.Slice && kind.Elem().Kind() == reflect.Struct {
			tables = append(tables, s)
			continue
		}
		// A comment's last sentence names the default if that is not one fixed value.
		comment, described, _ := strings.Cut(s.comment, " Default: ")
		shown := cmp.Or(strings.TrimSuffix(described, "."), code(literal(s.value)))
		if list, ok := s.value.Interface().([]string); ok && len(shown) > longestListInCell {
			shown = "see below"
			fmt.Fprintf(&longDefaults, "\nThe default of `%s`:\n\n```text\n%s\n```\n", s.key, strings.Join(list, "\n"))
		}
		fmt.Fprintf(&rows, "| `%s` | %s | %s | %s |\n", s.key, w.typeName(s.value.Type()), shown, meaning(comment))
	}
	if rows.Len() > 0 {
		w.page.WriteString("\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n" + rows.String() + longDefaults.String())
	}
	for _, s := range tables {
		heading := "`[" + s.key + "]`"
		if s.value.Kind() == reflect.Slice {
			heading, s.value = "`[["+s.key+"]]`", reflect.Zero(s.value.Type().Elem())
		}
		fmt.Fprintf(&w.page, "\n## %s\n\n%s\n", heading, meaning(s.comment))
		if err := w.table(s.key+".", s.value); err != nil {
			return err
		}
		w.listedUnder[s.value.Type()] = cmp.Or(w.listedUnder[s.value.Type()], heading)
	}
	return nil
}

// settings returns a struct's keys and tables, with those of the structs that it embeds.
// For a struct whose keys are already listed, it writes a reference to that list instead.
func (w *configWriter) settings(prefix string, table reflect.Value) (all []setting) {
	if heading := w.listedUnder[table.Type()]; heading != "" {
		fmt.Fprintf(&w.page, "It takes all the keys of %s.\n", heading)
		return nil
	}
	for field, value := range table.Fields() {
		if field.Anonymous {
			all = append(all, w.settings(prefix, value)...)
		} else if name := field.Tag.Get("toml"); name != "" {
			all = append(all, setting{key: prefix + name, comment: w.src.describe(table.Type(), field.Name), value: value})
		}
	}
	return all
}

func (w *configWriter) typeName(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[events.Duration]():
		return "duration"
	case t.Kind() == reflect.Slice:
		return "list of strings"
	case t.Kind() == reflect.Bool:
		return "boolean"
	case t.Kind() != reflect.String:
		return "integer"
	}
	var values []string
	for _, value := range w.src.enums[nameOf(t)] {
		values = append(values, fmt.Sprintf("`%q`", value))
	}
	return cmp.Or(strings.Join(values, ", "), "string")
}

// literal returns a value as it is written in TOML, or nothing for an empty string or list.
func literal(value reflect.Value) string {
	if duration, ok := value.Interface().(events.Duration); ok {
		return strconv.Quote(strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(duration.String()))
	}
	switch {
	case value.Kind() != reflect.String && value.Kind() != reflect.Slice:
		return fmt.Sprint(value.Interface())
	case value.Len() == 0:
		return ""
	case value.Kind() == reflect.String:
		return strconv.Quote(value.String())
	}
	var items []string
	for _, item := range value.Seq2() {
		items = append(items, literal(item))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

// meaning turns a Go comment into the text of a table cell, by dropping the Go name that it starts with.
func meaning(comment string) string {
	for _, article := range []string{"A ", "An "} {
		comment = strings.TrimPrefix(comment, article)
	}
	_, rest, _ := strings.Cut(comment, " ")
	for _, verb := range []string{"is ", "are "} {
		rest = strings.TrimPrefix(rest, verb)
	}
	if rest == "" {
		return ""
	}
	return strings.ReplaceAll(strings.ToUpper(rest[:1])+rest[1:], "|", `\|`)
}
