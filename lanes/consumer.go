package lanes

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/lanes/fleet"
	"landfall/lanes/graceful"
	"landfall/lanes/jobs"
	"landfall/lanes/ledger"
	"landfall/lanes/queue"
	"landfall/projections"
)

// errNewPolicy is the cause with which jobs are stopped when the log records another policy than their machine's.
var errNewPolicy = errors.New("the policy changed")

// A jobRunner starts, runs and abandons jobs. It is a *jobs.Runner, except in tests.
type jobRunner interface {
	Start(ctx context.Context, next projections.Job) (*projections.RunningJob, error)
	Run(ctx context.Context, running projections.RunningJob) error
	Abandon(ctx context.Context, running projections.RunningJob, reason string) error
}

// A consumer takes jobs from the queues and runs them on this machine. One loop serves all four lanes.
type consumer struct {
	fleet  *fleet.Fleet
	jobs   jobRunner
	queues *queue.Queues
	policy *events.Policy
	// policySeq is the event that recorded that policy. After another such event, no job starts here.
	policySeq events.Seq
	// dropped is told of each job that was taken off its queue without being run.
	dropped func(events.JobID)
	// maxJobs, if not zero, bounds the jobs of each lane on this machine.
	maxJobs int

	mu     sync.Mutex
	active map[events.JobID]*activeJob
}

// An activeJob is a job that this consumer has taken from a queue.
type activeJob struct {
	// token is zero until the job has started.
	token events.Seq
	stop  context.CancelCauseFunc
	done  chan struct{}
}

func newConsumer(f *fleet.Fleet, runner jobRunner, queues *queue.Queues, p *events.Policy) *consumer {
	return &consumer{
		fleet: f, jobs: runner, queues: queues, policy: p, policySeq: ledger.Read(f.Ledger, (*projections.State).PolicySeq),
		dropped: func(events.JobID) {}, active: map[events.JobID]*activeJob{},
	}
}

// serve takes jobs from the lanes until intake ends, and returns when those jobs have. They are stopped when ctx ends.
func (c *consumer) serve(ctx, intake context.Context, lanes []events.Lane) error {
	group, ctx := errgroup.WithContext(ctx)
	intake, closeIntake := context.WithCancel(intake)
	defer closeIntake()
	defer context.AfterFunc(ctx, closeIntake)()
	defer graceful.Go(ctx, c.stopUnwanted)()
	for _, lane := range lanes {
		// There are as many goroutines as could be needed. It is the queue that enforces the lane's ceiling.
		// They ask one at a time, so that the queue hands its jobs to the machines in turn.
		var asking sync.Mutex
		for range min(c.policy.MaxJobs(lane), cmp.Or(c.maxJobs, math.MaxInt)) {
			group.Go(func() error { return c.consume(ctx, intake, closeIntake, lane, &asking) })
		}
	}
	return group.Wait()
}

// consume handles one job of a lane after another, until intake ends or one fails.
func (c *consumer) consume(ctx, intake context.Context, closeIntake func(), lane events.Lane, asking *sync.Mutex) error {
	for intake.Err() == nil {
		asking.Lock()
		claim, err := c.queues.Next(intake, lane)
		asking.Unlock()
		if err == nil && intake.Err() == nil {
			err = c.handle(ctx, claim)
		}
		failed := err != nil && (intake.Err() == nil || !errors.Is(err, context.Canceled))
		// A failure may leave the job open for recovery. Intake closes before the claim is
		// released, or another goroutine would take the job and abandon its finished turn.
		if failed {
			closeIntake()
		}
		if claim != nil {
			claim.Release()
		}
		if failed {
			return err
		}
	}
	return nil
}

