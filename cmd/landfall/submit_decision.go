package main

import (
	"context"

	"landfall/events"
	"landfall/internal/term"
	"landfall/lanes"
	"landfall/lanes/fleet"
	"landfall/projections"
	"landfall/projections/explain"
)

// onStory returns a decision that looks a story up, and makes an event about it from data.
func onStory(id events.StoryID, data func(*projections.State, *projections.Story) events.Data) fleet.Decision {
	return func(s *projections.State) (events.Event, error) {
		st, err := s.FindStory(id)
		if err != nil {
			return events.Event{}, err
		}
		return events.About(st.ID, data(s, st)), nil
	}
}

// submitDecision appends a person's decision to the log. If show is set, and --json is not, it is called first to print
// what is being decided.
func (a *app) submitDecision(ctx context.Context, decision fleet.Decision, show func(events.Event) error) (events.Event, error) {
	f, err := a.fleet(ctx)
	if err != nil {
		return events.Event{}, err
	}
	if a.json {
		show = nil
	}
	return f.SubmitDecision(ctx, decision, show)
}

// submitAndPrint submits a decision, and prints its event as the command's result.
func (a *app) submitAndPrint(ctx context.Context, decision fleet.Decision, show func(events.Event) error) error {
	e, err := a.submitDecision(ctx, decision, show)
	if err != nil {
		return err
	}
	return printResult(a, e, func() {
		a.out.Line(term.Good, explain.Headline(e))
		if !a.openFleet.Driven() {
			a.noteNoDaemon(ctx, e)
		}
	})
}

// noteNoDaemon says that the decision takes effect at the next drive, and warns if another clone has the lease on the
// base.
func (a *app) noteNoDaemon(ctx context.Context, e events.Event) {
	a.notef("No daemon is running: the next `landfall drive` acts on it.")
	if policy, err := a.openFleet.Policy(); err == nil && fleet.ConcernsBase(e) {
		if leaseOwner := lanes.OtherDriver(ctx, a.openFleet, &policy, a.openFleet.Ledger.RemoteIsDown()); leaseOwner != "" {
			a.out.Line(term.Warn, "But "+leaseOwner+" has the lease on "+policy.Base+", and will not see this decision. If it is still driving, run the command there.")
		}
	}
}

// submitAndNote submits a decision and mentions it on stderr. It is for commands that go on to print another result.
func (a *app) submitAndNote(ctx context.Context, decision fleet.Decision) error {
	e, err := a.submitDecision(ctx, decision, nil)
	if err == nil {
		a.notef("%s", explain.Headline(e))
	}
	return err
}
