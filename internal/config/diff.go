package config

import (
	"fmt"
	"reflect"

	"landfall/events"
)

// Diff returns a line, such as `gate.command: "a" -> "b"`, for each setting that differs.
func Diff(before, after events.Policy) []string {
	return diff("", reflect.ValueOf(before), reflect.ValueOf(after))
}

func diff(key string, before, after reflect.Value) []string {
	if before.Kind() != reflect.Struct {
		if a, b := show(before), show(after); a != b {
			return []string{fmt.Sprintf("%s: %s -> %s", key, a, b)}
		}
		return nil
	}
	var changes []string
	for _, field := range settings(before.Type()) {
		changes = append(changes, diff(join(key, keyOf(field)), before.FieldByIndex(field.Index), after.FieldByIndex(field.Index))...)
	}
	return changes
}

// show formats a value on one line. A nil list and an empty one look the same, because the log does not preserve the difference.
func show(value reflect.Value) string {
	if value.Kind() == reflect.Slice && value.Len() == 0 {
		return "[]"
	}
	return oneLineJSON(value.Interface())
}
