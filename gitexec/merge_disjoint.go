package gitexec

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// errOverlap means that a merge needs git: both sides changed the same file, or one side changed a folder that the
// other removed and so may have renamed.
var errOverlap = errors.New("the changes overlap")

// mergeDisjointTrees merges two trees that have changed different paths since an ancestor, or returns errOverlap. Most
// merges are of this kind, and no attribute, driver or rename detection can affect their result. It returns "" for the
// empty tree.
func (r *Repo) mergeDisjointTrees(ctx context.Context, ancestor, ours, theirs events.SHA) (_ events.SHA, err error) {
	switch ancestor {
	case ours:
		return theirs, nil
	case theirs:
		return ours, nil
	}
	var sides [3][]treeEntry
	for i, tree := range []events.SHA{ancestor, ours, theirs} {
		if sides[i], err = r.tree(ctx, tree); err != nil {
			return "", err
		}
	}
	changes := map[string]Entry{}
	for _, entry := range slices.Concat(sides[0], sides[2]) {
		was, their := entryNamed(sides[0], entry.name), entryNamed(sides[2], entry.name)
		if _, met := changes[entry.name]; !met && was != their {
			if changes[entry.name], err = r.mergeDisjointEntries(ctx, was, entryNamed(sides[1], entry.name), their); err != nil {
				return "", err
			}
		}
	}
	return r.writeTree(ctx, replaceEntries(sides[1], changes))
}

// mergeDisjointEntries returns the merged entry for a name that their side has changed.
func (r *Repo) mergeDisjointEntries(ctx context.Context, was, ours, theirs Entry) (Entry, error) {
	if ours == was {
		return theirs, nil
	}
	if ours.Mode != modeTree || theirs.Mode != modeTree || was.Mode != modeTree && was != (Entry{}) {
		return Entry{}, errOverlap
	}
	tree, err := r.mergeDisjointTrees(ctx, was.SHA, ours.SHA, theirs.SHA)
	if tree == "" {
		return Entry{}, err
	}
	return Entry{modeTree, tree}, err
}
