package lanes

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/events/log/natsretry"
	"landfall/internal/config"
	"landfall/lanes/faults"
	"landfall/lanes/fleet"
	"landfall/lanes/graceful"
	"landfall/lanes/machine"
	"landfall/lanes/queue"
	"landfall/lanes/refstore"
	"landfall/projections"
	"landfall/projections/wording"
)

// workerPreflightTTL is how long a worker process trusts a preflight that passed. One that failed is repeated sooner.
const workerPreflightTTL = 30 * time.Second

// WorkerProcessOptions say which jobs `landfall worker` takes, and where it reports.
type WorkerProcessOptions struct {
	Lanes []events.Lane
	// Jobs, if not zero, is the most jobs of each lane to run on this machine.
	Jobs int
	// Report is given only this process's own events.
	Report func(Report)
}

// WorkerProcessEvents lists the types that the jobs of the turns and reviews lanes append.
// A worker process appends no others, and the cluster's configuration grants it no others.
func WorkerProcessEvents() (types []events.Type) {
	for _, data := range []events.Data{
		events.Started{}, events.Spawned{}, events.Waiting{}, events.Failure{}, events.Interrupted{},
		events.Receipt{}, events.Handoff{}, events.Refusal{}, events.Replayed{}, events.Contest{},
		events.Verdict{}, events.GateResult{}, events.Flake{},
		events.PlanAsked{}, events.PlanDrafted{}, events.PlanDecomposed{}, events.Vote{}, events.RetroProposed{},
	} {
		types = append(types, data.Type())
	}
	return types
}

// A workerProcess is `landfall worker`, not to be confused with the agent whose role is called worker.
// It runs jobs for a daemon on another machine. It decides nothing, and observes nothing.
type workerProcess struct {
	fleet     *fleet.Fleet
	opts      WorkerProcessOptions
	queues    *queue.Queues
	reporter  *reporter
	workspace string
}

// RunWorkerProcess runs jobs until ctx ends, under whatever policy the log holds. Running jobs are then stopped and saved.
func RunWorkerProcess(ctx context.Context, f *fleet.Fleet, opts WorkerProcessOptions) error {
	if err := checkJoinable(ctx, f); err != nil {
		return graceful.IgnoreIfStopped(ctx, err)
	}
	f.Ledger.Restrict(WorkerProcessEvents())
	w := &workerProcess{fleet: f, opts: opts}
	lock, err := w.takeWorkspace()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if w.queues, err = f.OpenQueues(ctx); err != nil {
		return graceful.IgnoreIfStopped(ctx, err)
	}
	w.reporter = startReporter(f, w.reportOwnEvents())
	defer w.reporter.stop()
	return runUntilStopped(ctx, f, w.reporter, func() error { return w.run(ctx) })
}

