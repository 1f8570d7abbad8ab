package lanes

import (
	"context"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// checkBase finds out whether the base is green by itself.
func (j *job) checkBase(ctx context.Context) ([]events.Event, error) {
	tip := ledger.Read(j.Ledger, func(s *projections.State) events.Tip { return s.Base.Tip })
	base := j.subject(events.ForBase, tip).anew()
	if err := j.prove(ctx, base); err != nil {
		return nil, err
	}
	switch {
	case base.Green():
		return outcome(events.BaseChecked{Base: tip, Green: true})
	case base.Red():
		failure := base.lastFailure()
		return outcome(events.BaseChecked{Base: tip, Cause: failure.Cause, Excerpt: failure.Excerpt})
	default:
		return nil, flakeFault(base)
	}
}
