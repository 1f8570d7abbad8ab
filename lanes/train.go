package lanes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/trailer"
	"landfall/projections"
)

// commitMessage returns a message of one line with Landfall's trailers. Whatever subject holds, it stays one line.
func commitMessage(subject string, d projections.TrainInput, trailers ...string) string {
	trailers = append(trailers, trailer.Seal{Log: d.Log, Head: d.Head}.String())
	return strings.Join(strings.Fields(subject), " ") + "\n\n" + strings.Join(trailers, "\n") + "\n"
}

// couple puts one story on top of a commit, as one first-parent commit. It merges; on
// a conflict it replays the story's commits; if that conflicts too, it returns the contest.
func (j *job) couple(ctx context.Context, d projections.TrainInput, p projections.TrainEntry, onto events.SHA) (car events.Car, _ *events.Contest, err error) {
	if err := j.Home(&j.policy).obtain(ctx, onto, p.Candidate); err != nil {
		return car, nil, err
	}
	car = p.Car()
	ours, theirs := onto, p.Candidate
	subject, parents := fmt.Sprintf("Land %s: %s", p.Story, p.Title), []events.SHA{ours, theirs}
	if car.Revert {
		subject = fmt.Sprintf("Revert %s: %s", p.Story, p.Title)
	}
	contest := &events.Contest{Commit: p.Candidate, Base: onto}
	var merged gitexec.Merged
	if car.Merged() == "" {
		parents = parents[:1]
		merged, err = j.revertByGit(ctx, theirs, ours)
	} else if mergeable, gitErr := j.canMerge(ctx, move(p.Base, p.Candidate, onto, p.Filtered)); !mergeable {
		contest.Rewritten = true
		return car, contest, gitErr
	} else if merged, err = j.Repo.MergeSince(ctx, p.Base, ours, theirs, j.mergeOptions()); err == nil && len(merged.Conflicts) > 0 {
		merged, err = j.settleByReplay(ctx, p, ours, merged)
		car.Replayed = true
	}
	if err != nil || len(merged.Conflicts) > 0 {
		contest.Paths = merged.Conflicts
		return car, contest, err
	}
	// If the board has moved since the story's base, the merge has carried a worker's edits there after it.
	if merged.Tree, err = j.Repo.RestoreScope(ctx, merged.Tree, ours, BoardScope(&j.policy)); err != nil {
		return car, nil, err
	}
	commit, err := j.Repo.CommitTree(ctx, merged.Tree, commitMessage(subject, d, trailer.KeyStory+": "+string(p.Story)), parents...)
	if err != nil {
		return car, nil, err
	}
	tip, err := j.tipOf(ctx, &j.policy, commit)
	car.Commit, car.Tree = tip.Commit, tip.Tree
	return car, nil, err
}

// revertByGit is git's own revert. A file that it would bring back in clear counts as a conflict, since only a turn's work is filtered.
func (j *job) revertByGit(ctx context.Context, landing, onto events.SHA) (gitexec.Merged, error) {
	merged, err := j.Repo.Revert(ctx, landing, onto, j.mergeOptions())
	if err == nil && len(merged.Conflicts) == 0 {
		merged.Conflicts, err = j.Repo.UnfilteredByRevert(ctx, landing, onto)
	}
	return merged, err
}

// settleByReplay replays a story whose merge conflicts. That may decide only the files in conflict: a
// commit that takes back an earlier one can undo the base's own change, in a file that no write set names.
func (j *job) settleByReplay(ctx context.Context, p projections.TrainEntry, onto events.SHA, merged gitexec.Merged) (gitexec.Merged, error) {
	replayed, err := j.Repo.Replay(ctx, p.Base, p.Candidate, onto, j.mergeOptions())
	if err != nil || len(replayed.Conflicts) > 0 {
		return gitexec.Merged{Tree: replayed.Tree, Conflicts: replayed.Conflicts}, err
	}
	decided, err := j.Repo.Changes(ctx, merged.Tree, replayed.Tree)
	if slices.ContainsFunc(decided, func(c gitexec.Change) bool { return !slices.Contains(merged.Conflicts, c.Path) }) {
		return merged, err
	}
	return gitexec.Merged{Tree: replayed.Tree}, err
}

// keepTrain keeps a commit that an event is about to name.
func (j *job) keepTrain(ctx context.Context, d projections.TrainInput, commit events.SHA) error {
	ref := gitexec.Ref(fmt.Sprintf("refs/landfall/trains/%s/%d", d.Log, j.Token))
	return j.Home(&j.policy).keep(ctx, ref, commit)
}

func tipOfCar(car events.Car) events.Tip { return events.Tip{Commit: car.Commit, Tree: car.Tree} }
