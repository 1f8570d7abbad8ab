package jobs

import (
	"context"
	"maps"
	"slices"

	"landfall/events"
	"landfall/internal/sandbox"
	"landfall/lanes/boards"
	"landfall/lanes/commits"
	"landfall/lanes/faults"
	"landfall/lanes/trailer"
	"landfall/projections"
)

// This file turns the commits of a train that has passed the gate into those that the base gets. Only these are signed,
// so a key is never used on work that fails, and the files outside the board stay as they were tested.

// writeLandings gives each car its final commit, and returns the commit to move the base to. The edits to the board
// go in the same swap, so that no crash can come between a landing and its story's new status.
func writeLandings(ctx context.Context, j *job, train projections.TrainInput, cars []events.Car) (events.SHA, error) {
	env := j.env
	edits, err := env.board.AddToTrain(ctx, train, cars)
	if err != nil {
		return "", err
	}
	onto, all, squash := train.Tip.Commit, boards.Edits{}, env.policy.Merge.Squashes()
	for i := range cars {
		maps.Copy(all, edits[i])
		included := all
		if !squash {
			included = nil
		}
		if err := writeLanding(ctx, j, train, &cars[i], onto, included); err != nil {
			return "", err
		}
		onto = cars[i].Commit
	}
	if squash || len(all) == 0 {
		return onto, nil
	}
	var stories []events.StoryID
	for _, car := range cars {
		stories = append(stories, car.Story)
	}
	top, err := j.commits().CommitEdits(ctx, commits.BoardDraft(stories), onto, all, logHeadOf(train).String())
	if faults.Kind(err) != events.FaultHook {
		return top, err
	}
	// The stories land, and only the update is retried.
	for i := range cars {
		if len(edits[i]) > 0 {
			cars[i].Card, cars[i].BoardError = nil, faults.Message(err)
		}
	}
	return onto, nil
}

// writeLanding writes a car's commit again on top of onto, with some edits to the board.
func writeLanding(ctx context.Context, j *job, train projections.TrainInput, car *events.Car, onto events.SHA, edits boards.Edits) error {
	commit, err := j.env.repo.Commit(ctx, car.Commit)
	if err == nil && len(edits) > 0 {
		commit.Tree, err = j.env.repo.EditTree(ctx, commit.Tree, edits)
	}
	if err != nil {
		return err
	}
	if car.Merged() != "" {
		var secondParent events.SHA
		if !j.env.policy.Merge.Squashes() {
			if secondParent, err = adoptWork(ctx, j, train.EntryOf(*car), train.Tip.Commit); err != nil {
				return err
			}
		}
		car.Squashed = secondParent == ""
		if secondParent != car.Merged() {
			car.Copy = secondParent
		}
	}
	built := commit.Parents
	commit.Parents = car.Parents(onto)
	signs, err := j.env.repo.SignsCommits(ctx)
	if err == nil && (signs || len(edits) > 0 || !slices.Equal(built, commit.Parents)) {
		car.Commit, err = j.commits().Write(ctx, commit)
	}
	return err
}

// adoptWork returns a story's own commits as a merge may bring them to the base. If the base has been rebuilt on the
// trunk since the work began, they are replayed, so that they bring no old commit back. It returns "" if they cannot be.
func adoptWork(ctx context.Context, j *job, entry projections.TrainEntry, tip events.SHA) (events.SHA, error) {
	base, head := entry.Base, entry.Candidate
	if descends, err := j.env.repo.IsKnownAncestor(ctx, base, tip); err != nil {
		return "", err
	} else if !descends {
		replayed, err := j.env.repo.Replay(ctx, base, head, tip, j.env.machine.MergeOptions(sandbox.Gate))
		if err != nil || len(replayed.Conflicts) > 0 || replayed.Head == tip {
			return "", err
		}
		base, head = tip, replayed.Head
	}
	return j.commits().Adopt(ctx, base, head)
}

func logHeadOf(train projections.TrainInput) trailer.LogHead {
	return trailer.LogHead{Log: train.Log, Head: train.Head}
}
