package lanes

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/lanes/queue"
	"landfall/projections"
)

// DriveOptions say for how long to drive, and who is told.
type DriveOptions struct {
	// Loop goes on when the fleet is quiet.
	Loop bool
	// Ticks, if not zero, starts no more jobs after that many ticks, and ends when those that run have.
	Ticks int
	// Only, if set, picks the jobs to run. No story is dispatched then.
	Only func(projections.Job) bool
	// Report is called, one call at a time, whenever something has changed.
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

// A drive is what lasts for one call of Drive, through every loss of the lease.
type drive struct {
	opts     DriveOptions
	lock     *DriveLock
	queues   *queue.Queues
	reporter *reporter
	clock    clockWatch
}

// Drive reconciles until the fleet is quiet or, with Loop, until ctx ends.
// When ctx ends, running jobs are stopped, their work is saved, and it returns nil.
func (f *Fleet) Drive(ctx context.Context, lock *DriveLock, opts DriveOptions) (err error) {
	d := &drive{opts: opts, lock: lock, reporter: f.startReporter(opts.Report)}
	defer d.reporter.stop()
	if d.queues, err = f.openQueues(ctx); err != nil {
		return UnlessStopped(ctx, err)
	}
	err = f.stoppable(ctx, d.reporter, func() error {
		if l := f.leaseFor(d); l != nil {
			return f.driveLeased(ctx, d, l)
		}
		return f.driveAlone(ctx, d)
	})
	if err == nil && f.embedded() {
		d.queues.Dismantle(context.WithoutCancel(ctx))
	}
	return err
}

// driveAlone is Drive for the one process that may.
func (f *Fleet) driveAlone(ctx context.Context, d *drive) error {
	d.watchClock(f.Ledger)
	m, err := f.startUp(ctx, d)
	if err != nil {
		return UnlessStopped(ctx, err)
	}
	defer m.Close()
	m.plansOnly = d.opts.Only != nil
	finishNotifying := m.startCouriers(ctx, d.reporter)
	defer finishNotifying()
	if err := d.lock.ready(); err != nil {
		return err
	}

	running, stop := outlive(ctx)
	defer stop(nil)
	group, running := errgroup.WithContext(running)
	intake, closeIntake := context.WithCancel(running)
	defer closeIntake()

	r := newReconciler(m, d)
	c := newCrew(m, d.queues, r.forget)
	unlessStopped := func(err error) error {
		if running.Err() != nil && errors.IsAny(err, context.Canceled, context.Cause(running)) {
			return nil
		}
		return err
	}
	group.Go(func() error { return unlessStopped(f.Follow(running)) })
	group.Go(func() error { return unlessStopped(f.CheckChain(running)) })
	group.Go(func() error { return unlessStopped(m.watch(running, d.reporter)) })
	group.Go(func() error {
		defer closeIntake()
		return unlessStopped(r.run(running))
	})
	group.Go(func() error {
		defer stop(errStopping)
		return unlessStopped(c.serve(running, intake, events.Lanes()))
	})
	if err := group.Wait(); err != nil || errors.Is(context.Cause(ctx), errLeaseLost) {
		return err
	}
	// What the last jobs brought about is written down, and announced, before the drive ends.
	parting, cancel := withGrace(ctx)
	defer cancel()
	return overdue(r.writeRecords(parting))
}

// startUp records the policy, and mends whatever the last run left half done.
func (f *Fleet) startUp(ctx context.Context, d *drive) (*Machine, error) {
	ctx, stopNoting := d.reporter.noteWaits(ctx)
	defer stopNoting()
	changes, err := f.configure(ctx)
	if err != nil {
		return nil, err
	}
	if err := f.subscribe(ctx); err != nil {
		return nil, err
	}
	for _, change := range changes {
		d.reporter.note("changed since the last start: " + change)
	}
	m, err := f.machineFor(ctx, f.config.Policy, "drive")
	if err != nil {
		return nil, err
	}
	if err := m.resume(ctx, d.queues); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Machine) resume(ctx context.Context, queues *queue.Queues) error {
	if err := m.checkSeal(ctx, &m.policy); err != nil {
		return err
	}
	if err := m.Repo.Recover(ctx, m.policy.Base); err != nil {
		return err
	}
	if err := m.recoverRuns(ctx); err != nil {
		return err
	}
	if _, err := m.observe(ctx); err != nil {
		return err
	}
	// Whoever starts drive may just have mended what it was backing off from.
	if ledger.Read(m.Ledger, func(s *projections.State) bool { return s.AwaitsRecheck(time.Now()) }) {
		if err := m.Append(ctx, events.New(events.Recheck{})); err != nil {
			return err
		}
	}
	// With the embedded server, every worker that held a job was in the last driver, and that is dead.
	if m.embedded() {
		if err := queues.Reset(ctx); err != nil {
			return err
		}
	}
	ceilings := map[events.Lane]int{}
	for _, lane := range events.Lanes() {
		ceilings[lane] = m.policy.MaxJobs(lane)
	}
	return queues.Ensure(ctx, ceilings)
}
