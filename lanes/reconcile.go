package lanes

import (
	"context"
	"slices"
	"sync"
	"time"

	"landfall/events"
	"landfall/events/log"
	"landfall/lanes/ledger"
	"landfall/projections"
)

const (
	// tick is how often the board and the clock are looked at. Nothing else waits for it.
	tick = time.Second
	// shortWait is the longest back-off that a drive without --loop sits out.
	shortWait = 10 * time.Second
	// preflightLife is how long a preflight's result stands.
	preflightLife = 5 * time.Second
	// requeueTicks is how often all open jobs are enqueued again, in case a queue was lost.
	requeueTicks = 5
)

// A reconciler makes the log and the queues what Decide says that they should be.
type reconciler struct {
	*Machine
	*drive
	// poke wakes it for a reason that is not an event.
	poke chan struct{}

	mu sync.Mutex
	// queued holds the jobs that are known to be on their queues.
	queued map[events.JobID]bool

	// checking is not nil while a preflight runs, and checked is when the last one ended.
	checking chan error
	checked  time.Time
	// joinPreflight ends the last preflight, and waits for it.
	joinPreflight func()
	upstream      upstreamWatch
	// blindness tells of a base that cannot be observed.
	blindness complaint
}

func newReconciler(m *Machine, d *drive) *reconciler {
	return &reconciler{
		Machine: m, drive: d, poke: make(chan struct{}, 1), joinPreflight: func() {},
		blindness: complaint{reporter: d.reporter, about: "cannot read the base or the board"},
	}
}

// forget notes that a job has left its queue without being run.
func (r *reconciler) forget(id events.JobID) {
	r.mu.Lock()
	delete(r.queued, id)
	r.mu.Unlock()
	select {
	case r.poke <- struct{}{}:
	default:
	}
}

func (r *reconciler) run(ctx context.Context) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	defer func() { r.joinPreflight() }()
	r.watchUpstream(ctx)
	for ticks := 0; ; {
		changed := r.Changed()
		plan, err := r.step(ctx)
		if err != nil {
			return err
		}
		var wake <-chan time.Time
		if !plan.WakeAt.IsZero() {
			wake = time.After(time.Until(plan.WakeAt))
		}
		if !r.opts.Loop && plan.Idle && r.checking == nil && (wake == nil || time.Until(plan.WakeAt) > shortWait) {
			surveying, stopNoting := r.reporter.noteWaits(ctx)
			news, err := r.survey(surveying)
			if stopNoting(); !news || err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		case <-r.poke:
		case <-wake:
		case err = <-r.checking:
			r.joinPreflight()
			r.checking, r.checked = nil, time.Now()
		case <-ticker.C:
			if ticks++; ticks == r.opts.Ticks {
				return nil
			}
			err = r.tick(ctx, ticks)
		}
		if err != nil {
			return err
		}
	}
}

func (r *reconciler) decide() (plan projections.Actions, unfit bool) {
	r.View(func(s *projections.State) {
		plan, unfit = projections.Decide(s, time.Now()), s.PreflightFailure != nil
		// The next preflight empties the caches, and lets the turns go on.
		plan.Idle = plan.Idle && !s.JobWaits.EmptyingCaches
		if only := r.opts.Only; only != nil {
			plan.Events = slices.DeleteFunc(plan.Events, isDispatch)
			plan.Jobs = slices.DeleteFunc(plan.Jobs, func(job projections.Job) bool { return !only(job) })
			plan.Idle = len(plan.Events)+len(plan.Jobs)+len(s.Running) == 0
		}
	})
	return plan, unfit
}

func isDispatch(e events.Event) bool {
	_, dispatches := e.Data.(events.Dispatch)
	return dispatches
}

func isTurn(job projections.Job) bool { return job.Kind == events.JobTurn }

// step carries out one plan. The events that it appends wake it for the next.
func (r *reconciler) step(ctx context.Context) (projections.Actions, error) {
	plan, unfit := r.decide()
	// No turn starts on a stale preflight. It runs aside, so that the other lanes do not wait for it.
	if time.Since(r.checked) > preflightLife &&
		(unfit || slices.ContainsFunc(plan.Events, isDispatch) || slices.ContainsFunc(plan.Jobs, isTurn)) {
		plan.Events, plan.Jobs = slices.DeleteFunc(plan.Events, isDispatch), slices.DeleteFunc(plan.Jobs, isTurn)
		if r.checking == nil {
			result := make(chan error, 1)
			r.checking = result
			r.joinPreflight = background(ctx, func(ctx context.Context) { result <- r.preflight(ctx) })
		}
	}
	if err := r.enqueue(ctx, plan.Jobs); err != nil {
		return plan, err
	}
	return plan, r.appendAll(ctx, plan.Events)
}

// appendAll appends planned events until one is refused. The state has then moved on, and so will the plan.
func (r *reconciler) appendAll(ctx context.Context, planned []events.Event) error {
	for _, e := range planned {
		if err := r.Append(ctx, e); err != nil {
			return ledger.IgnoreRefusal(err)
		}
	}
	return nil
}

// writeRecords appends what is due, and starts nothing.
func (r *reconciler) writeRecords(ctx context.Context) error {
	plan, _ := r.decide()
	return r.appendAll(ctx, slices.DeleteFunc(plan.Events, isDispatch))
}

func (r *reconciler) enqueue(ctx context.Context, jobs []projections.Job) error {
	r.mu.Lock()
	known := r.queued
	r.queued = make(map[events.JobID]bool, len(jobs))
	for _, job := range jobs {
		r.queued[job.ID] = true
	}
	r.mu.Unlock()
	for _, job := range jobs {
		if !known[job.ID] {
			if _, err := r.queues.Enqueue(ctx, job.Lane, job.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

// tick looks at the world. A base that cannot be read for now is no reason to end a night's run.
func (r *reconciler) tick(ctx context.Context, ticks int) error {
	_, err := r.glance(ctx)
	if log.AsDamage(err) != nil {
		return err
	}
	if err := r.checkInPlace(); err != nil {
		return err
	}
	r.blindness.update(ctx, err)
	r.watchClock(r.Ledger)
	r.watchUpstream(ctx)
	if ticks%requeueTicks != 0 {
		return nil
	}
	var elsewhere []projections.Job
	r.View(func(s *projections.State) {
		for _, run := range s.Running {
			if run.Machine != r.name {
				elsewhere = append(elsewhere, run.Job)
			}
		}
	})
	r.Checkpoint()
	// This also forgets what was queued, so that the next step enqueues it again.
	return r.enqueue(ctx, elsewhere)
}
