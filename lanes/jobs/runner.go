package jobs

import (
	"context"
	"sync/atomic"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/semaphore"

	"landfall/events"
	"landfall/events/log/natsretry"
	"landfall/lanes/faults"
	"landfall/lanes/fleet"
	"landfall/lanes/forgesync"
	"landfall/lanes/graceful"
	"landfall/lanes/ledger"
	"landfall/lanes/machine"
	"landfall/lanes/waits"
	"landfall/projections"
)

// A Runner starts, runs and ends jobs on one machine. It is safe for concurrent use.
type Runner struct {
	env    *environment
	ledger *ledger.Ledger
	// name is what the log calls this machine.
	name string
	// waitsDenied is set once the cluster has refused a waiting event, as it does under an older accounts.conf.
	waitsDenied atomic.Bool
}

// NewRunner returns the runner for a machine, whose copies are in the named workspace.
func NewRunner(f *fleet.Fleet, m *machine.Machine, syncer *forgesync.Syncer, workspace string) *Runner {
	return &Runner{ledger: f.Ledger, name: f.MachineName(workspace), env: &environment{
		policy: m.Policy, clock: f.Clock, state: f.Ledger, log: f.Log, repo: f.Repo,
		stores: f.Refs, base: f.Refs, refs: f.Refs.On(m.Policy.Remote), board: f.Board(m.Policy), commits: f.Commits, forge: syncer,
		observe: f.Observe, manyMachines: !f.Embedded(), machine: m, tokens: new(tokenMeter), settlingBase: semaphore.NewWeighted(1),
	}}
}

// Name returns what the log calls the runner's machine.
func (r *Runner) Name() string { return r.name }

// Start appends the started event of a job, whose sequence number is the job's fencing token. It returns nil if the log refuses that.
func (r *Runner) Start(ctx context.Context, next projections.Job) (*projections.RunningJob, error) {
	started, err := r.ledger.AppendReturning(context.WithoutCancel(ctx), events.Event{
		Story: next.Story, Wave: next.Wave, Job: next.ID, Data: events.Started{Kind: next.Kind, Lane: next.Lane, Machine: r.name},
	})
	if err != nil {
		return nil, ledger.IgnoreRefusal(err)
	}
	return ledger.Read(r.ledger, func(s *projections.State) *projections.RunningJob {
		if running := s.Running[next.ID]; running != nil && running.Token == started.Seq {
			return new(*running)
		}
		return nil
	}), nil
}

// Run does a job that has been started, and appends its outcome. A failure of the job is such an outcome.
// An error means that no outcome could be appended, so the job stays open for Recover.
func (r *Runner) Run(ctx context.Context, running projections.RunningJob) error {
	j := r.newJob(running)
	results, failure := r.do(ctx, j)
	return j.finish(ctx, results, failure)
}

// Abandon ends a job whose process is gone. After that the log refuses any event under its token.
func (r *Runner) Abandon(ctx context.Context, running projections.RunningJob, reason string) error {
	return ledger.IgnoreRefusal(r.newJob(running).record(ctx, events.Interrupted{Reason: reason}))
}

func (r *Runner) newJob(running projections.RunningJob) *job {
	return &job{env: r.env, running: running, recorder: fencedRecorder{r.ledger, running}, trials: r.env.machine}
}

// do is job.do, with the job's long waits recorded. The job goes on whether or not that works.
func (r *Runner) do(ctx context.Context, j *job) ([]events.Event, error) {
	watched, stop := waits.Watch(ctx, func(now events.Waiting) error {
		if r.waitsDenied.Load() {
			return nil
		}
		err := j.record(ctx, now)
		if errors.Is(err, natsretry.ErrDenied) {
			r.waitsDenied.Store(true)
		}
		return err
	})
	defer stop()
	return j.do(watched)
}

// An appender checks an event against the state and appends it. It is a *ledger.Ledger, except in tests.
type appender interface {
	Append(ctx context.Context, e events.Event) error
}

// A fencedRecorder is the recorder that writes to the log.
type fencedRecorder struct {
	ledger  appender
	running projections.RunningJob
}

// Record is not interrupted by the end of ctx, since it must always be known whether an event is in the log.
func (r fencedRecorder) Record(ctx context.Context, e events.Event) error {
	ctx, cancel := graceful.Context(ctx)
	defer cancel()
	e.Job, e.Run = r.running.ID, r.running.Token
	if e.Story == "" {
		e.Story, e.Wave = r.running.Story, r.running.Wave
	}
	return graceful.LogError(r.ledger.Append(ctx, e))
}

// finish records what a job's function returned. A failure becomes the outcome that says so.
func (j *job) finish(ctx context.Context, results []events.Event, failure error) error {
	var fault *events.Fault
	switch {
	case failure == nil:
	case errors.Is(failure, natsretry.ErrUnreachable):
		return failure // The job stays open, and is recovered as after a crash.
	case fleet.IsGone(j.env.repo.CommonDir):
		return fleet.CheckNotMoved(j.env.repo) // The job stays open, and is recovered in the repository's new place.
	case errors.Is(context.Cause(ctx), ErrStopping) && j.turn != nil && !j.turn.Ending.CutShort():
		return nil // The job stays open. Recording an interruption would make the agent's finished turn run again.
	case ctx.Err() != nil:
		results = []events.Event{events.New(events.Interrupted{Reason: context.Cause(ctx).Error(), Turn: j.turn})}
	case errors.IsAny(failure, ErrUnwanted, errOverBudget):
		results = []events.Event{events.New(events.Interrupted{Reason: failure.Error(), Turn: j.turn})}
	case errors.As(failure, &fault):
		results = []events.Event{events.New(events.Failure{Fault: *fault, Turn: j.turn})}
	default:
		results = []events.Event{events.New(events.Failure{Fault: faults.OfHost(failure, j.env.machine.Masker), Turn: j.turn})}
	}
	for _, e := range results {
		err := j.recorder.Record(ctx, e)
		if errors.Is(err, projections.ErrRefused) {
			if failure != nil || !j.holdsToken() {
				break // Another process has taken over the job.
			}
			return j.finish(ctx, nil, err)
		}
		if err != nil {
			return err
		}
	}
	for _, cleanup := range j.cleanups {
		cleanup()
	}
	return nil
}
