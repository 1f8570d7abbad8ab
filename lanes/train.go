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
func commitMessage(subject string, d projections.Departure, trailers ...string) string {
	trailers = append(trailers, trailer.Seal{Log: d.Log, Head: d.Head}.String())
	return strings.Join(strings.Fields(subject), " ") + "\n\n" + strings.Join(trailers, "\n") + "\n"
}

// couple puts one story on top of a commit, as one first-parent commit. It
// merges; on a conflict it replays the story's commits; if that conflicts too,
// it returns the paths.
func (j *job) couple(ctx context.Context, d projections.Departure, p projections.Passenger, onto events.SHA) (car events.Car, conflicts []string, err error) {
	if err := j.Home(&j.policy).obtain(ctx, onto, p.Candidate); err != nil {
		return car, nil, err
	}
	ours, theirs, union := gitexec.SHA(onto), gitexec.SHA(p.Candidate), j.policy.Merge.Union
	car = events.Car{Story: p.Story, Candidate: p.Candidate, Revert: p.Revert}
	subject, parents := fmt.Sprintf("Land %s: %s", p.Story, p.Title), []gitexec.SHA{ours, theirs}
	follows, err := j.Follows(ctx, p.Base, onto)
	if err != nil {
		return car, nil, err
	}
	var merged gitexec.Merged
	switch {
	case p.Revert:
		subject, parents = fmt.Sprintf("Revert %s: %s", p.Story, p.Title), parents[:1]
		merged, err = j.Repo.Revert(ctx, theirs, ours, union)
	case !follows:
		// The base was rewritten. A merge would bring back the commits that were dropped from it.
		return car, []string{"the history of " + j.policy.Base}, nil
	default:
		if merged, err = j.Repo.MergeSince(ctx, gitexec.SHA(p.Base), ours, theirs, union); err == nil && len(merged.Conflicts) > 0 {
			merged, err = j.settleByReplay(ctx, p, ours, merged)
			car.Replayed = true
		}
	}
	if err != nil || len(merged.Conflicts) > 0 {
		return car, merged.Conflicts, err
	}
	// If the board has moved since the story's base, the merge has carried a worker's edits there after it.
	if merged.Tree, err = j.Repo.Restore(ctx, merged.Tree, ours, BoardScope(&j.policy)); err != nil {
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

// settleByReplay replays a story whose merge conflicts. That may decide only the files in conflict: a
// commit that takes back an earlier one can undo the base's own change, in a file that no write set names.
func (j *job) settleByReplay(ctx context.Context, p projections.Passenger, onto gitexec.SHA, merged gitexec.Merged) (gitexec.Merged, error) {
	replayed, err := j.Repo.Replay(ctx, gitexec.SHA(p.Base), gitexec.SHA(p.Candidate), onto, j.policy.Merge.Union)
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
func (j *job) keepTrain(ctx context.Context, d projections.Departure, commit events.SHA) error {
	ref := gitexec.Ref(fmt.Sprintf("refs/landfall/trains/%s/%d", d.Log, j.Token))
	return j.Home(&j.policy).keep(ctx, ref, gitexec.SHA(commit))
}

func tipOfCar(car events.Car) events.Tip { return events.Tip{Commit: car.Commit, Tree: car.Tree} }
