package lanes

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/lanes/queue"
	"landfall/projections"
)

// DriveOptions say for how long to drive, and who is told.
type DriveOptions struct {
	// Loop goes on when the fleet is quiet.
	Loop bool
	// Ticks, if not zero, starts no more jobs after that many ticks, and ends when those that run have.
	Ticks int
	// Report is called from one goroutine, whenever something has changed.
	Report func(Report)
}

// A Report is what has happened since the last one, and how things stand.
type Report struct {
	// Notes are remarks for the operator that are not events.
	Notes  []string
	Events []events.Event
	Lanes  []projections.LaneStatus
	Live   []projections.StoryView
}

// Drive reconciles until the fleet is quiet or, with Loop, until ctx ends.
// When ctx ends, running jobs are stopped, their work is saved, and it returns nil.
func (f *Fleet) Drive(ctx context.Context, wheel *Wheel, opts DriveOptions) error {
	reporter := f.startReporter(opts.Report)
	defer reporter.stop()
	m, queues, err := f.startUp(ctx, reporter)
	if err != nil {
		return err
	}
	defer m.Close()
	finishNotifying, err := m.startNotifier(ctx, reporter)
	if err != nil {
		return err
	}
	defer finishNotifying()
	if err := wheel.ready(); err != nil {
		return err
	}

	// Jobs outlive ctx only so that they can be told why they are stopped.
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(nil)
	defer context.AfterFunc(ctx, func() { stop(errStopping) })()
	group, running := errgroup.WithContext(running)
	intake, closeIntake := context.WithCancel(running)
	defer closeIntake()

	r := newReconciler(m, queues, opts, reporter)
	c := &crew{Machine: m, queues: queues, dropped: r.forget, running: map[events.JobID]*post{}}
	unlessStopped := func(err error) error {
		if running.Err() != nil && errors.IsAny(err, context.Canceled, context.Cause(running)) {
			return nil
		}
		return err
	}
	group.Go(func() error { return unlessStopped(f.Follow(running)) })
	group.Go(func() error { return unlessStopped(f.checkChain(running)) })
	group.Go(func() error { return unlessStopped(m.watch(running, reporter)) })
	group.Go(func() error {
		defer closeIntake()
		return unlessStopped(r.run(running))
	})
	group.Go(func() error {
		defer stop(errStopping)
		return unlessStopped(c.serve(running, intake, events.Lanes()))
	})
	if err := group.Wait(); err != nil {
		return err
	}
	// What the last jobs brought about is written down, and announced, before the lights go out.
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
	defer cancel()
	return r.writeRecords(parting)
}

// startUp records the policy, and mends whatever the last run left half done.
func (f *Fleet) startUp(ctx context.Context, reporter *reporter) (*Machine, *queue.Queues, error) {
	changes, err := f.configure(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, change := range changes {
		reporter.note("changed since the last start: " + change)
	}
	m, err := f.newMachine(ctx, f.config.Policy, "drive")
	if err != nil {
		return nil, nil, err
	}
	queues, err := m.resume(ctx)
	if err != nil {
		m.Close()
		return nil, nil, err
	}
	return m, queues, nil
}

func (m *Machine) resume(ctx context.Context) (*queue.Queues, error) {
	if err := m.checkTrailer(ctx, &m.policy); err != nil {
		return nil, err
	}
	if err := m.Repo.Recover(ctx, m.policy.Base); err != nil {
		return nil, err
	}
	if err := m.recoverRuns(ctx); err != nil {
		return nil, err
	}
	if _, err := m.observe(ctx); err != nil {
		return nil, err
	}
	// Whoever starts drive may just have mended what it was backing off from.
	if Read(m.Ledger, func(s *projections.State) bool { return s.AwaitsRecheck(time.Now()) }) {
		if err := m.Append(ctx, events.New(events.Recheck{})); err != nil {
			return nil, err
		}
	}
	queues, err := queue.Open(ctx, m.conn.NATS(), queue.Options{Project: m.nats.Project, Replicas: m.nats.Replicas})
	if err != nil {
		return nil, err
	}
	// With the embedded server, every worker that held a job was in the last driver, and that is dead.
	if m.nats.URL == "" {
		if err := queues.Reset(ctx); err != nil {
			return nil, err
		}
	}
	ceilings := map[events.Lane]int{}
	for _, lane := range events.Lanes() {
		ceilings[lane] = m.policy.Ceiling(lane)
	}
	return queues, queues.Ensure(ctx, ceilings)
}
