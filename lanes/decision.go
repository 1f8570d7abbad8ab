package lanes

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// A Decision makes a person's event of the state as it is now.
type Decision = func(*projections.State) (events.Event, error)

// Choose appends a person's decision, made against the log, the base and the board as they are now.
// If show is set, it is first given the event, unless that would be refused.
func (f *Fleet) Choose(ctx context.Context, decision Decision, show func(events.Event) error) (events.Event, error) {
	if err := errors.CombineErrors(f.CatchUp(ctx), f.Refresh(ctx)); err != nil {
		return events.Event{}, err
	}
	e, err := ledger.Find(f.Ledger, decision)
	if err == nil && show != nil {
		if err = f.Check(e); err == nil {
			err = show(e)
		}
	}
	if err != nil {
		return e, err
	}
	return f.Decide(ctx, e)
}
