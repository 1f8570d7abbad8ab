package gitexec

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// These limits bound a walk of trees, because a few small objects that refer to each other can describe billions of
// paths.
const (
	maxPaths = 2_000_000
	maxDepth = 256
)

func forbiddenPath(name string) error {
	return badWork(errors.Newf("a tree has the forbidden path %q", name))
}

func treeTooLarge() error {
	return badWork(mark(errors.Newf("a tree has more than %d paths, or more than %d levels", maxPaths, maxDepth), ErrTooLarge))
}

// A Change is one path that differs between two trees.
type Change struct {
	Path     string
	Old, New Entry
}

// A Scope selects the files under Dir whose names end with one of Suffixes, in any letter case. It is used to name the
// board's files. The zero Scope contains nothing.
type Scope struct {
	Dir      string
	Suffixes []string
}

// Contains reports whether the file at path is in the scope.
func (s Scope) Contains(path string) bool {
	dir := cleanPath(s.Dir)
	return (dir == "" || strings.HasPrefix(path, dir+"/")) && s.hasSuffix(path)
}

func (s Scope) hasSuffix(name string) bool {
	return slices.ContainsFunc(s.Suffixes, func(suffix string) bool {
		return len(name) >= len(suffix) && strings.EqualFold(name[len(name)-len(suffix):], suffix)
	})
}

// Changes returns the files that differ between two commits or trees, in path order. A rename is a
// deletion and an addition. With from "", every file is an addition.
func (r *Repo) Changes(ctx context.Context, from, to events.SHA) ([]Change, error) {
	return r.changesUnder(ctx, from, to, "")
}

// ChangesIn is Changes for the files of a scope.
func (r *Repo) ChangesIn(ctx context.Context, from, to events.SHA, scope Scope) ([]Change, error) {
	if len(scope.Suffixes) == 0 {
		return nil, nil
	}
	changes, err := r.changesUnder(ctx, from, to, cleanPath(scope.Dir))
	return slices.DeleteFunc(changes, func(c Change) bool { return !scope.hasSuffix(c.Path) }), err
}

func (r *Repo) changesUnder(ctx context.Context, from, to events.SHA, dir string) ([]Change, error) {
	before, err := r.entryAt(ctx, from, dir)
	if err != nil {
		return nil, err
	}
	after, err := r.entryAt(ctx, to, dir)
	if err != nil {
		return nil, err
	}
	if dir != "" {
		dir += "/"
	}
	walk := treeDiff{repo: r}
	if err := walk.trees(ctx, dir, before.subtree(), after.subtree()); err != nil {
		return nil, err
	}
	return walk.changes, nil
}

// A treeDiff collects the changes between two trees. It skips subtrees that have the same id.
type treeDiff struct {
	repo    *Repo
	changes []Change
	visited int
}

func (c *treeDiff) trees(ctx context.Context, prefix string, from, to events.SHA) error {
	if from == to {
		return nil
	}
	before, err := c.repo.tree(ctx, from)
	if err != nil {
		return err
	}
	after, err := c.repo.tree(ctx, to)
	for err == nil && len(before)+len(after) > 0 {
		var old, next treeEntry
		switch {
		case len(before) > 0 && len(after) > 0 && compareEntries(before[0], after[0]) == 0:
			old, next, before, after = before[0], after[0], before[1:], after[1:]
		case len(after) == 0 || len(before) > 0 && compareEntries(before[0], after[0]) < 0:
			old, before = before[0], before[1:]
			next.name = old.name
		default:
			next, after = after[0], after[1:]
		}
		if old.Entry != next.Entry {
			err = c.entries(ctx, prefix, next.name, old.Entry, next.Entry)
		}
	}
	return err
}

func (c *treeDiff) entries(ctx context.Context, prefix, name string, old, next Entry) error {
	c.visited++
	switch {
	case !validName(name):
		return forbiddenPath(prefix + name)
	case c.visited > maxPaths || strings.Count(prefix, "/") > maxDepth:
		return treeTooLarge()
	case old.Mode == modeTree || next.Mode == modeTree:
		return c.trees(ctx, prefix+name+"/", old.subtree(), next.subtree())
	}
	c.changes = append(c.changes, Change{prefix + name, old, next})
	return nil
}

type strippedKey struct {
	tree          events.SHA
	dir, suffixes string
}

// TreeWithout returns the id that a commit's tree would have without the files of a scope. That
// tree is not stored.
func (r *Repo) TreeWithout(ctx context.Context, commit events.SHA, scope Scope) (events.SHA, error) {
	tree, err := r.treeOf(ctx, commit)
	if err != nil || len(scope.Suffixes) == 0 {
		return tree, err
	}
	tree, err = r.strip(ctx, tree, cleanPath(scope.Dir), scope)
	if err != nil || tree != "" {
		return tree, err
	}
	return r.treeID(nil)
}

// strip returns the id of tree without the scope's files under dir, or "" if nothing is left.
func (r *Repo) strip(ctx context.Context, tree events.SHA, dir string, scope Scope) (events.SHA, error) {
	key := strippedKey{tree, dir, strings.Join(scope.Suffixes, "/")}
	if id, ok := r.stripped.get(key); ok {
		return id, nil
	}
	entries, err := r.tree(ctx, tree)
	if err != nil {
		return "", err
	}
	next, rest, _ := strings.Cut(dir, "/")
	var kept []treeEntry
	for _, entry := range entries {
		if entry.Mode == modeTree && (dir == "" || entry.name == next) {
			if entry.SHA, err = r.strip(ctx, entry.SHA, rest, scope); err != nil {
				return "", err
			}
		} else if dir == "" && scope.hasSuffix(entry.name) {
			continue
		}
		if entry.SHA != "" {
			kept = append(kept, entry)
		}
	}
	var id events.SHA
	if len(kept) > 0 {
		if id, err = r.treeID(kept); err != nil {
			return "", err
		}
	}
	r.stripped.put(key, id, 0)
	return id, nil
}

func pathsOf(changes []Change) []string {
	names := make([]string, len(changes))
	for i, change := range changes {
		names[i] = change.Path
	}
	return names
}
