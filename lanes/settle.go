package lanes

import (
	"cmp"
	"context"
	"slices"

	"landfall/events"
	"landfall/projections"
)

// settle gives the board the statuses that could not go in with their landings.
// It needs no intent: the board itself shows whether it has been done.
func (j *job) settle(ctx context.Context) ([]events.Event, error) {
	if _, err := j.observe(ctx); err != nil {
		return nil, err
	}
	var d projections.TrainInput
	var debts []projections.PendingUpdate
	j.View(func(s *projections.State) { d, debts = s.NextTrain(j.Token), s.PendingUpdates() })
	advanced, failure := j.boardStore(&j.policy).pay(ctx, d, debts)
	if len(advanced.Stories) == 0 && failure != nil {
		return nil, &events.Fault{Kind: cmp.Or(faultKind(failure), events.FaultBoard), Message: faultMessage(failure)}
	}
	if _, err := j.observe(ctx); err != nil {
		return nil, err
	}
	// Until the log has seen the new status, the old one would read as a person's reopening the story.
	paid := len(advanced.Stories)
	j.View(func(s *projections.State) {
		advanced.Stories = slices.DeleteFunc(append([]events.StoryID{}, advanced.Stories...), s.BoardIsBehind)
	})
	if len(advanced.Stories) < paid {
		return nil, &events.Fault{Kind: events.FaultBoard, Message: "the board does not yet show what was written to it"}
	}
	return outcome(advanced)
}
