// Package lanes is the daemon. Its reconciler appends the events and enqueues the jobs that
// projections.Decide calls for, and its consumer takes jobs from the four lanes' queues and runs them.
// `landfall worker` is a consumer without a reconciler.
//
// The packages below this one are what it is built from, and what the other commands use. Imports run
// lanes → jobs → machine → fleet → ledger → projections.
package lanes

import (
	"context"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/internal/config"
	"landfall/lanes/fleet"
	"landfall/lanes/forgesync"
	"landfall/lanes/graceful"
	"landfall/lanes/jobs"
	"landfall/lanes/ledger"
	"landfall/lanes/machine"
	"landfall/lanes/queue"
	"landfall/projections"
)

// DriveOptions say for how long to drive, and where to report.
type DriveOptions struct {
	// Loop goes on when there is nothing to do.
	Loop bool
	// Ticks, if not zero, starts no more jobs after that many ticks, and ends when the running ones have.
	Ticks int
	// Only, if set, picks the jobs to run. No story is dispatched then, and the forge is left alone.
	Only func(projections.Job) bool
	// Report is called, one call at a time, whenever something has changed.
	Report func(Report)
}

// A daemon is the state of one call of Drive. It outlasts a loss of the lease.
type daemon struct {
	fleet    *fleet.Fleet
	opts     DriveOptions
	lock     *fleet.DriveLock
	queues   *queue.Queues
	reporter *reporter
	clock    clockWatch
}

// Drive reconciles until there is nothing to do or, with Loop, until ctx ends.
// When ctx ends, running jobs are stopped, their work is saved, and it returns nil.
func Drive(ctx context.Context, f *fleet.Fleet, lock *fleet.DriveLock, opts DriveOptions) (err error) {
	d := &daemon{fleet: f, opts: opts, lock: lock, reporter: startReporter(f, opts.Report)}
	defer d.reporter.stop()
	if d.queues, err = f.OpenQueues(ctx); err != nil {
		return graceful.IgnoreIfStopped(ctx, err)
	}
	err = runUntilStopped(ctx, f, d.reporter, func() error {
		if l := d.lease(); l != nil {
			return d.driveWithLease(ctx, l)
		}
		return d.drive(ctx)
	})
	if err == nil && f.Embedded() {
		d.queues.DeleteConsumers(context.WithoutCancel(ctx))
	}
	return err
}

// drive is Drive for the one process that may drive.
func (d *daemon) drive(ctx context.Context) error {
	f := d.fleet
	d.checkClock()
	x, err := d.startUp(ctx)
	if err != nil {
		return graceful.IgnoreIfStopped(ctx, err)
	}
	defer x.machine.Close()
	finishNotifying := d.startNotifying(ctx, x.machine)
	defer finishNotifying()
	if err := d.markReady(); err != nil {
		return err
	}

	running, stop := jobsContext(ctx)
	defer stop(nil)
	group, running := errgroup.WithContext(running)
	intake, closeIntake := context.WithCancel(running)
	defer closeIntake()

	r := newReconciler(d, x)
	c := newConsumer(f, x.jobs, d.queues, x.machine.Policy)
	c.dropped = r.forgetQueued
	unlessStopped := func(err error) error {
		if running.Err() != nil && errors.IsAny(err, context.Canceled, context.Cause(running)) {
			return nil
		}
		return err
	}
	group.Go(func() error { return unlessStopped(f.Ledger.Follow(running)) })
	group.Go(func() error { return unlessStopped(f.Ledger.CheckChain(running)) })
	group.Go(func() error { return unlessStopped(r.poller.run(running)) })
	group.Go(func() error {
		defer closeIntake()
		return unlessStopped(r.run(running))
	})
	group.Go(func() error {
		defer stop(jobs.ErrStopping)
		return unlessStopped(c.serve(running, intake, events.Lanes()))
	})
	if err := group.Wait(); err != nil || errors.Is(context.Cause(ctx), errLeaseLost) {
		return err
	}
	// The consequences of the last jobs, such as escalations, are appended and announced before the drive ends.
	finishing, cancel := graceful.Context(ctx)
	defer cancel()
	return graceful.LogError(r.appendDueEvents(finishing))
}

// startUp records the policy, prepares the machine, and completes whatever the last daemon left half done.
func (d *daemon) startUp(ctx context.Context) (executor, error) {
	ctx, stopNoting := d.reporter.noteWaits(ctx)
	defer stopNoting()
	changes, err := d.fleet.RecordPolicy(ctx)
	if err != nil {
		return executor{}, err
	}
	if err := d.recordChannels(ctx); err != nil {
		return executor{}, err
	}
	for _, change := range changes {
		d.reporter.note("changed since the last start: " + change)
	}
	x, err := newExecutor(ctx, d.fleet, d.config().Policy, fleet.DriveWorkspace)
	if err != nil {
		return x, err
	}
	if err = d.recoverLastDrive(ctx, x); err != nil {
		x.machine.Close()
	}
	return x, err
}

func (d *daemon) recoverLastDrive(ctx context.Context, x executor) error {
	f, policy := d.fleet, x.machine.Policy
	if err := f.CheckAgainstBase(ctx, policy); err != nil {
		return err
	}
	if err := f.Repo.Recover(ctx, policy.Base); err != nil {
		return err
	}
	if err := x.jobs.Recover(ctx); err != nil {
		return err
	}
	if _, err := f.Observe(ctx); err != nil {
		return err
	}
	// Whoever starts a drive may just have fixed the cause of a back-off, so that is ended.
	if ledger.Read(f.Ledger, func(s *projections.State) bool { return s.AwaitsRecheck(f.Clock.Now()) }) {
		if err := f.Ledger.Append(ctx, events.New(events.Recheck{})); err != nil {
			return err
		}
	}
	// With the embedded server, only the last daemon can have held a job, and it is dead.
	if f.Embedded() {
		if err := d.queues.Reset(ctx); err != nil {
			return err
		}
	}
	ceilings := map[events.Lane]int{}
	for _, lane := range events.Lanes() {
		ceilings[lane] = policy.MaxJobs(lane)
	}
	return d.queues.Ensure(ctx, ceilings)
}

// config returns landfall.toml, or nil if it cannot be read. It is never nil once the policy has been recorded.
func (d *daemon) config() *config.File {
	file, _ := d.fleet.Config()
	return file
}

// markReady lets `landfall daemon start` return.
func (d *daemon) markReady() error {
	return d.lock.Update(func(driver *fleet.Driver) { driver.Ready = true })
}

// An executor is what a process needs to run jobs under one policy.
type executor struct {
	machine *machine.Machine
	forge   *forgesync.Syncer
	jobs    *jobs.Runner
}

func newExecutor(ctx context.Context, f *fleet.Fleet, p events.Policy, workspace string) (executor, error) {
	m, err := machine.New(ctx, f, p, workspace)
	if err != nil {
		return executor{}, err
	}
	syncer := forgesync.New(f, m.Policy)
	return executor{m, syncer, jobs.NewRunner(f, m, syncer, workspace)}, nil
}
