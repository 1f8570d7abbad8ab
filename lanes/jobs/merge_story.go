package jobs

import (
	"cmp"
	"context"
	"slices"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/sandbox"
	"landfall/lanes/commits"
	"landfall/lanes/faults"
	"landfall/projections"
)

// mergeStory puts one story on top of a commit, as one first-parent commit. It first tries a merge. On a
// conflict it replays the story's commits. If that conflicts too, it returns a contest, which names the files.
func mergeStory(ctx context.Context, j *job, train projections.TrainInput, entry projections.TrainEntry, onto events.SHA) (car events.Car, _ *events.Contest, err error) {
	env := j.env
	if err := env.refs.Fetch(ctx, onto, entry.Candidate, entry.Reverts); err != nil {
		return car, nil, err
	}
	car = entry.Car()
	contest := &events.Contest{Commit: entry.Candidate, Base: onto}
	var merged gitexec.Merged
	if car.Merged() == "" {
		merged, err = plainRevert(ctx, env, entry.Candidate, onto)
	} else {
		work := gitexec.Move{Base: entry.Base, Head: entry.Candidate, Onto: onto, Unfiltered: !entry.Filtered}
		if mergeable, err := canLand(ctx, env, work); !mergeable {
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
	text, err := storyMessage(ctx, j, train, entry)
	if refusal := commits.AsRefusal(err); refusal != nil {
		contest.Refused = refusal.Error()
		return car, contest, nil
	} else if err != nil {
		return car, nil, err
	}
	shape := car
	shape.Squashed = env.policy.Merge.Squashes()
	commit, err := env.repo.CommitTree(ctx, merged.Tree, text, shape.Parents(onto)...)
	if err != nil {
		return car, nil, err
	}
	tip, err := env.tipOf(ctx, commit)
	car.Commit, car.Tree = tip.Commit, tip.Tree
	return car, nil, err
}

// canLand is canMerge for work that has been judged. A squash brings no commit back, and a base that follows a trunk is
// rewritten without losing anything. In those cases a rewrite costs no second review.
func canLand(ctx context.Context, env *environment, work gitexec.Move) (bool, error) {
	if !env.policy.Merge.Squashes() && env.policy.Forge.Trunk == "" {
		return canMerge(ctx, env.repo, work)
	}
	exposed, err := env.repo.NewlyFiltered(ctx, work)
	return len(exposed) == 0 && err == nil, err
}

// storyMessage returns the whole message of a story's commit. The hook has checked that of a handoff already.
func storyMessage(ctx context.Context, j *job, train projections.TrainInput, entry projections.TrainEntry) (string, error) {
	w := j.commits()
	trailers := w.StoryTrailers(entry, logHeadOf(train))
	texts, err := w.StoryMessages(ctx, train.Tip.Commit, entry)
	if err != nil {
		return "", err
	}
	var check commits.Check
	if entry.Car().Merged() == "" {
		if check, err = w.Check(ctx, train.Tip.Commit, trailers...); err != nil {
			return "", err
		}
	}
	text, err := check.FirstAccepted(ctx, w.RunHook, texts)
	if commits.AsRefusal(err) != nil {
		err = cmp.Or(w.HookWorks(ctx, check, train.Tip.Commit), err)
	}
	if faults.Kind(err) == events.FaultHook { // The hook cannot run, and the revert may be what mends it.
		text, err = texts[0], nil
	}
	if err != nil {
		return "", err
	}
	return w.Finish(ctx, text, trailers...)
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
