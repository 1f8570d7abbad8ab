package gitexec

import (
	"context"
	"slices"

	"landfall/events"
)

// Rebase applies the commits of a first-parent line, newest first, on top of onto.
// It drops one whose change is there already, and a merge of commits that onto has. Any other merge stays a
// merge, of copies of its commits. It returns the new head, or "" if a commit conflicts.
func (r *Repo) Rebase(ctx context.Context, line []Commit, onto events.SHA, options *MergeOptions) (events.SHA, error) {
	head, err := r.Commit(ctx, onto)
	if err != nil {
		return "", err
	}
	for _, commit := range slices.Backward(line) {
		if len(commit.Parents) == 0 {
			return "", nil
		}
		was, parents := commit.Parents, []events.SHA{head.SHA}
		if len(was) > 1 {
			if has, err := r.IsAncestor(ctx, was[1], onto); err != nil {
				return "", err
			} else if has {
				continue
			}
		}
		if slices.Equal(was, parents) {
			head = commit
			continue
		}
		merged, err := r.MergeSince(ctx, was[0], head.SHA, commit.Tree, options)
		if err != nil || len(merged.Conflicts) > 0 {
			return "", err
		}
		if merged.Tree == head.Tree {
			continue
		}
		if len(was) > 1 {
			side, err := r.Replay(ctx, was[0], was[1], head.SHA, options)
			if err != nil {
				return "", err
			}
			if len(side.Conflicts) == 0 && side.Head != head.SHA {
				parents = append(parents, side.Head)
			}
		}
		commit.Tree, commit.Parents = merged.Tree, parents
		if head.SHA, err = r.writeCommit(ctx, commit); err != nil {
			return "", err
		}
		head.Tree = merged.Tree
	}
	return head.SHA, nil
}
