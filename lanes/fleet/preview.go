package fleet

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// previewTimeout is how long a command that only reports waits for the network.
const previewTimeout = 10 * time.Second

// Preview returns a copy of the state, as it would be if the base and the board were observed now. It appends nothing.
// The caller must not change the copy, which is made as Ledger.Fork describes.
func (f *Fleet) Preview(ctx context.Context) (*projections.State, error) {
	policy, err := f.Policy()
	if err != nil {
		return nil, err
	}
	p := f.newPreview(f.Ledger.Fork())
	policy, moved := f.Relocated(policy)
	if f.Ledger.Policy().Base == "" || moved {
		if err := p.apply(events.Configured{Policy: policy}); err != nil {
			return nil, err
		}
	}
	if policy.Remote != "" {
		if f.Driven() {
			return p.state(), nil // The daemon keeps the log up to date with the remote.
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, previewTimeout)
		defer cancel()
	}
	err = p.observe(ctx, scanOptions{retryBoard: true, onResult: p.applyOutage})
	if errors.Is(err, context.DeadlineExceeded) {
		return p.state(), nil
	} else if err != nil {
		return nil, err
	}
	lapsed, err := lapsedProposals(ctx, p.fleet)
	for _, lapse := range lapsed {
		err = errors.CombineErrors(err, p.apply(lapse))
	}
	return p.state(), err
}

// PreviewNewLog returns the state that a new log would have once it had recorded a policy and observed the board. An outage is an error here.
func (f *Fleet) PreviewNewLog(ctx context.Context, policy events.Policy) (*projections.State, error) {
	p := f.newPreview(ledger.Detached(projections.New()))
	err := p.apply(events.Configured{Policy: policy})
	if err == nil {
		err = p.observe(ctx, scanOptions{onResult: func(_ context.Context, _ events.Service, result error) error { return result }})
	}
	return p.state(), err
}

// A preview is a private state to which events are applied that are not in the log.
type preview struct {
	// fleet has that state in place of the log's, and cannot append.
	fleet *Fleet
}

func (f *Fleet) newPreview(detached *ledger.Ledger) preview {
	return preview{&Fleet{Repo: f.Repo, Log: f.Log, Ledger: detached, Refs: f.Refs, Clock: f.Clock, forge: f.forge}}
}

func (p preview) state() *projections.State {
	return ledger.Read(p.fleet.Ledger, func(s *projections.State) *projections.State { return s })
}

// apply folds an event, but keeps it out of the stories' histories, since it could not be read from the log.
func (p preview) apply(data events.Data) error {
	return p.fleet.Ledger.Edit(func(s *projections.State) {
		recorded := make(map[*projections.Story]int, len(s.Stories))
		for _, st := range s.Stories {
			recorded[st] = len(st.Events)
		}
		s.Apply(events.Event{Seq: s.Head.Seq, Hash: s.Head.Hash, Time: p.fleet.Clock.Now().UTC(), Data: data})
		for _, st := range s.Stories {
			st.Events = st.Events[:recorded[st]]
		}
	})
}

func (p preview) applyOutage(_ context.Context, service events.Service, result error) error {
	outage, err := ledger.OutageOf(service, result)
	if err == nil && p.state().Forge.OutageChanged(outage) {
		return p.apply(outage)
	}
	return err
}

func (p preview) observe(ctx context.Context, opts scanOptions) error {
	seen, err := scan(ctx, p.fleet, opts)
	if seen == nil || err != nil {
		return err
	}
	return p.apply(*seen)
}

// ViewForDisplay is Ledger.View for what a person is shown: the runs of a dead daemon do not appear to be running.
func (f *Fleet) ViewForDisplay(look func(*projections.State)) {
	f.Ledger.View(func(s *projections.State) { look(f.withoutDeadRuns(s)) })
}

// PreviewForDisplay is the same for Preview.
func (f *Fleet) PreviewForDisplay(ctx context.Context) (*projections.State, error) {
	if ledger.Read(f.Ledger, func(s *projections.State) bool { return f.withoutDeadRuns(s) == s }) {
		return f.Preview(ctx)
	}
	// The daemon may have ended its runs, and then exited, since the log was read.
	if err := f.Ledger.CatchUp(ctx); err != nil {
		return nil, err
	}
	state, err := f.Preview(ctx)
	if err != nil {
		return nil, err
	}
	return f.withoutDeadRuns(state), nil
}

// withoutDeadRuns marks as orphaned the runs that this clone's daemon began, if it is dead. It returns s itself if there are none.
// Nothing can be told from here about other machines' runs: the queues find out when their heartbeats stop.
func (f *Fleet) withoutDeadRuns(s *projections.State) *projections.State {
	if len(s.Running) == 0 {
		return s
	}
	if _, driven := RunningDriver(f.Repo); driven {
		return s
	}
	daemon := f.MachineName(DriveWorkspace)
	return s.WithoutDeadJobs(func(run *projections.RunningJob) bool { return f.Embedded() || run.Machine == daemon })
}