func (w *workerProcess) run(ctx context.Context) error {
	group, working := errgroup.WithContext(ctx)
	group.Go(func() error { return w.fleet.Ledger.Follow(working) })
	group.Go(func() error {
		for working.Err() == nil {
			if err := w.serveOnePolicy(working); err != nil && (working.Err() != nil || !w.reporter.noteLongOutage(err)) {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); ctx.Err() == nil || !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// checkJoinable refuses a fleet that this machine could not work for.
func checkJoinable(ctx context.Context, f *fleet.Fleet) error {
	if f.Embedded() {
		return errors.WithHint(errors.Mark(errors.New("a worker needs an outside NATS server, and nats.url is not set"), config.ErrInvalid),
			"set nats.url to the daemon's cluster; on one machine, `landfall drive` serves every lane")
	}
	if f.Ledger.Head().Seq == 0 {
		return errors.WithHint(errors.Newf("no daemon has driven the project %q on this server", f.NATS.Project),
			"start one first, and give this clone the same nats.project")
	}
	first, err := f.Log.Get(ctx, 1)
	if err != nil {
		return err
	}
	if opened, _ := first.Data.(events.Opened); opened.Format != events.Format {
		return errors.WithHint(errors.Newf("the log has format %d, and this worker writes format %d", opened.Format, events.Format),
			"run the same version of landfall as the daemon")
	}
	return nil
}

// takeWorkspace takes the first workspace that no live worker process of this clone has.
// After a crash that is the dead process's, whose work is then saved.
func (w *workerProcess) takeWorkspace() (*flock.Flock, error) {
	for n := 1; ; n++ {
		w.workspace = fmt.Sprint("worker-", n)
		lock := flock.New(filepath.Join(fleet.Dir(w.fleet.Repo), w.workspace+".lock"))
		if taken, err := lock.TryLock(); taken || err != nil {
			return lock, errors.Wrap(err, "take a folder for this worker")
		}
	}
}

// reportOwnEvents returns a reporter's callback that passes on only the events of this process's jobs.
func (w *workerProcess) reportOwnEvents() func(Report) {
	name, tokens := w.fleet.MachineName(w.workspace), map[events.Seq]bool{}
	return func(all Report) {
		own := Report{Notes: all.Notes}
		for _, e := range all.Events {
			if started, ok := e.Data.(events.Started); ok && started.Machine == name {
				tokens[e.Seq] = true
			}
			if tokens[e.Seq] || tokens[e.Run] {
				own.Events = append(own.Events, e)
			}
			if _, ends := e.Data.(events.Outcome); ends {
				delete(tokens, e.Run)
			}
		}
		w.opts.Report(own)
	}
}

// serveOnePolicy runs jobs under the policy in force. A new one stops the running jobs, as a restart of the daemon does.
func (w *workerProcess) serveOnePolicy(ctx context.Context) error {
	f := w.fleet
	// An append that was given up during an outage may be in the log after all, so catch up first.
	// VerifyHead waits for the cluster to be back without locking the ledger, which the reporter needs.
	if err := f.Log.VerifyHead(ctx, f.Ledger.Head()); err != nil {
		return err
	}
	if err := f.Ledger.CatchUp(ctx); err != nil {
		return err
	}
	var policy events.Policy
	var policySeq events.Seq
	f.Ledger.View(func(s *projections.State) { policy, policySeq = s.Policy, s.PolicySeq() })
	if policy.Remote == "" {
		return errors.WithHint(errors.Mark(errors.New("the fleet's commits cannot reach this machine, since its policy has no remote"), config.ErrInvalid),
			"set remote in the daemon's landfall.toml, and start the daemon again")
	}
	x, err := newExecutor(ctx, f, policy, w.workspace)
	if err != nil {
		return err
	}
	defer x.machine.Close()
	if err := x.jobs.Recover(ctx); err != nil {
		return err
	}
	running, stop := jobsContext(ctx)
	defer stop(nil)
	c := newConsumer(f, x.jobs, w.queues, &policy)
	c.maxJobs, c.policySeq = w.opts.Jobs, policySeq
	defer graceful.Go(running, func(ctx context.Context) {
		if f.Ledger.Await(ctx, func(s *projections.State) bool { return s.PolicySeq() != policySeq }) == nil {
			w.reporter.note("the policy has changed")
			stop(errNewPolicy)
		}
	})()
	defer graceful.Go(running, func(ctx context.Context) {
		for graceful.Sleep(ctx, time.Duration(policy.Poll)) {
			// What cannot be pushed now is tried again, and the next preflight says why.
			_ = f.Refs.Remote(policy.Remote).PushUnsent(ctx)
		}
	})()
	for running.Err() == nil {
		w.repeatPreflight(running, x.machine, true, preflightTTL)
		if running.Err() != nil {
			break
		}
		w.reporter.note(fmt.Sprintf("%s serves %s", x.jobs.Name(), wording.List(w.opts.Lanes)))
		err := w.serveUntilPreflightFails(running, c, x.machine)
		if errors.Is(err, natsretry.ErrUnreachable) || err != nil && running.Err() == nil && !errors.Is(err, errNewPolicy) {
			return err
		}
	}
	return nil
}

// serveUntilPreflightFails takes jobs until this machine's preflight fails, and lets the running ones finish.
func (w *workerProcess) serveUntilPreflightFails(ctx context.Context, c *consumer, m *machine.Machine) error {
	intake, closeIntake := context.WithCancel(ctx)
	defer graceful.Go(intake, func(intake context.Context) {
		defer closeIntake()
		if graceful.Sleep(intake, workerPreflightTTL) {
			w.repeatPreflight(intake, m, false, workerPreflightTTL)
		}
	})()
	return c.serve(ctx, intake, w.opts.Lanes)
}

// repeatPreflight repeats this machine's preflight until it passes or, if untilPasses is false, until it fails.
// It appends nothing, since one worker process that cannot work must not stop the others.
func (w *workerProcess) repeatPreflight(ctx context.Context, m *machine.Machine, untilPasses bool, every time.Duration) {
	for reported := ""; ; {
		fault := m.Preflight(ctx)
		if fault == nil {
			fault = w.checkPush(ctx, m)
		}
		if fault != nil && ctx.Err() == nil && wording.FirstLine(fault.Message) != reported {
			reported = wording.FirstLine(fault.Message)
			w.reporter.note("takes no jobs: " + fault.Message)
		}
		if untilPasses == (fault == nil) || !graceful.Sleep(ctx, every) {
			return
		}
	}
}

// checkPush returns why this machine's work would not reach the others, or nil.
// A worker process cannot record an outage, and would otherwise keep running turns that nobody can review.
func (w *workerProcess) checkPush(ctx context.Context, m *machine.Machine) *events.Fault {
	err := w.fleet.Refs.Remote(m.Policy.Remote).CheckPush(ctx)
	if err == nil {
		return nil
	}
	return new(faults.OfHost(errors.WithHintf(errors.Wrap(err, "its work cannot be pushed"),
		"let this clone push %simpl/* to %s without a prompt", refstore.MirrorPrefix, m.Policy.Remote), m.Masker))
}
