package lanes

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/prompt"
	"landfall/projections"
)

// startingPoint returns what a turn starts from: the last attempt's work, moved to the pinned base if it does not stand on it.
func (j *job) startingPoint(ctx context.Context, a projections.Assignment) (gitexec.Replayed, error) {
	onto := gitexec.SHA(a.Base.Commit)
	if a.Saved.Head == "" && a.Undoes != "" {
		undone, err := j.Repo.Revert(ctx, gitexec.SHA(a.Undoes), onto, j.mergeOptions())
		return gitexec.Replayed{Head: onto, Tree: undone.Tree, Conflicts: undone.Conflicts}, err
	}
	if a.Saved.Head == "" {
		base, err := j.Repo.Commit(ctx, onto)
		return gitexec.Replayed{Head: onto, Tree: base.Tree}, err
	}
	last, err := j.Repo.Commit(ctx, gitexec.SHA(a.Saved.Head))
	if err != nil {
		return gitexec.Replayed{}, err
	}
	// Descending from the base is not enough: after a reset of the base, so do the commits that were dropped from it.
	if follows, err := j.Follows(ctx, a.Base.Commit, a.Saved.Head); err != nil || follows && a.Saved.Base == a.Base.Commit {
		return gitexec.Replayed{Head: last.SHA, Tree: last.Tree}, err
	}
	head, err := j.filterFor(ctx, a.Saved.Base, a.Saved.Head, a.Base.Commit)
	if err != nil {
		return gitexec.Replayed{}, err
	}
	from, message := gitexec.SHA(a.Saved.Base), "Merge branch '"+j.policy.Base+"' into the work on "+string(a.Story)
	moved, err := j.Repo.Update(ctx, from, head, onto, message, j.mergeOptions())
	if !errors.Is(err, gitexec.ErrBadWork) {
		return moved, err
	}
	// Commits that share no history with their base cannot be moved, but their files can.
	if last, err = j.Repo.Commit(ctx, head); err == nil {
		head, err = j.Repo.CommitTree(ctx, last.Tree, "Keep the earlier work on "+string(a.Story), from)
	}
	if err != nil {
		return moved, err
	}
	return j.Repo.Update(ctx, from, head, onto, message, j.mergeOptions())
}

// conflictsAt tells the files that have conflict markers at the start of a turn from those that git could not merge at all.
func (j *job) conflictsAt(ctx context.Context, a projections.Assignment, start gitexec.Replayed) prompt.Conflicts {
	told := prompt.Conflicts{Own: a.Saved.Head}
	if told.Own == "" {
		told.Own = a.Undoes + "^"
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(start.Conflicts, a.Saved.Conflicts)))) {
		if j.Repo.HasMarkers(ctx, start.Tree, path) {
			told.Marked = append(told.Marked, path)
		} else if slices.Contains(start.Conflicts, path) {
			told.Unmarked = append(told.Unmarked, path)
		}
	}
	return told
}

// keptBranches returns a branch for each commit that the host has kept beside the story's earlier turns, and that this machine can get.
func (j *job) keptBranches(ctx context.Context, story events.StoryID, history []events.Event) map[gitexec.Ref]gitexec.SHA {
	branches := map[gitexec.Ref]gitexec.SHA{}
	for _, e := range history {
		receipt, _ := e.Data.(events.Receipt)
		for _, kept := range receipt.Kept {
			if !kept.Local {
				_ = j.Home(&j.policy).obtain(ctx, kept.Commit) // The turn can do without it.
			}
			if commit, err := j.Repo.Commit(ctx, gitexec.SHA(kept.Commit)); err == nil && e.Story == story {
				branches[gitexec.Branch(kept.Branch())] = commit.SHA
			}
		}
	}
	return branches
}
