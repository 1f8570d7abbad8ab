package lanes

import (
	"cmp"
	"context"
	"math"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/lanes/queue"
	"landfall/projections"
)

// A job is one run of a job on this machine.
type job struct {
	*Machine
	projections.Run
	// assigned is the input of a story's job, as it was when its commits were fetched.
	assigned projections.Assignment
	// train is the train that the job's gate runs belong to.
	train events.TrainID
	// turn is the agent's turn that the job has paid for, so that no outcome can leave it out.
	turn *events.Turn
	// inherited is set for a dead process's run whose agent left a will, which then stands in for the agent.
	inherited bool
	// afterwards run once the outcome is in the log.
	afterwards []func()
}

// A jobFunc does one kind of job, and returns its outcome as the last of its
// events. An error means that the machinery failed, not the work.
type jobFunc func(*job, context.Context) ([]events.Event, error)

func jobFuncOf(kind events.JobKind) jobFunc {
	return map[events.JobKind]jobFunc{
		events.JobTurn:      (*job).work,
		events.JobVerify:    (*job).verify,
		events.JobJudge:     (*job).judge,
		events.JobCheckBase: (*job).checkBase,
		events.JobIntegrate: (*job).integrate,
		events.JobApply:     (*job).apply,
		events.JobSettle:    (*job).settle,
		events.JobFollow:    (*job).follow,
		events.JobPlan:      (*job).plan,
		events.JobVote:      (*job).vote,
		events.JobRetro:     (*job).retro,
		events.JobPromote:   (*job).promote,
	}[kind]
}

// do runs the job, once this clone has the commits that it starts from. The
// serial lanes fetch for themselves, since they must first look at the base.
func (j *job) do(ctx context.Context) ([]events.Event, error) {
	var tip events.SHA
	j.View(func(s *projections.State) {
		j.assigned, _ = s.Assignment(j.Run)
		tip = s.Base.Commit
	})
	if a := j.assigned; j.Lane == events.Turns || j.Lane == events.Reviews || j.Kind == events.JobCheckBase {
		if err := j.home(&j.policy).obtain(ctx, tip, a.Base.Commit, a.Saved.Base, a.Saved.Head, a.Candidate.Commit); err != nil {
			return nil, err
		}
	}
	return jobFuncOf(j.Kind)(j, ctx)
}

// outcome is the events of a job that has one thing to say.
func outcome(data events.Data) ([]events.Event, error) { return []events.Event{events.New(data)}, nil }

// later is the outcome of a job that finds that it has to wait.
func later(reason string) ([]events.Event, error) { return outcome(events.Interrupted{Reason: reason}) }

// record appends an event under the job's fencing token. It is not cut short by
// the end of ctx: whether an event is in the log must never be left open.
func (j *job) record(ctx context.Context, e events.Event) error {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	e.Job, e.Run = j.ID, j.Token
	if e.Story == "" {
		e.Story, e.Wave = j.Story, j.Wave
	}
	return j.Append(ctx, e)
}

// conclude records what a job returned. An error becomes the outcome that says so.
func (j *job) conclude(ctx context.Context, results []events.Event, failure error) error {
	var fault *events.Fault
	switch {
	case failure == nil:
	case ctx.Err() != nil:
		results = []events.Event{events.New(events.Interrupted{Reason: context.Cause(ctx).Error(), Turn: j.turn})}
	case errors.IsAny(failure, errUnwanted, errOverBudget):
		results = []events.Event{events.New(events.Interrupted{Reason: failure.Error(), Turn: j.turn})}
	case errors.As(failure, &fault):
		results = []events.Event{events.New(events.Failure{Fault: *fault, Turn: j.turn})}
	default:
		results = []events.Event{events.New(events.Failure{Fault: j.hostFault(failure), Turn: j.turn})}
	}
	for _, e := range results {
		err := j.record(ctx, e)
		if errors.Is(err, projections.ErrRefused) {
			if failure != nil || !j.holdsToken() {
				break // The job has passed to another worker.
			}
			return j.conclude(ctx, nil, err)
		}
		if err != nil {
			return err
		}
	}
	for _, then := range j.afterwards {
		then()
	}
	return nil
}

func (j *job) holdsToken() bool {
	return Read(j.Ledger, func(s *projections.State) bool { return s.Runs[j.ID] != nil && s.Runs[j.ID].Token == j.Token })
}

