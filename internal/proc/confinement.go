package proc

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
)

// A Confinement says which files a command may access. It may write only under Write, and read everything except Hide.
// A path in Read or Write is accessible even inside a path in Hide. Where paths nest, the deeper one decides, except
// that a Read path never removes write access. Paths are absolute and need not exist. The network is not restricted.
//
// On Linux the names in a hidden folder can still be listed, and nothing can be created directly in a Write folder that
// has a Hide path somewhere below it.
type Confinement struct {
	Write, Hide, Read []string
}

// An access is what may be done at and below a path.
type access uint8

// Of two rules for the same path, the later one here wins.
const (
	inherited access = iota
	hidden
	readable
	writable
)

// A rule gives a path an access.
type rule struct {
	path   string
	access access
}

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

// realPaths caches RealPath, for many paths that share their folders.
type realPaths map[string]string

func (known realPaths) of(path string) string {
	resolved, ok := known[path]
	if !ok {
		resolved = filepath.Join(known.of(filepath.Dir(path)), filepath.Base(path))
		if _, err := os.Readlink(resolved); err == nil {
			resolved = RealPath(resolved)
		}
		known[path] = resolved
	}
	return resolved
}

func (c *Confinement) check() error {
	for _, path := range slices.Concat(c.Write, c.Hide, c.Read) {
		if !filepath.IsAbs(path) {
			return errors.Newf("%q is not an absolute path", path)
		}
	}
	return nil
}

// allowRules returns the rules for Read and Write, by real path. It omits paths that lie inside a writable one, because
// an earlier command could have replaced such a path with a link to something that it should not reach.
func (c *Confinement) allowRules() []rule {
	var rules []rule
	add := func(paths []string, a access) {
		for _, path := range paths {
			path = filepath.Clean(path)
			if !c.belowWrite(path) {
				rules = append(rules, rule{RealPath(path), a})
			}
		}
	}
	add(c.Read, readable)
	add(c.Write, writable)
	return rules
}

func (c *Confinement) belowWrite(path string) bool {
	return slices.ContainsFunc(c.Write, func(root string) bool {
		root = filepath.Clean(root)
		return path != root && Within(path, root) && !slices.ContainsFunc(c.Hide, func(hide string) bool {
			hide = filepath.Clean(hide)
			return Within(path, hide) && Within(hide, root)
		})
	})
}

// A pathTree holds rules by path. Every node has its access, given or inherited,
// and there is a child only where something at or below it differs.
type pathTree struct {
	access   access
	children map[string]*pathTree
}

// newPathTree arranges rules, whose paths are real, and hides the paths in hide.
func newPathTree(rules []rule, hide []string) *pathTree {
	root := new(pathTree)
	known := realPaths{"/": "/"}
	for _, path := range hide {
		root.insert(rule{known.of(filepath.Clean(path)), hidden})
	}
	for _, r := range rules {
		root.insert(r)
	}
	root.inherit(readable)
	return root
}

func (t *pathTree) insert(r rule) {
	for name := range strings.FieldsFuncSeq(r.path, func(c rune) bool { return c == '/' }) {
		if t.children == nil {
			t.children = map[string]*pathTree{}
		}
		if t.children[name] == nil {
			t.children[name] = new(pathTree)
		}
		t = t.children[name]
	}
	t.access = max(t.access, r.access)
}

func (t *pathTree) inherit(above access) {
	if t.access == inherited || t.access == readable && above == writable {
		t.access = above
	}
	for name, child := range t.children {
		child.inherit(t.access)
		if child.access == t.access && len(child.children) == 0 {
			delete(t.children, name)
		}
	}
}
