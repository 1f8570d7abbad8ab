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
	"landfall/lanes/ledger"
	"landfall/lanes/queue"
	"landfall/projections"
)

// A crew takes jobs from the queues and runs them on this machine. One loop serves all four lanes.
type crew struct {
	*Machine
	queues *queue.Queues
	// dropped is told of a job that was taken off its queue without being run.
	dropped func(events.JobID)
	// most, if not zero, bounds the jobs of each lane on this machine.
	most int
	// policySeq is the event that recorded the machine's policy. After another, no job starts here.
	policySeq events.Seq

	mu      sync.Mutex
	running map[events.JobID]*post
}

func newCrew(m *Machine, queues *queue.Queues, dropped func(events.JobID)) *crew {
	return &crew{
		Machine: m, queues: queues, dropped: dropped, running: map[events.JobID]*post{},
		policySeq: ledger.Read(m.Ledger, (*projections.State).PolicySeq),
	}
}

// A post is a job that this crew is running.
type post struct {
	token events.Seq
	stop  context.CancelCauseFunc
	done  chan struct{}
}

// serve works on the lanes until intake ends, and returns when its jobs have. They are stopped when ctx ends.
func (c *crew) serve(ctx, intake context.Context, lanes []events.Lane) error {
	group, ctx := errgroup.WithContext(ctx)
	intake, closeIntake := context.WithCancel(intake)
	defer closeIntake()
	defer context.AfterFunc(ctx, closeIntake)()
	defer background(ctx, c.stopUnwanted)()
	for _, lane := range lanes {
		// There are as many goroutines as could be needed. It is the queue that keeps the ceiling.
		// They ask one at a time, so that the queue deals its jobs to the machines in turn.
		var asking sync.Mutex
		for range min(c.policy.MaxJobs(lane), cmp.Or(c.most, math.MaxInt)) {
			group.Go(func() error {
				for intake.Err() == nil {
					asking.Lock()
					delivery, err := c.queues.Next(intake, lane)
					asking.Unlock()
					if err == nil && intake.Err() == nil {
						err = c.take(ctx, delivery)
					}
					failed := err != nil && (intake.Err() == nil || !errors.Is(err, context.Canceled))
					// A failure may leave the run open for recovery. Once the job is released, no other goroutine may take it over.
					if failed {
						closeIntake()
					}
					if delivery != nil {
						delivery.Release()
					}
					if failed {
						return err
					}
				}
				return nil
			})
		}
	}
	return group.Wait()
}

// take does one delivered job: started, heartbeats, the outcome, and only then the ack. The caller releases the delivery.
func (c *crew) take(ctx context.Context, delivery *queue.Delivery) error {
	held, endHold := delivery.Hold(ctx)
	defer endHold()
	jobCtx, stop := context.WithCancelCause(held)
	defer stop(nil)
	mine := c.occupy(delivery.Job, stop)
	defer c.vacate(delivery.Job, mine)

	j, err := c.start(held, delivery)
	if err != nil && held.Err() != nil {
		return nil // The job goes back to its queue, if it has not already.
	} else if err != nil {
		return err
	}
	if j != nil {
		c.mu.Lock()
		mine.token = j.Token
		c.mu.Unlock()
		c.stopIfUnwanted(j.ID, *mine)
		results, failure := j.do(jobCtx)
		if err := j.conclude(jobCtx, results, failure); err != nil {
			return err
		}
	}
	// If the ack is lost the job is delivered again, and the log refuses to start it.
	_ = delivery.Ack(ctx)
	if j == nil {
		c.dropped(delivery.Job)
	}
	return nil
}

// occupy takes the post of a job. If the queue has delivered twice a job that this crew still runs, it waits for that.
func (c *crew) occupy(id events.JobID, stop context.CancelCauseFunc) *post {
	mine := &post{stop: stop, done: make(chan struct{})}
	for {
		c.mu.Lock()
		other := c.running[id]
		if other == nil {
			c.running[id] = mine
		}
		c.mu.Unlock()
		if other == nil {
			return mine
		}
		<-other.done
	}
}

func (c *crew) vacate(id events.JobID, mine *post) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.running, id)
	close(mine.done)
}

// start opens a run of a job. It returns nil if the job has ended, is held, or is no longer called for.
func (c *crew) start(ctx context.Context, delivery *queue.Delivery) (*job, error) {
	id := delivery.Job
	var next projections.Job
	var startable, outdated bool
	var abandoned *projections.RunningJob
	look := func(s *projections.State) {
		next, startable = s.Startable(id, time.Now())
		abandoned, outdated = s.Running[id], s.PolicySeq() != c.policySeq
	}
	if c.View(look); !startable {
		if err := c.CatchUp(ctx); err != nil {
			return nil, err
		}
		c.View(look)
	}
	if ctx.Err() != nil {
		return nil, errStopping
	}
	if outdated {
		return nil, errNewPolicy
	}
	if abandoned != nil {
		return nil, c.takeOver(ctx, *abandoned, delivery.Excuse(c.Log.LastFailure()))
	}
	if !startable {
		return nil, nil
	}
	started, err := c.AppendReturning(context.WithoutCancel(ctx), events.Event{
		Story: next.Story, Wave: next.Wave, Job: id, Data: events.Started{Kind: next.Kind, Lane: next.Lane, Machine: c.name},
	})
	if err != nil {
		return nil, ledger.IgnoreRefusal(err)
	}
	return ledger.Read(c.Ledger, func(s *projections.State) *job {
		if run := s.Running[id]; run != nil && run.Token == started.Seq {
			return &job{Machine: c.Machine, RunningJob: *run}
		}
		return nil
	}), nil
}

// takeOver ends a run whose job the queue has given out again, which fences off its silent crew.
// After an outage every crew has been silent, so it first waits for a turn that may have finished meanwhile.
func (c *crew) takeOver(ctx context.Context, run projections.RunningJob, wait time.Duration) error {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	_ = c.Await(waiting, func(s *projections.State) bool { return s.Running[run.ID] == nil })
	if ctx.Err() != nil {
		return errStopping
	}
	return c.abandon(ctx, run, "its worker on "+run.Machine+" went silent")
}

// stopUnwanted stops each job as soon as its outcome no longer matters.
func (c *crew) stopUnwanted(ctx context.Context) {
	for ctx.Err() == nil {
		changed := c.Changed()
		posts := map[events.JobID]post{}
		c.mu.Lock()
		for id, p := range c.running {
			posts[id] = *p
		}
		c.mu.Unlock()
		for id, p := range posts {
			c.stopIfUnwanted(id, p)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (c *crew) stopIfUnwanted(id events.JobID, p post) {
	if p.token != 0 && !ledger.Read(c.Ledger, func(s *projections.State) bool { return s.StillWanted(id, p.token) }) {
		p.stop(errUnwanted)
	}
}
