package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"

	"landfall/events"
)

const (
	manualPath  = "docs/events.md"
	examplePath = "docs/subscriber/main.go"
)

// manual returns the page on events, with its example and its table of types brought up to date.
func manual(r *jsonschema.Reflector) ([]byte, error) {
	page, err := os.ReadFile(manualPath)
	if err != nil {
		return nil, err
	}
	example, err := os.ReadFile(examplePath)
	if err != nil {
		return nil, err
	}
	text := string(page)
	for name, content := range map[string]string{"example": "```go\n" + string(example) + "```\n", "types": typeTable(r)} {
		start, end := "<!-- "+name+" -->\n", "<!-- /"+name+" -->"
		before, rest, _ := strings.Cut(text, start)
		_, after, found := strings.Cut(rest, end)
		if !found {
			return nil, fmt.Errorf("%s has lost the marks around its %s", manualPath, name)
		}
		text = before + start + content + end + after
	}
	return []byte(text), nil
}

func typeTable(r *jsonschema.Reflector) string {
	var table strings.Builder
	table.WriteString("| Type | Meaning | Fields |\n|---|---|---|\n")
	for _, data := range events.Catalog() {
		schema := r.Reflect(data)
		var fields []string
		for name := range schema.Properties.KeysFromOldest() {
			if !slices.Contains(schema.Required, name) {
				name += "?"
			}
			fields = append(fields, "`"+name+"`")
		}
		fmt.Fprintf(&table, "| [`%s`](../schemas/%s) | %s | %s |\n", data.Type(), dataFile(data), meaning(schema.Description), strings.Join(fields, " "))
	}
	return table.String()
}

// meaning drops the Go name that a type's comment starts with.
func meaning(comment string) string {
	for _, article := range []string{"A ", "An "} {
		comment = strings.TrimPrefix(comment, article)
	}
	_, rest, _ := strings.Cut(comment, " ")
	rest = strings.ReplaceAll(strings.TrimPrefix(rest, "is "), "|", `\|`)
	if rest == "" {
		return ""
	}
	return strings.ToUpper(rest[:1]) + rest[1:]
}
