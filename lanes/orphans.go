package lanes

import (
	"context"

	"landfall/lanes/ledger"
	"landfall/projections"
)

// orphaned sets apart the runs that this clone's driver began, if it is dead. Of other
// machines' runs nothing can be told from here: their queues find out when they go silent.
func (f *Fleet) orphaned(s *projections.State) *projections.State {
	if len(s.Runs) == 0 {
		return s
	}
	if _, driven := RunningDriver(f.Repo); driven {
		return s
	}
	driver := f.machineName("drive")
	return s.Orphaned(func(run *projections.Run) bool { return f.nats.URL == "" || run.Machine == driver })
}

// Show is View for what a person is shown: no run of a dead driver passes for running.
func (f *Fleet) Show(look func(*projections.State)) {
	f.View(func(s *projections.State) { look(f.orphaned(s)) })
}

// Present is Preview for what a person is shown.
func (f *Fleet) Present(ctx context.Context) (*projections.State, error) {
	if ledger.Read(f.Ledger, func(s *projections.State) bool { return f.orphaned(s) == s }) {
		return f.Preview(ctx)
	}
	// The driver may have ended its runs, and then itself, since the log was read.
	if err := f.CatchUp(ctx); err != nil {
		return nil, err
	}
	state, err := f.Preview(ctx)
	if err != nil {
		return nil, err
	}
	return f.orphaned(state), nil
}
