package jobs

import (
	"context"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// checkBase finds out whether the base passes the gate by itself. It always tries the test runners' hooks first.
func checkBase(ctx context.Context, j *job) ([]events.Event, error) {
	tip := ledger.Read(j.env.state, func(s *projections.State) events.Tip { return s.Base.Tip })
	j.noHooks = false
	base := j.underTest(events.ForBase, tip).fresh()
	if err := j.runUntilSettled(ctx, base); err != nil {
		return nil, err
	}
	switch {
	case base.tally.Green():
		return outcome(events.BaseChecked{Base: tip, Green: true})
	case !base.tally.Red():
		return nil, base.flakeFault()
	}
	failure := base.lastFailure()
	if failure.Cause != events.CauseSetup && j.env.policy.Gate.Runner != events.RunnerNone {
		if checked, err := checkWithoutHooks(ctx, j, tip); err != nil {
			return nil, err
		} else if checked.Green {
			return outcome(checked)
		}
	}
	return outcome(events.BaseChecked{Base: tip, Cause: failure.Cause, Excerpt: failure.Excerpt})
}

// checkWithoutHooks finds out whether it is only the hooks that turn a base red. They are given up only if the base is
// still red with them after it has passed without, since it may just have recovered.
func checkWithoutHooks(ctx context.Context, j *job, tip events.Tip) (events.BaseChecked, error) {
	checked := events.BaseChecked{Base: tip}
	trial := j.underTest(events.ForBase, tip).trial
	trial.NoHooks = true
	if run, err := j.RunTrial(ctx, trial); err != nil || run.Result != events.Green {
		return checked, err
	}
	trial.NoHooks = false
	hooked, err := j.RunTrial(ctx, trial)
	if err != nil {
		return checked, err
	}
	base := j.underTest(events.ForBase, tip)
	base.trial.NoHooks = hooked.Result != events.Green
	err = j.runUntilSettled(ctx, base)
	checked.Green, checked.NoHooks = base.tally.Green(), base.trial.NoHooks
	return checked, err
}
