package bridge

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"landfall/internal/proc"
)

// An environ is a list of NAME=value pairs.
type environ []string

func (e environ) get(name string) string {
	for _, pair := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// with returns a copy in which these pairs replace any of the same name.
func (e environ) with(pairs ...string) environ {
	e = slices.Clone(e)
	for _, pair := range pairs {
		name, _, _ := strings.Cut(pair, "=")
		e = append(slices.DeleteFunc(e, func(old string) bool { return strings.HasPrefix(old, name+"=") }), pair)
	}
	return e
}

// only returns the pairs whose names match one of the patterns.
func (e environ) only(patterns ...string) environ {
	return slices.DeleteFunc(slices.Clone(e), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, _ := path.Match(pattern, name)
			return matched
		})
	})
}

func (e environ) document() document {
	doc := document{}
	for _, pair := range e {
		name, value, _ := strings.Cut(pair, "=")
		doc[name] = value
	}
	return doc
}

// environOf returns the variables that a table of settings holds.
func environOf(table any) (e environ) {
	doc, _ := table.(document)
	leaves(doc, func(name string, value any) { e = append(e, fmt.Sprintf("%s=%v", name, value)) })
	return e
}

// anySet reports whether one of the matching variables has a value.
func (e environ) anySet(patterns ...string) bool {
	return slices.ContainsFunc(e.only(patterns...), func(pair string) bool {
		_, value, _ := strings.Cut(pair, "=")
		return value != ""
	})
}

// folder returns the folder that a variable names or, if it is not set, the one under the home folder.
func (e environ) folder(name, underHome string) string {
	return cmp.Or(e.get(name), filepath.Join("/", e.get("HOME"), underHome))
}

// find looks for a program on PATH.
func (e environ) find(program string) (string, bool) {
	folders := filepath.SplitList(e.get("PATH"))
	if filepath.IsAbs(program) {
		folders = []string{"/"}
	}
	return proc.FindProgram(program, folders)
}