// handle does one job: it appends started, sends heartbeats, appends the outcome, and only then acknowledges the job. The caller releases the claim.
func (c *consumer) handle(ctx context.Context, claim *queue.Claim) error {
	held, endHeartbeats := claim.Hold(ctx)
	defer endHeartbeats()
	jobCtx, stop := context.WithCancelCause(held)
	defer stop(nil)
	active := c.register(claim.Job, stop)
	defer c.unregister(claim.Job, active)

	running, err := c.start(held, claim)
	if err != nil && held.Err() != nil {
		return nil // The job goes back to its queue, if it has not already.
	} else if err != nil {
		return err
	}
	if running != nil {
		c.mu.Lock()
		active.token = running.Token
		c.mu.Unlock()
		c.stopIfUnwanted(running.ID, *active)
		if err := c.jobs.Run(jobCtx, *running); err != nil {
			return err
		}
	}
	// If the acknowledgement is lost, the job is delivered again, and the log refuses to start it.
	_ = claim.Ack(ctx)
	if running == nil {
		c.dropped(claim.Job)
	}
	return nil
}

// register marks a job as active. If the queue has delivered again a job that is still active here, it waits for that to end.
func (c *consumer) register(id events.JobID, stop context.CancelCauseFunc) *activeJob {
	mine := &activeJob{stop: stop, done: make(chan struct{})}
	for {
		c.mu.Lock()
		other := c.active[id]
		if other == nil {
			c.active[id] = mine
		}
		c.mu.Unlock()
		if other == nil {
			return mine
		}
		<-other.done
	}
}

func (c *consumer) unregister(id events.JobID, mine *activeJob) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.active, id)
	close(mine.done)
}

// start starts a claimed job. It returns nil if the job has ended, must wait, or is no longer needed.
func (c *consumer) start(ctx context.Context, claim *queue.Claim) (*projections.RunningJob, error) {
	l := c.fleet.Ledger
	var next projections.Job
	var startable, policyChanged bool
	var stillOpen *projections.RunningJob
	look := func(s *projections.State) {
		next, startable = s.Startable(claim.Job, c.fleet.Clock.Now())
		stillOpen, policyChanged = s.Running[claim.Job], s.PolicySeq() != c.policySeq
	}
	l.View(look)
	if !startable {
		if err := l.CatchUp(ctx); err != nil {
			return nil, err
		}
		l.View(look)
	}
	switch {
	case ctx.Err() != nil:
		return nil, jobs.ErrStopping
	case policyChanged:
		return nil, errNewPolicy
	case stillOpen != nil:
		return nil, c.takeOver(ctx, *stillOpen, claim.OutageAllowance(c.fleet.Log.LastFailure()))
	case !startable:
		return nil, nil
	default:
		return c.jobs.Start(ctx, next)
	}
}

// takeOver abandons a job that the queue has delivered again because its machine stopped sending heartbeats. That fences the machine off.
// After an outage of the server no machine has sent any, so it first waits for the outcome of a turn that may have finished meanwhile.
func (c *consumer) takeOver(ctx context.Context, running projections.RunningJob, wait time.Duration) error {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	_ = c.fleet.Ledger.Await(waiting, func(s *projections.State) bool { return s.Running[running.ID] == nil })
	if ctx.Err() != nil {
		return jobs.ErrStopping
	}
	return c.jobs.Abandon(ctx, running, "its worker on "+running.Machine+" went silent")
}

// stopUnwanted stops each active job as soon as its outcome no longer matters.
func (c *consumer) stopUnwanted(ctx context.Context) {
	for ctx.Err() == nil {
		changed := c.fleet.Ledger.Changed()
		snapshot := map[events.JobID]activeJob{}
		c.mu.Lock()
		for id, active := range c.active {
			snapshot[id] = *active
		}
		c.mu.Unlock()
		for id, active := range snapshot {
			c.stopIfUnwanted(id, active)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (c *consumer) stopIfUnwanted(id events.JobID, active activeJob) {
	if active.token != 0 && !ledger.Read(c.fleet.Ledger, func(s *projections.State) bool { return s.StillWanted(id, active.token) }) {
		active.stop(jobs.ErrUnwanted)
	}
}
