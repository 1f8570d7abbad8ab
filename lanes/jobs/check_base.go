package jobs

import (
	"context"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// checkBase finds out whether the base passes the gate by itself.
func checkBase(ctx context.Context, j *job) ([]events.Event, error) {
	tip := ledger.Read(j.env.state, func(s *projections.State) events.Tip { return s.Base.Tip })
	base := j.underTest(events.ForBase, tip).fresh()
	if err := j.runUntilSettled(ctx, base); err != nil {
		return nil, err
	}
	switch {
	case base.tally.Green():
		return outcome(events.BaseChecked{Base: tip, Green: true})
	case base.tally.Red():
		failure := base.lastFailure()
		return outcome(events.BaseChecked{Base: tip, Cause: failure.Cause, Excerpt: failure.Excerpt})
	default:
		return nil, base.flakeFault()
	}
}
