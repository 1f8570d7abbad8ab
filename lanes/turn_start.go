package lanes

import (
	"cmp"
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
	onto := a.Base.Commit
	if a.Saved.Head == "" && a.Reverts != "" {
		undone, err := j.Repo.Revert(ctx, a.Reverts, onto, j.mergeOptions())
		if err != nil {
			return gitexec.Replayed{}, err
		}
		return j.Repo.PrepareResolution(ctx, onto, undone)
	}
	if a.Saved.Head == "" {
		base, err := j.Repo.Commit(ctx, onto)
		return gitexec.Replayed{Head: onto, Tree: base.Tree}, err
	}
	head, err := j.filterFor(ctx, move(a.Saved.Base, a.Saved.Head, a.Base.Commit, a.Saved.Filtered))
	if err != nil {
		return gitexec.Replayed{}, err
	}
	last, err := j.Repo.Commit(ctx, head)
	if err != nil {
		return gitexec.Replayed{}, err
	}
	// Descending from the base is not enough: after a reset of the base, so do the commits that were dropped from it.
	if follows, err := j.Follows(ctx, a.Base.Commit, head); err != nil || follows && a.Saved.Base == a.Base.Commit {
		return gitexec.Replayed{Head: head, Tree: last.Tree}, err
	}
	// Replayed after a lost race, every commit would be red, and pass for the proof of its tests.
	from, how := a.Saved.Base, gitexec.UpdateOptions{
		Message: "Merge branch '" + j.policy.Base + "' into the work on " + string(a.Story), AlwaysMerge: a.LostRace, Merge: j.mergeOptions(),
	}
	moved, err := j.Repo.UpdateWork(ctx, from, head, onto, how)
	if !errors.Is(err, gitexec.ErrBadWork) {
		return moved, err
	}
	// Commits that share no history with their base cannot be moved, but their files can.
	if head, err = j.Repo.CommitTree(ctx, last.Tree, "Keep the earlier work on "+string(a.Story), from); err != nil {
		return moved, err
	}
	return j.Repo.UpdateWork(ctx, from, head, onto, how)
}

// conflictsAt returns the conflicts that are open at the start of a turn, also those that an earlier turn was handed.
func (j *job) conflictsAt(ctx context.Context, a projections.Assignment, start gitexec.Replayed) (told prompt.Conflicts, _ error) {
	if told.Own = a.Saved.BeforeConflicts; len(start.Conflicts) > 0 {
		told.Own = a.Saved.Head
	}
	told.Own = cmp.Or(told.Own, a.Reverts+"^")
	changes, err := j.Repo.Changes(ctx, a.Base.Commit, start.Tree)
	written := pathsOf(changes, anyChange)
	for _, path := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(start.Conflicts, a.Saved.Conflicts)))) {
		if !slices.Contains(written, path) {
			told.Unmarked = append(told.Unmarked, path)
		} else if j.Repo.HasConflictMarkers(ctx, start.Tree, path) {
			told.Marked = append(told.Marked, path)
		}
	}
	return told, err
}

// keptBranches returns a branch for each commit that the host has kept beside the story's earlier turns, and that this machine can get.
func (j *job) keptBranches(ctx context.Context, story events.StoryID, history []events.Event) map[gitexec.Ref]events.SHA {
	branches := map[gitexec.Ref]events.SHA{}
	for _, e := range history {
		receipt, _ := e.Data.(events.Receipt)
		for _, kept := range receipt.Kept {
			if !kept.Local {
				_ = j.Home(&j.policy).obtain(ctx, kept.Commit) // The turn can do without it.
			}
			if commit, err := j.Repo.Commit(ctx, kept.Commit); err == nil && e.Story == story {
				branches[gitexec.Branch(kept.Branch())] = commit.SHA
			}
		}
	}
	return branches
}
