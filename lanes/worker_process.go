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
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/queue"
	"landfall/projections"
	"landfall/projections/wording"
)

// fitnessLife is how long a worker trusts a preflight that passed. One that failed is repeated sooner.
const fitnessLife = 30 * time.Second

// WorkOptions say what a worker does, and who is told.
type WorkOptions struct {
	Lanes []events.Lane
	// Jobs, if not zero, is the most jobs of each lane to run on this machine.
	Jobs int
	// Report is told of this worker's own events.
	Report func(Report)
}

// WorkerEvents lists the types that the jobs of the turns and reviews lanes append.
// A worker appends no others, and the cluster's configuration grants it no others.
func WorkerEvents() (types []events.Type) {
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

// A workerProcess is `landfall worker`, as against the agent that is called the worker.
// It serves lanes for a daemon elsewhere, and decides nothing and observes nothing.
type workerProcess struct {
	*Fleet
	opts     WorkOptions
	queues   *queue.Queues
	reporter *reporter
	shop     string
}

// Work serves lanes until ctx ends, under whatever policy the log holds. Running jobs are then stopped and saved.
func Work(ctx context.Context, repo *gitexec.Repo, opts WorkOptions) error {
	f, err := Open(ctx, repo)
	if err != nil {
		return UnlessStopped(ctx, err)
	}
	defer f.Close()
	if err := f.checkJoinable(ctx); err != nil {
		return UnlessStopped(ctx, err)
	}
	f.Restrict(WorkerEvents())
	w := &workerProcess{Fleet: f, opts: opts}
	lock, err := w.takeShop()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if w.queues, err = f.openQueues(ctx); err != nil {
		return UnlessStopped(ctx, err)
	}
	w.reporter = f.startReporter(w.ownEvents())
	defer w.reporter.stop()
	return f.stoppable(ctx, w.reporter, func() error { return w.run(ctx) })
}

func (w *workerProcess) run(ctx context.Context) error {
	group, working := errgroup.WithContext(ctx)
	group.Go(func() error { return w.Follow(working) })
	group.Go(func() error {
		for working.Err() == nil {
			if err := w.shift(working); err != nil && (working.Err() != nil || !w.reporter.outlasts(err)) {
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
func (f *Fleet) checkJoinable(ctx context.Context) error {
	if f.embedded() {
		return errors.WithHint(errors.Mark(errors.New("a worker needs an outside NATS server, and nats.url is not set"), config.ErrInvalid),
			"set nats.url to the daemon's cluster; on one machine, `landfall drive` serves every lane")
	}
	if f.Head().Seq == 0 {
		return errors.WithHint(errors.Newf("no daemon has driven the project %q on this server", f.nats.Project),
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

// takeShop takes the first folder for working copies that no live worker of this clone has.
// After a crash that is the dead worker's, whose work is then saved.
func (w *workerProcess) takeShop() (*flock.Flock, error) {
	for n := 1; ; n++ {
		w.shop = fmt.Sprint("worker-", n)
		lock := flock.New(filepath.Join(Dir(w.Repo), w.shop+".lock"))
		if taken, err := lock.TryLock(); taken || err != nil {
			return lock, errors.Wrap(err, "take a folder for this worker")
		}
	}
}

// ownEvents returns a reporter's callback that passes on only the events of this worker's runs.
func (w *workerProcess) ownEvents() func(Report) {
	name, mine := w.machineName(w.shop), map[events.Seq]bool{}
	return func(all Report) {
		own := Report{Notes: all.Notes}
		for _, e := range all.Events {
			if started, ok := e.Data.(events.Started); ok && started.Machine == name {
				mine[e.Seq] = true
			}
			if mine[e.Seq] || mine[e.Run] {
				own.Events = append(own.Events, e)
			}
			if _, ends := e.Data.(events.Outcome); ends {
				delete(mine, e.Run)
			}
		}
		w.opts.Report(own)
	}
}

// shift serves the lanes under one policy. A new one stops the running jobs, as a restart of the daemon does.
func (w *workerProcess) shift(ctx context.Context) error {
	// An append that the last shift gave up on may be in the log. Vouch waits for the
	// cluster without locking the ledger, which the reporter needs.
	if err := w.Log.VerifyHead(ctx, w.Head()); err != nil {
		return err
	}
	if err := w.CatchUp(ctx); err != nil {
		return err
	}
	var policy events.Policy
	var since events.Seq
	w.View(func(s *projections.State) { policy, since = s.Policy, s.PolicySeq() })
	if policy.Remote == "" {
		return errors.WithHint(errors.Mark(errors.New("the fleet's commits cannot reach this machine, since its policy has no remote"), config.ErrInvalid),
			"set remote in the daemon's landfall.toml, and start the daemon again")
	}
	m, err := w.machineFor(ctx, policy, w.shop)
	if err != nil {
		return err
	}
	defer m.Close()
	if err := m.recoverRuns(ctx); err != nil {
		return err
	}
	running, stop := outlive(ctx)
	defer stop(nil)
	c := newCrew(m, w.queues, func(events.JobID) {})
	c.most, c.policySeq = w.opts.Jobs, since
	defer background(running, func(ctx context.Context) {
		if w.Await(ctx, func(s *projections.State) bool { return s.PolicySeq() != since }) == nil {
			w.reporter.note("the policy has changed")
			stop(errNewPolicy)
		}
	})()
	defer background(running, func(ctx context.Context) {
		for rest(ctx, time.Duration(policy.Poll)) {
			// What cannot be pushed now is tried again, and the next preflight says why.
			_ = m.pushKept(ctx)
		}
	})()
	for running.Err() == nil {
		w.awaitFitness(running, m, true, preflightLife)
		if running.Err() != nil {
			break
		}
		w.reporter.note(fmt.Sprintf("%s serves %s", m.name, wording.List(w.opts.Lanes)))
		if err := w.serveWhileFit(running, c); errors.Is(err, natsretry.ErrUnreachable) || err != nil && running.Err() == nil && !errors.Is(err, errNewPolicy) {
			return err
		}
	}
	return nil
}

// serveWhileFit takes jobs until this machine's preflight fails, and lets those that it has finish.
func (w *workerProcess) serveWhileFit(ctx context.Context, c *crew) error {
	intake, closeIntake := context.WithCancel(ctx)
	defer background(intake, func(intake context.Context) {
		defer closeIntake()
		if rest(intake, fitnessLife) {
			w.awaitFitness(intake, c.Machine, false, fitnessLife)
		}
	})()
	return c.serve(ctx, intake, w.opts.Lanes)
}

// awaitFitness repeats this machine's preflight until it gives the wanted answer. It
// appends nothing: one unfit worker must not hold the others.
func (w *workerProcess) awaitFitness(ctx context.Context, m *Machine, fit bool, every time.Duration) {
	for said := ""; ; {
		fault := m.fitness(ctx)
		if fault == nil {
			fault = m.checkHandOver(ctx)
		}
		if fault != nil && ctx.Err() == nil && wording.FirstLine(fault.Message) != said {
			said = wording.FirstLine(fault.Message)
			w.reporter.note("takes no jobs: " + fault.Message)
		}
		if fit == (fault == nil) || !rest(ctx, every) {
			return
		}
	}
}

// checkHandOver returns why this machine's work would not reach the others, if there is a reason.
// A worker cannot record an outage, and would otherwise go on buying turns that nobody can review.
func (m *Machine) checkHandOver(ctx context.Context) *events.Fault {
	err := m.remote(&m.policy).TryPush(ctx, m.BaseCommit())
	if err == nil {
		// Only a real push meets the remote's hooks.
		m.pushing.Lock()
		defer m.pushing.Unlock()
		_, err = m.sendUnsent(ctx)
	}
	if err == nil {
		return nil
	}
	return new(m.hostFault(errors.WithHintf(errors.Wrap(err, "its work cannot be pushed"),
		"let this clone push %simpl/* to %s without a prompt", sentPrefix, m.policy.Remote)))
}
