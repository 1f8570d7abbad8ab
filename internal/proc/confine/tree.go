package confine

import (
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// A pathTree holds rules by path. Every node has its access, given or inherited,
// and there is a child only where something at or below it differs.
type pathTree struct {
	access   access
	children map[string]*pathTree
}

// newPathTree arranges rules, whose paths are real. What no rule covers is hidden.
func newPathTree(rules []rule) *pathTree {
	root := new(pathTree)
	for _, r := range rules {
		root.insert(r)
	}
	root.inherit(hidden)
	return root
}

func names(path string) iter.Seq[string] {
	return strings.FieldsFuncSeq(path, func(c rune) bool { return c == '/' })
}

func (t *pathTree) insert(r rule) {
	for name := range names(r.path) {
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

// at returns the access to a real path.
func (t *pathTree) at(path string) access {
	for name := range names(path) {
		if t.children[name] == nil {
			break
		}
		t = t.children[name]
	}
	return t.access
}

// changes returns a rule for each path whose access differs from its parent's, parents first. The first is for the root.
func (t *pathTree) changes() []rule { return t.appendChanges(nil, "/", inherited) }

func (t *pathTree) appendChanges(rules []rule, path string, above access) []rule {
	if t.access != above {
		rules = append(rules, rule{path, t.access})
	}
	for _, name := range slices.Sorted(maps.Keys(t.children)) {
		rules = t.children[name].appendChanges(rules, filepath.Join(path, name), t.access)
	}
	return rules
}
