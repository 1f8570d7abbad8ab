package lanes

import (
	"cmp"
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections"
)

// settle gives the board the statuses that could not go in with their landings.
// It needs no intent: the board itself shows whether it has been done.
func (j *job) settle(ctx context.Context) ([]events.Event, error) {
	if _, err := j.observe(ctx); err != nil {
		return nil, err
	}
	var d projections.Departure
	var debts []projections.Debt
	j.View(func(s *projections.State) { d, debts = s.NextTrain(j.Token), s.Debts() })
	commit, advances, err := j.advanceBoard(ctx, &j.policy, d.Tip.Commit, debts, boardMessage(d, debts))
	if err != nil {
		return nil, err
	}
	advanced := events.BoardAdvanced{Stories: []events.StoryID{}}
	var failure error
	for i, advance := range advances {
		if failure = errors.CombineErrors(failure, advance.err); advance.card != nil {
			advanced.Stories = append(advanced.Stories, debts[i].Story)
		}
	}
	if len(advanced.Stories) == 0 && failure != nil {
		return nil, &events.Fault{Kind: events.FaultBoard, Message: explain(failure)}
	}
	if advanced.Commit = events.SHA(commit); advanced.Commit != d.Tip.Commit {
		if err := j.moveBase(ctx, d.Tip.Commit, advanced.Commit); err != nil {
			return nil, &events.Fault{Kind: cmp.Or(faultKind(err), events.FaultBoard), Message: explain(err)}
		}
	}
	if _, err := j.observe(ctx); err != nil {
		return nil, err
	}
	return outcome(advanced)
}
