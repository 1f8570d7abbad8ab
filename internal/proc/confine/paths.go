package confine

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Within reports whether path is root or lies below it. Both must be clean.
func Within(path, root string) bool {
	rest, ok := strings.CutPrefix(path, root)
	return ok && (rest == "" || rest[0] == '/' || root == "/")
}

// RealPath follows the symbolic links in as much of an absolute path as exists.
func RealPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	return filepath.Join(RealPath(parent), filepath.Base(path))
}

// Steps returns the links that are followed on the way to a clean path, and then its real path. Each must exist for a
// command to reach it.
func Steps(path string) []string {
	r := newResolver()
	resolved := r.realPath(path)
	return append(slices.Collect(maps.Keys(r.links)), resolved)
}

// A resolver caches RealPath, for many paths that share their folders. It notes each link that it follows.
type resolver struct{ known, links map[string]string }

func newResolver() resolver {
	return resolver{known: map[string]string{"/": "/"}, links: map[string]string{}}
}

func (r resolver) realPath(path string) string {
	if resolved, ok := r.known[path]; ok {
		return resolved
	}
	parent := r.realPath(filepath.Dir(path))
	entry := filepath.Join(parent, filepath.Base(path))
	r.known[path] = entry
	if target, err := os.Readlink(entry); err == nil {
		r.known[path], r.links[entry] = RealPath(entry), target
		if !filepath.IsAbs(target) {
			target = filepath.Join(parent, target)
		}
		r.realPath(filepath.Clean(target)) // for the links on the way there
	}
	return r.known[path]
}
