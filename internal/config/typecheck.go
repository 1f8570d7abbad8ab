package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"landfall/events"
)

// checkTypes compares a decoded document with the type File, so that an unknown key or a value of the wrong type is
// reported in terms of the TOML file.
func (r *report) checkTypes(tree map[string]any) {
	r.checkTable("", tree, reflect.TypeFor[File]())
}

// settings returns the fields of a struct that have a key, in their order.
func settings(table reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(table), func(f reflect.StructField) bool { return keyOf(f) == "" })
}

func keyOf(field reflect.StructField) string { return field.Tag.Get("toml") }

func (r *report) checkTable(key string, table map[string]any, want reflect.Type) {
	fields := settings(want)
	for _, name := range slices.Sorted(maps.Keys(table)) {
		i := slices.IndexFunc(fields, func(f reflect.StructField) bool { return keyOf(f) == name })
		if i < 0 {
			r.unknownKey(key, name, fields)
			continue
		}
		r.checkValue(join(key, name), table[name], fields[i].Type)
	}
}

func (r *report) checkValue(key string, value any, want reflect.Type) {
	text, isText := value.(string)
	if want == reflect.TypeFor[events.Duration]() {
		if _, err := time.ParseDuration(text); err != nil {
			r.add(key, "must be a length of time", `write it with a unit and in quotes, as in "90s", "30m" or "2h"`)
		}
		return
	}
	if _, isNumber := value.(int64); isNumber && want == reflect.TypeFor[events.Port]() {
		return
	}
	switch want.Kind() {
	case reflect.Struct:
		if table, ok := value.(map[string]any); ok {
			r.checkTable(key, table, want)
		} else {
			r.add(key, "must be a table", fmt.Sprintf("put its keys, such as %s, under a heading in brackets", keyOf(settings(want)[0])))
		}
	case reflect.Slice:
		r.checkList(key, value, want.Elem())
	case reflect.String:
		if !isText {
			r.add(key, "must be text", "write one value, in quotes")
		} else if strings.ContainsRune(text, 0) {
			r.add(key, "holds a NUL character", "remove it")
		}
	case reflect.Bool:
		if _, ok := value.(bool); !ok {
			r.add(key, "must be true or false", "write true or false, without quotes")
		}
	default:
		if _, ok := value.(int64); !ok {
			r.add(key, "must be a whole number", "write digits without quotes, as in 3 or 2_000_000")
		}
	}
}

func (r *report) checkList(key string, value any, want reflect.Type) {
	list, ok := value.([]any)
	switch {
	case ok:
		for i, item := range list {
			r.checkValue(element(key, i), item, want)
		}
	case want.Kind() == reflect.Struct:
		r.add(key, "must be a list of tables", fmt.Sprintf("start each one with [[%s]], in double brackets", key))
	default:
		r.add(key, "must be a list", `put it in brackets, as in ["a", "b"]`)
	}
}

// unknownKey names the nearest key of the same table, unless the key is spelled
// right and only stands under the wrong heading.
func (r *report) unknownKey(table, name string, fields []reflect.StructField) {
	var siblings []string
	for _, field := range fields {
		siblings = append(siblings, keyOf(field))
	}
	sibling, edits := nearest(name, siblings)
	suggestion := join(table, sibling)
	fix := fmt.Sprintf("write %s, or remove the key", sibling)
	if other, found := tableWithKey(name); found && edits > 1 {
		suggestion, fix = join(other, name), fmt.Sprintf("move %s under [%s]", name, other)
		if other == "" {
			fix = fmt.Sprintf("move %s to the top of the file, above the first heading", name)
		}
	}
	key := join(table, name)
	cause := fmt.Sprintf("unknown key %q; the nearest known key is %q", key, suggestion)
	r.problems = append(r.problems, problem{r.lines.of(key), cause, fix})
}

// tableWithKey returns the first table that has a key of this name.
func tableWithKey(name string) (table string, found bool) {
	for _, top := range settings(reflect.TypeFor[File]()) {
		if top.Type.Kind() != reflect.Struct {
			if keyOf(top) == name {
				return "", true
			}
			continue
		}
		if slices.ContainsFunc(settings(top.Type), func(f reflect.StructField) bool { return keyOf(f) == name }) {
			return keyOf(top), true
		}
	}
	return "", false
}