func (m *Machine) hostFault(err error) events.Fault {
	fault := events.Fault{Kind: events.FaultHost, Message: m.masker.String(explain(err))}
	if errors.Is(err, syscall.ENOSPC) {
		fault.Kind = events.FaultDiskFull
	}
	return fault
}

// explain returns an error's message with its hints.
func explain(err error) string {
	return strings.Join(append([]string{err.Error()}, errors.GetAllHints(err)...), "; ")
}

// A crew is this machine's workers. One loop serves all four lanes.
type crew struct {
	*Machine
	queues *queue.Queues
	// dropped is told of a job that was taken off its queue without being run.
	dropped func(events.JobID)
	// most, if not zero, bounds the jobs of each lane on this machine.
	most int
	// policySeq is the ledger's last change of policy when the machine was made. After another, no job starts here.
	policySeq events.Seq

	mu      sync.Mutex
	running map[events.JobID]*post
}

func newCrew(m *Machine, queues *queue.Queues, dropped func(events.JobID)) *crew {
	c := &crew{Machine: m, queues: queues, dropped: dropped, running: map[events.JobID]*post{}}
	m.View(func(*projections.State) { c.policySeq = m.configured })
	return c
}

// A post is a job that a worker of this crew is at.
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
	go c.stopUnwanted(ctx)
	for _, lane := range lanes {
		// There are as many workers as could be needed. It is the queue that keeps the ceiling.
		// They ask one at a time, so that the queue deals its jobs to the machines in turn.
		var asking sync.Mutex
		for range min(c.policy.Ceiling(lane), cmp.Or(c.most, math.MaxInt)) {
			group.Go(func() error {
				for {
					asking.Lock()
					delivery, err := c.queues.Next(intake, lane)
					asking.Unlock()
					if err == nil {
						err = c.take(ctx, delivery)
					}
					if intake.Err() != nil && errors.Is(err, context.Canceled) {
						return nil
					}
					if err != nil || intake.Err() != nil {
						return err
					}
				}
			})
		}
	}
	return group.Wait()
}

// take does one delivered job: started, heartbeats, the outcome, and only then the ack.
func (c *crew) take(ctx context.Context, delivery *queue.Delivery) error {
	defer delivery.Release()
	held, endHold := delivery.Hold(ctx)
	defer endHold()
	jobCtx, stop := context.WithCancelCause(held)
	defer stop(nil)
	mine := c.occupy(delivery.Job, stop)
	defer c.vacate(delivery.Job, mine)

	j, err := c.start(held, delivery.Job)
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
func (c *crew) start(ctx context.Context, id events.JobID) (*job, error) {
	var next projections.Job
	var startable, outdated bool
	var abandoned *projections.Run
	look := func(s *projections.State) {
		next, startable = s.Startable(id, time.Now())
		abandoned, outdated = s.Runs[id], c.configured != c.policySeq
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
		// The queue gives a job out again only when its worker has gone silent. Ending the run fences that worker off.
		return nil, c.abandon(ctx, *abandoned, "its worker on "+abandoned.Machine+" went silent")
	}
	if !startable {
		return nil, nil
	}
	started, err := c.append(context.WithoutCancel(ctx), events.Event{
		Story: next.Story, Wave: next.Wave, Job: id, Data: events.Started{Kind: next.Kind, Lane: next.Lane, Machine: c.name},
	})
	if err != nil {
		return nil, ignoreRefusal(err)
	}
	return Read(c.Ledger, func(s *projections.State) *job {
		if run := s.Runs[id]; run != nil && run.Token == started.Seq {
			return &job{Machine: c.Machine, Run: *run}
		}
		return nil
	}), nil
}

// abandon ends a run whose worker is gone.
func (m *Machine) abandon(ctx context.Context, run projections.Run, reason string) error {
	j := &job{Machine: m, Run: run}
	return ignoreRefusal(j.record(ctx, events.New(events.Interrupted{Reason: reason})))
}

// ignoreRefusal is for an event that the log refuses only if it is no longer needed.
func ignoreRefusal(err error) error {
	if errors.Is(err, projections.ErrRefused) {
		return nil
	}
	return err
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
	if p.token != 0 && !Read(c.Ledger, func(s *projections.State) bool { return s.Wanted(id, p.token) }) {
		p.stop(errUnwanted)
	}
}

// assignment returns the input of a story's job.
func (j *job) assignment() (projections.Assignment, error) {
	if j.assigned.Story == "" || !Read(j.Ledger, func(s *projections.State) bool { return s.Wanted(j.ID, j.Token) }) {
		return projections.Assignment{}, errUnwanted
	}
	return j.assigned, nil
}
