package gitexec

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// errOverlap says that a merge needs git: both sides changed one file, or one of them
// changed a folder that the other removed, and so may have renamed.
var errOverlap = errors.New("the changes overlap")

// combine merges two trees whose changes from an ancestor do not meet. Most merges are of that
// kind, and no attribute, driver or rename bears on them. It returns "" for the empty tree.
func (r *Repo) combine(ctx context.Context, ancestor, ours, theirs events.SHA) (_ events.SHA, err error) {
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
		was, their := named(sides[0], entry.name), named(sides[2], entry.name)
		if _, met := changes[entry.name]; !met && was != their {
			if changes[entry.name], err = r.combineEntries(ctx, was, named(sides[1], entry.name), their); err != nil {
				return "", err
			}
		}
	}
	return r.writeTree(ctx, replaceEntries(sides[1], changes))
}

// combineEntries returns what is left at a name that their side has changed.
func (r *Repo) combineEntries(ctx context.Context, was, ours, theirs Entry) (Entry, error) {
	if ours == was {
		return theirs, nil
	}
	if ours.Mode != modeTree || theirs.Mode != modeTree || was.Mode != modeTree && was != (Entry{}) {
		return Entry{}, errOverlap
	}
	tree, err := r.combine(ctx, was.SHA, ours.SHA, theirs.SHA)
	if tree == "" {
		return Entry{}, err
	}
	return Entry{modeTree, tree}, err
}
