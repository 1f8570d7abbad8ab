package fleet

import (
	"context"
	"os"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// A Decision returns the event for what a person has decided, given the current state.
type Decision = func(*projections.State) (events.Event, error)

// SubmitDecision brings the state up to date with the log, the base and the board, and appends a person's decision.
// If show is set, it is first given the event, unless the log would refuse that.
func (f *Fleet) SubmitDecision(ctx context.Context, decision Decision, show func(events.Event) error) (events.Event, error) {
	if err := errors.CombineErrors(f.Ledger.CatchUp(ctx), f.Refresh(ctx)); err != nil {
		return events.Event{}, err
	}
	e, err := ledger.Find(f.Ledger, decision)
	if err == nil && ConcernsBase(e) {
		err = f.checkNotStandby()
	}
	if err == nil && show != nil {
		if err = f.Ledger.Check(e); err == nil {
			err = show(e)
		}
	}
	if err != nil {
		return e, err
	}
	return f.AppendAsUser(ctx, e)
}

// ConcernsBase reports whether a decision must reach the daemon that drives the base. One about a plan or a retro need not.
func ConcernsBase(e events.Event) bool {
	switch d := e.Data.(type) {
	case events.Paused:
		return d.Stage != events.StagePlan
	case events.Resumed:
		return d.Stage != events.StagePlan
	case events.Approval:
		return e.Story != "" || d.Gate == events.ReleaseApproval
	case events.ReleaseCancelled, events.TagRequested:
		return true
	default:
		return e.Story != ""
	}
}

// checkNotStandby refuses a decision while this clone's daemon stands by for another clone, which never reads this log.
// Another clone's lease alone refuses nothing: its holder may be dead, and the decision meant for the next drive here.
func (f *Fleet) checkNotStandby() error {
	if driver, here := RunningDriver(f.Repo); here && driver.StandsByFor != "" && f.Embedded() {
		return errors.WithHint(errors.Newf("this clone stands by for %s, which does not see what is decided here", driver.StandsByFor),
			"run the command there. If that clone is gone, run `landfall daemon stop` here first")
	}
	return nil
}

// AppendAsUser appends an event with the user of git's config as its actor.
func (f *Fleet) AppendAsUser(ctx context.Context, e events.Event) (events.Event, error) {
	// Confinement is what keeps agents from the log. This check also stops one that runs unconfined.
	if os.Getenv("LANDFALL_SLOT") != "" {
		return e, errors.WithHint(errors.New("an agent or a gate may not decide for a person"), "run this command in your own shell")
	}
	e.Actor = events.Actor(f.Repo.User(ctx))
	return f.Ledger.AppendReturning(ctx, e)
}

// Refresh brings the log up to date with the base and the board, so that a
// person's decision is checked against what they have just committed.
func (f *Fleet) Refresh(ctx context.Context) error {
	if policy := f.Ledger.Policy(); policy.Base == "" {
		if _, err := f.RecordPolicy(ctx); err != nil {
			return err
		}
	} else if _, moved := f.Relocated(policy); moved {
		return nil // In the old place every story would seem withdrawn. The next drive looks in the new one.
	}
	_, err := f.Observe(ctx)
	return err
}
