// Package confine limits what a command can reach: which files and, where the system allows, which network addresses.
// It enforces rules that others decide. Package proc starts the commands.
//
// Linux uses Landlock for the files, and namespaces for the rest. macOS uses sandbox-exec.
package confine

import (
	"path/filepath"
	"slices"

	"github.com/cockroachdb/errors"
)

// Rules say what a command may reach. It reads the system's folders and Read, and writes only under Write. Where paths
// nest, the deeper one decides, except that a Read path never removes write access. Paths are absolute and need not exist.
//
// On Linux nothing can be created directly in a Write folder that has a Hide path somewhere below it.
type Rules struct {
	Write, Read []string
	// Hide takes paths out of the folders that are allowed.
	Hide []string
	// Tmp, if set, gives the command namespaces of its own on Linux. This folder is then its /tmp, and whatever it may
	// not read does not exist. Without namespaces, hidden folders can still be listed.
	Tmp string
	// Network, if set, closes the network. On Linux it needs Tmp.
	Network *Network
}

// Check refuses rules that cannot be enforced as they are written.
func (r *Rules) Check() error {
	for _, path := range slices.Concat(r.Write, r.Hide, r.Read) {
		if !filepath.IsAbs(path) {
			return errors.Newf("%q is not an absolute path", path)
		}
	}
	if r.Network != nil && r.Tmp == "" {
		return errors.AssertionFailedf("a closed network needs a temporary folder")
	}
	return nil
}

// Allows reports whether the command may read a path.
func (r *Rules) Allows(path string) bool {
	return newPathTree(r.resolve().rules).at(RealPath(path)) != hidden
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

// resolved are rules by real path.
type resolved struct {
	rules []rule
	// links are the symbolic links on the way to the allowed paths, with their targets.
	links map[string]string
}

// resolve omits allowed paths that lie inside a writable one, because an earlier command could have replaced such a path
// with a link to something that it should not reach.
func (r *Rules) resolve() resolved {
	var rules []rule
	allowed, denied := newResolver(), newResolver()
	allow := func(paths []string, a access) {
		for _, path := range paths {
			if path = filepath.Clean(path); !r.belowWrite(path) {
				rules = append(rules, rule{allowed.realPath(path), a})
			}
		}
	}
	allow(slices.Concat(SystemFolders(), r.Read), readable)
	allow(slices.Concat(r.systemSockets(), r.Write), writable)
	for _, path := range r.Hide {
		rules = append(rules, rule{denied.realPath(filepath.Clean(path)), hidden})
	}
	return resolved{rules, allowed.links}
}

func (r *Rules) belowWrite(path string) bool {
	return slices.ContainsFunc(r.Write, func(root string) bool {
		root = filepath.Clean(root)
		return path != root && Within(path, root) && !slices.ContainsFunc(r.Hide, func(hide string) bool {
			hide = filepath.Clean(hide)
			return Within(path, hide) && Within(hide, root)
		})
	})
}
