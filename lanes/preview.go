package lanes

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// previewPatience is how long a command that only reports waits for a network.
const previewPatience = 10 * time.Second

// Preview returns the state as it would be if the base and the board were
// observed now, and appends nothing. The fleet cannot append afterwards.
func (f *Fleet) Preview(ctx context.Context) (*projections.State, error) {
	policy, err := f.Policy()
	if err != nil {
		return nil, err
	}
	f.SaveSnapshot()
	state := ledger.Read(f.Ledger, func(s *projections.State) *projections.State { return s })
	imagine := func(data events.Data) {
		state.Apply(events.Event{Seq: state.Head.Seq, Hash: state.Head.Hash, Time: time.Now().UTC(), Data: data})
	}
	policy, moved := f.Relocated(policy)
	if state.Policy.Base == "" || moved {
		imagine(events.Configured{Policy: policy})
	}
	defer func() { f.Ledger = nil }()
	if policy.Remote != "" {
		if f.Driven() {
			return state, nil // The driver keeps the log up with the remote.
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, previewPatience)
		defer cancel()
	}
	seen, err := f.look(ctx, viewpoint{persists: true, note: func(_ context.Context, service events.Service, result error) error {
		outage, err := outageOf(service, result)
		if state.Forge.OutageChanged(outage) && err == nil {
			imagine(outage)
		}
		return err
	}})
	if errors.Is(err, context.DeadlineExceeded) {
		return state, nil
	}
	if seen != nil && err == nil {
		// What is only imagined is no part of any story's history, since it cannot be read from the log.
		recorded := make(map[*projections.Story]int, len(state.Stories))
		for _, st := range state.Stories {
			recorded[st] = len(st.Events)
		}
		imagine(*seen)
		for _, st := range state.Stories {
			st.Events = st.Events[:recorded[st]]
		}
	}
	if err != nil {
		return state, err
	}
	lapsed, err := f.lapses(ctx)
	for _, lapse := range lapsed {
		imagine(lapse)
	}
	return state, err
}

// orphaned sets apart the runs that this clone's driver began, if it is dead. Of other
// machines' runs nothing can be told from here: their queues find out when they go silent.
func (f *Fleet) orphaned(s *projections.State) *projections.State {
	if len(s.Running) == 0 {
		return s
	}
	if _, driven := RunningDriver(f.Repo); driven {
		return s
	}
	driver := f.machineName("drive")
	return s.WithoutDeadJobs(func(run *projections.RunningJob) bool { return f.embedded() || run.Machine == driver })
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
