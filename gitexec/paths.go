package gitexec

import (
	"fmt"
	"iter"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// cleanPath returns a path in the form that git's trees use: cleaned, with no leading slash, and "" for the top.
func cleanPath(name string) string { return path.Clean("/" + name)[1:] }

// validName reports whether a name may be an entry of a tree. It rejects names that could reach outside a working tree
// or into its git folder.
func validName(name string) bool {
	plain := strings.TrimRight(name, ". ")
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00") &&
		!strings.EqualFold(plain, ".git") && !strings.EqualFold(plain, "git~1")
}

// parents yields the folders above a path, from the top down.
func parents(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(name) {
			if name[i] == '/' && !yield(name[:i]) {
				return
			}
		}
	}
}

// addParents adds to folders each folder above a path, except the top.
func addParents(folders map[string]bool, name string) {
	for dir := range parents(name) {
		folders[dir] = true
	}
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := doublestar.Match(glob, name) // a malformed glob matches nothing
		return matched
	})
}

// literalPattern returns a pattern for an attributes or ignore file that matches exactly this path.
func literalPattern(name string) string {
	return "/" + strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(name)
}

// quote returns a path in the C-style quoting that git accepts in line-based input.
func quote(path string) string {
	quoted := []byte{'"'}
	for _, b := range []byte(path) {
		if b < ' ' || b == '"' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}

func absolute(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// expandPath expands a leading ~ or ~user, as git does for a path in its config.
func expandPath(value string) string {
	value = strings.TrimPrefix(value, ":(optional)")
	first, rest, _ := strings.Cut(value, "/")
	if first == "~" {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	if name, ok := strings.CutPrefix(first, "~"); ok {
		if account, err := user.Lookup(name); err == nil {
			return filepath.Join(account.HomeDir, rest)
		}
	}
	return value
}
