package jobs

import (
	"cmp"
	"context"
	"slices"

	"landfall/events"
	"landfall/internal/message"
	"landfall/lanes/boards"
	"landfall/lanes/faults"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// updateBoard writes the statuses that could not go in with their landings.
// It records no intent, since the board itself shows whether that has been done.
func updateBoard(ctx context.Context, j *job) ([]events.Event, error) {
	env := j.env
	if _, err := env.observe(ctx); err != nil {
		return nil, err
	}
	var train projections.TrainInput
	var updates []projections.PendingUpdate
	env.state.View(func(s *projections.State) { train, updates = s.NextTrain(j.running.Token), s.PendingUpdates() })
	advanced, failure := env.board.ApplyUpdates(ctx, train.Tip.Commit, updates, func(draft message.Draft, edits boards.Edits) (events.SHA, error) {
		commit, err := j.commits().CommitEdits(ctx, draft, train.Tip.Commit, edits, logHeadOf(train).String())
		if err != nil {
			return "", err
		}
		return commit, env.stores.MoveBase(ctx, env.policy, train.Tip.Commit, commit)
	})
	if len(advanced.Stories) == 0 && failure != nil {
		return nil, &events.Fault{Kind: cmp.Or(faults.Kind(failure), events.FaultBoard), Message: faults.Message(failure)}
	}
	if _, err := env.observe(ctx); err != nil {
		return nil, err
	}
	// The update may be recorded only once the log has seen the new status. The old one would look as if a person had reopened the story.
	if ledger.Read(env.state, func(s *projections.State) bool { return slices.ContainsFunc(advanced.Stories, s.BoardIsBehind) }) {
		return nil, &events.Fault{Kind: events.FaultBoard, Message: "the board does not yet show what was written to it"}
	}
	advanced.Stories = append([]events.StoryID{}, advanced.Stories...) // The event's schema has a list here, never null.
	return outcome(advanced)
}
