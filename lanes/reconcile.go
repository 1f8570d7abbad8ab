package lanes

import (
	"context"
	"slices"
	"sync"
	"time"

	"landfall/events"
	"landfall/events/log"
	"landfall/lanes/fleet"
	"landfall/lanes/graceful"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/wording"
)

const (
	// tick is how often a local board and the clock are looked at. Nothing else waits for it.
	tick = time.Second
	// shortWait is the longest back-off that a drive without --loop waits for.
	shortWait = 10 * time.Second
	// preflightTTL is how long a preflight's result is trusted.
	preflightTTL = 5 * time.Second
	// requeueTicks is how often all open jobs are enqueued again, in case a queue was lost.
	requeueTicks = 5
)

// A reconciler makes the log and the queues what projections.Decide says that they should be.
type reconciler struct {
	daemon   *daemon
	fleet    *fleet.Fleet
	executor executor
	poller   *poller
	// wakeUp wakes it for a reason that is not an event.
	wakeUp chan struct{}

	mu sync.Mutex
	// queued holds the jobs that are known to be on their queues.
	queued map[events.JobID]bool

	// preflightDone is not nil while a preflight runs, and lastPreflight is when the last one ended.
	preflightDone chan error
	lastPreflight time.Time
	// joinPreflight stops the last preflight, and waits for it.
	joinPreflight  func()
	upstream       upstreamWatch
	observeFailure repeatedFailure
}

func newReconciler(d *daemon, x executor) *reconciler {
	return &reconciler{
		daemon: d, fleet: d.fleet, executor: x, poller: newPoller(d, x), wakeUp: make(chan struct{}, 1), joinPreflight: func() {},
		observeFailure: repeatedFailure{reporter: d.reporter, about: "cannot read the base or the board"},
	}
}

// forgetQueued notes that a job has left its queue without being run.
func (r *reconciler) forgetQueued(id events.JobID) {
	r.mu.Lock()
	delete(r.queued, id)
	r.mu.Unlock()
	select {
	case r.wakeUp <- struct{}{}:
	default:
	}
}

func (r *reconciler) run(ctx context.Context) error {
	opts := r.daemon.opts
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	defer func() { r.joinPreflight() }()
	r.upstream.ref = fleet.UpstreamOf(ctx, r.fleet.Repo, r.executor.machine.Policy)
	r.checkUpstream(ctx)
	for ticks := 0; ; {
		changed := r.fleet.Ledger.Changed()
		actions, err := r.step(ctx)
		if err != nil {
			return err
		}
		var due <-chan time.Time
		if !actions.WakeAt.IsZero() {
			due = time.After(r.fleet.Clock.Until(actions.WakeAt))
		}
		if !opts.Loop && actions.Idle && r.preflightDone == nil && (due == nil || r.fleet.Clock.Until(actions.WakeAt) > shortWait) {
			// Before the drive ends, look once more for anything new.
			polling, stopNoting := r.daemon.reporter.noteWaits(ctx)
			news, err := r.poller.poll(polling)
			stopNoting()
			if !news || err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		case <-r.wakeUp:
		case <-due:
		case err = <-r.preflightDone:
			r.joinPreflight()
			r.preflightDone, r.lastPreflight = nil, time.Now()
		case <-ticker.C:
			ticks++
			if ticks == opts.Ticks {
				return nil
			}
			err = r.onTick(ctx, ticks)
		}
		if err != nil {
			return err
		}
	}
}

// nextActions returns what is to be done now, and whether the last preflight failed.
func (r *reconciler) nextActions() (actions projections.Actions, preflightFailed bool) {
	r.fleet.Ledger.View(func(s *projections.State) {
		actions, preflightFailed = projections.Decide(s, r.fleet.Clock.Now()), s.PreflightFailure != nil
		// The next preflight will empty the caches, and the turns then go on.
		actions.Idle = actions.Idle && !s.JobWaits.EmptyingCaches
		if only := r.daemon.opts.Only; only != nil {
			actions.Events = slices.DeleteFunc(actions.Events, isDispatch)
			actions.Jobs = slices.DeleteFunc(actions.Jobs, func(job projections.Job) bool { return !only(job) })
			actions.Idle = len(actions.Events)+len(actions.Jobs)+len(s.Running) == 0
		}
	})
	return actions, preflightFailed
}

