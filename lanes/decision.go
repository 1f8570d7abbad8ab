package lanes

import (
	"context"
	"os"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/ledger"
	"landfall/lanes/trailer"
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
	if err == nil && SteersDelivery(e) {
		err = f.refuseInStandby()
	}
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

// SteersDelivery reports whether a decision is for whoever drives the base, as against one about a plan or a retro.
func SteersDelivery(e events.Event) bool {
	switch d := e.Data.(type) {
	case events.Paused:
		return d.Stage != events.StagePlan
	case events.Resumed:
		return d.Stage != events.StagePlan
	case events.Approval:
		return e.Story != "" || d.Gate == events.GateRelease
	case events.ReleaseCancelled:
		return true
	default:
		return e.Story != ""
	}
}

// refuseInStandby refuses a decision while this clone stands by for another, which never reads its log.
// A lease alone refuses nothing: its holder may be dead, and the decision meant for the next drive here.
func (f *Fleet) refuseInStandby() error {
	if driver, here := RunningDriver(f.Repo); here && driver.StandsByFor != "" && f.embedded() {
		return errors.WithHint(errors.Newf("this clone stands by for %s, which does not see what is decided here", driver.StandsByFor),
			"run the command there. If that clone is gone, run `landfall daemon stop` here first")
	}
	return nil
}

// Decide appends a person's decision, in their name.
func (f *Fleet) Decide(ctx context.Context, e events.Event) (events.Event, error) {
	// Confinement is what keeps agents from the log. This also stops one that runs without it.
	if os.Getenv("LANDFALL_SLOT") != "" {
		return e, errors.WithHint(errors.New("an agent or a gate may not decide for a person"), "run this command in your own shell")
	}
	e.Actor = events.Actor(f.Repo.User(ctx))
	return f.AppendReturning(ctx, e)
}

// RequireInPlace refuses what depends on the tip while Refresh cannot see it, because the base or the board has moved.
func (f *Fleet) RequireInPlace(p events.Policy) error {
	if _, moved := f.Relocated(p); moved {
		return errors.WithHint(errors.Newf("%s has moved the base or the board since the last drive", config.FileName), "run `landfall drive` first")
	}
	return nil
}

// Refresh brings the log up to date with the base and the board, so that a
// person's decision is checked against what they have just committed.
func (f *Fleet) Refresh(ctx context.Context) error {
	if policy := ledger.Read(f.Ledger, func(s *projections.State) events.Policy { return s.Policy }); policy.Base == "" {
		if _, err := f.configure(ctx); err != nil {
			return err
		}
	} else if _, moved := f.Relocated(policy); moved {
		return nil // In the old place every story would seem withdrawn. The next drive looks in the new one.
	}
	_, err := f.observe(ctx)
	return err
}

// CommitOf returns the commit at or below tip that has carried out a decision, or "".
func (f *Fleet) CommitOf(ctx context.Context, tip events.SHA, decision trailer.Decision) (events.SHA, error) {
	commits, err := f.Repo.Log(ctx, gitexec.LogOptions{To: tip, Grep: decision.String(), Limit: 1})
	if len(commits) == 0 || err != nil {
		return "", err
	}
	return commits[0].SHA, nil
}
