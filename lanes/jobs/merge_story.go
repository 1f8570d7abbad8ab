package jobs

import (
	"context"
	"fmt"
	"slices"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/sandbox"
	"landfall/lanes/trailer"
	"landfall/projections"
)

// mergeStory puts one story on top of a commit, as one first-parent commit. It first tries a merge. On a
// conflict it replays the story's commits. If that conflicts too, it returns a contest, which names the files.
func mergeStory(ctx context.Context, env *environment, train projections.TrainInput, entry projections.TrainEntry, onto events.SHA) (car events.Car, _ *events.Contest, err error) {
	if err := env.refs.Fetch(ctx, onto, entry.Candidate); err != nil {
		return car, nil, err
	}
	car = entry.Car()
	subject, parents := fmt.Sprintf("Land %s: %s", entry.Story, entry.Title), []events.SHA{onto, entry.Candidate}
	if car.Revert {
		subject = fmt.Sprintf("Revert %s: %s", entry.Story, entry.Title)
	}
	contest := &events.Contest{Commit: entry.Candidate, Base: onto}
	var merged gitexec.Merged
	if car.Merged() == "" {
		parents = parents[:1]
		merged, err = plainRevert(ctx, env, entry.Candidate, onto)
	} else {
		work := gitexec.Move{Base: entry.Base, Head: entry.Candidate, Onto: onto, Unfiltered: !entry.Filtered}
		if mergeable, err := canMerge(ctx, env.repo, work); !mergeable {
			contest.Rewritten = true
			return car, contest, err
		}
		merged, err = env.repo.MergeSince(ctx, entry.Base, onto, entry.Candidate, env.machine.MergeOptions(sandbox.Train))
		if err == nil && len(merged.Conflicts) > 0 {
			merged, err = resolveByReplay(ctx, env, entry, onto, merged)
			car.Replayed = true
		}
	}
	if err != nil || len(merged.Conflicts) > 0 {
		contest.Paths = merged.Conflicts
		return car, contest, err
	}
	// If the board's folder has been moved since the story's base, git has followed the rename with any edits that the worker made there. Undo those.
	if merged.Tree, err = env.repo.RestoreScope(ctx, merged.Tree, onto, env.board.Scope()); err != nil {
		return car, nil, err
	}
	message := trailer.Message(subject, trailer.LogHead{Log: train.Log, Head: train.Head}, trailer.KeyStory+": "+string(entry.Story))
	commit, err := env.repo.CommitTree(ctx, merged.Tree, message, parents...)
	if err != nil {
		return car, nil, err
	}
	tip, err := env.tipOf(ctx, commit)
	car.Commit, car.Tree = tip.Commit, tip.Tree
	return car, nil, err
}

// plainRevert is git's own revert, with no worker. A file that it would bring back unfiltered counts as a conflict, since only a turn's work goes through the filters.
func plainRevert(ctx context.Context, env *environment, landing, onto events.SHA) (gitexec.Merged, error) {
	merged, err := env.repo.Revert(ctx, landing, onto, env.machine.MergeOptions(sandbox.Train))
	if err == nil && len(merged.Conflicts) == 0 {
		merged.Conflicts, err = env.repo.UnfilteredByRevert(ctx, landing, onto)
	}
	return merged, err
}

// resolveByReplay replays a story whose merge conflicts. The result is used only if it differs from the merge in nothing but the
// conflicting files: a commit that takes back an earlier one can undo the base's own change, in a file that the story's diff does not show.
func resolveByReplay(ctx context.Context, env *environment, entry projections.TrainEntry, onto events.SHA, merged gitexec.Merged) (gitexec.Merged, error) {
	// The judge has read the story's last commit, and not those on the way to it.
	replayed, err := env.repo.Replay(ctx, entry.Base, entry.Candidate, onto, env.machine.MergeOptions(sandbox.Gate))
	if err != nil || len(replayed.Conflicts) > 0 {
		return gitexec.Merged{Tree: replayed.Tree, Conflicts: replayed.Conflicts}, err
	}
	differences, err := env.repo.Changes(ctx, merged.Tree, replayed.Tree)
	if slices.ContainsFunc(differences, func(c gitexec.Change) bool { return !slices.Contains(merged.Conflicts, c.Path) }) {
		return merged, err
	}
	return gitexec.Merged{Tree: replayed.Tree}, err
}