func isDispatch(e events.Event) bool {
	_, dispatches := e.Data.(events.Dispatch)
	return dispatches
}

func isTurn(job projections.Job) bool { return job.Kind == events.JobTurn }

// step carries out one set of actions. The events that it appends wake the reconciler for the next.
func (r *reconciler) step(ctx context.Context) (projections.Actions, error) {
	actions, preflightFailed := r.nextActions()
	// No turn starts on an old preflight. The new one runs in the background, so that the other lanes do not wait for it.
	if time.Since(r.lastPreflight) > preflightTTL &&
		(preflightFailed || slices.ContainsFunc(actions.Events, isDispatch) || slices.ContainsFunc(actions.Jobs, isTurn)) {
		actions.Events, actions.Jobs = slices.DeleteFunc(actions.Events, isDispatch), slices.DeleteFunc(actions.Jobs, isTurn)
		if r.preflightDone == nil {
			done := make(chan error, 1)
			r.preflightDone = done
			r.joinPreflight = graceful.Go(ctx, func(ctx context.Context) { done <- r.recordPreflight(ctx) })
		}
	}
	if err := r.enqueue(ctx, actions.Jobs); err != nil {
		return actions, err
	}
	return actions, r.appendAll(ctx, actions.Events)
}

// recordPreflight runs the machine's preflight, and records its result if that has changed.
func (r *reconciler) recordPreflight(ctx context.Context) error {
	last := ledger.Read(r.fleet.Ledger, func(s *projections.State) *projections.Notice { return s.PreflightFailure })
	fault := r.executor.machine.Preflight(ctx)
	// Only first lines are compared. The rest differs from one run to the next, and an idle fleet must append nothing.
	same := fault == nil && last == nil || fault != nil && last != nil && wording.FirstLine(fault.Message) == wording.FirstLine(last.Message)
	if !same && ctx.Err() == nil {
		return r.fleet.Ledger.Append(ctx, events.New(events.Preflight{Fault: fault}))
	}
	return nil
}

// appendAll appends events until one is refused. The state has then changed, and the next step decides again.
func (r *reconciler) appendAll(ctx context.Context, due []events.Event) error {
	for _, e := range due {
		if err := r.fleet.Ledger.Append(ctx, e); err != nil {
			return ledger.IgnoreRefusal(err)
		}
	}
	return nil
}

// appendDueEvents appends the events that are due, but starts no work.
func (r *reconciler) appendDueEvents(ctx context.Context) error {
	actions, _ := r.nextActions()
	return r.appendAll(ctx, slices.DeleteFunc(actions.Events, isDispatch))
}

// enqueue puts on their queues those of the jobs that were not in the last call.
func (r *reconciler) enqueue(ctx context.Context, wanted []projections.Job) error {
	r.mu.Lock()
	known := r.queued
	r.queued = make(map[events.JobID]bool, len(wanted))
	for _, job := range wanted {
		r.queued[job.ID] = true
	}
	r.mu.Unlock()
	for _, job := range wanted {
		if !known[job.ID] {
			if _, err := r.daemon.queues.Enqueue(ctx, job.Lane, job.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

// onTick observes a local base, and does the periodic upkeep. A base that cannot be read just now is no reason to end the drive.
func (r *reconciler) onTick(ctx context.Context, ticks int) (err error) {
	if r.executor.machine.Policy.Remote == "" { // The poller observes a remote.
		_, err = r.fleet.Observe(ctx)
	}
	if log.AsDamage(err) != nil {
		return err
	}
	if err := fleet.CheckNotMoved(r.fleet.Repo); err != nil {
		return err
	}
	r.observeFailure.update(ctx, err)
	r.daemon.checkClock()
	r.checkUpstream(ctx)
	if ticks%requeueTicks != 0 {
		return nil
	}
	var elsewhere []projections.Job
	r.fleet.Ledger.View(func(s *projections.State) {
		for _, running := range s.Running {
			if running.Machine != r.executor.jobs.Name() {
				elsewhere = append(elsewhere, running.Job)
			}
		}
	})
	r.fleet.Ledger.Checkpoint()
	// This also forgets what else was queued, so that the next step enqueues it again.
	return r.enqueue(ctx, elsewhere)
}
