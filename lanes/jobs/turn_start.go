package jobs

import (
	"cmp"
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/prompt"
	"landfall/internal/sandbox"
	"landfall/projections"
)

// startingPoint returns what a turn starts from: the last attempt's work, moved to the pinned base if it is not based on that.
func startingPoint(ctx context.Context, env *environment, a projections.Assignment) (gitexec.Replayed, error) {
	repo, onto := env.repo, a.Base.Commit
	if a.Saved.Head == "" && a.Reverts != "" {
		undone, err := repo.Revert(ctx, a.Reverts, onto, env.machine.MergeOptions(sandbox.Gate))
		if err != nil {
			return gitexec.Replayed{}, err
		}
		return repo.PrepareResolution(ctx, onto, undone)
	}
	if a.Saved.Head == "" {
		base, err := repo.Commit(ctx, onto)
		return gitexec.Replayed{Head: onto, Tree: base.Tree}, err
	}
	head, err := applyNewFilters(ctx, env, gitexec.Move{Base: a.Saved.Base, Head: a.Saved.Head, Onto: onto, Unfiltered: !a.Saved.Filtered})
	if err != nil {
		return gitexec.Replayed{}, err
	}
	last, err := repo.Commit(ctx, head)
	if err != nil {
		return gitexec.Replayed{}, err
	}
	// Descending from the base is not enough: after a reset of the base, so do the commits that were dropped from it.
	if descends, err := repo.IsKnownAncestor(ctx, onto, head); err != nil || descends && a.Saved.Base == onto {
		return gitexec.Replayed{Head: head, Tree: last.Tree}, err
	}
	// After a lost race the base is merged in. If the commits were replayed, each would be red, and could pass as a failing-first proof.
	from, options := a.Saved.Base, gitexec.UpdateOptions{
		Message: "Merge branch '" + env.policy.Base + "' into the work on " + string(a.Story), AlwaysMerge: a.LostRace, Merge: env.machine.MergeOptions(sandbox.Gate),
	}
	moved, err := repo.UpdateWork(ctx, from, head, onto, options)
	if !errors.Is(err, gitexec.ErrBadWork) {
		return moved, err
	}
	// Commits that share no history with their base cannot be moved, but their files can.
	if head, err = repo.CommitTree(ctx, last.Tree, "Keep the earlier work on "+string(a.Story), from); err != nil {
		return moved, err
	}
	return repo.UpdateWork(ctx, from, head, onto, options)
}

// openConflicts returns the conflicts that are unresolved at the start of a turn, including those that an earlier turn was given.
func openConflicts(ctx context.Context, repo *gitexec.Repo, a projections.Assignment, start gitexec.Replayed) (conflicts prompt.Conflicts, _ error) {
	conflicts.Own = a.Saved.BeforeConflicts
	if len(start.Conflicts) > 0 {
		conflicts.Own = a.Saved.Head
	}
	conflicts.Own = cmp.Or(conflicts.Own, a.Reverts+"^")
	changes, err := repo.Changes(ctx, a.Base.Commit, start.Tree)
	written := gitexec.Paths(changes)
	for _, path := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(start.Conflicts, a.Saved.Conflicts)))) {
		if !slices.Contains(written, path) {
			conflicts.Unmarked = append(conflicts.Unmarked, path)
		} else if repo.HasConflictMarkers(ctx, start.Tree, path) {
			conflicts.Marked = append(conflicts.Marked, path)
		}
	}
	return conflicts, err
}

// keptBranches returns a branch for each commit that the host has kept beside the story's earlier turns, if this machine can get it.
func keptBranches(ctx context.Context, env *environment, story events.StoryID, history []events.Event) map[gitexec.Ref]events.SHA {
	branches := map[gitexec.Ref]events.SHA{}
	for _, e := range history {
		receipt, _ := e.Data.(events.Receipt)
		for _, kept := range receipt.Kept {
			if !kept.Local {
				_ = env.refs.Fetch(ctx, kept.Commit) // The turn can do without it.
			}
			if commit, err := env.repo.Commit(ctx, kept.Commit); err == nil && e.Story == story {
				branches[gitexec.Branch(kept.Branch())] = commit.SHA
			}
		}
	}
	return branches
}
