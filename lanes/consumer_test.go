package lanes

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/lanes/fleet"
	"landfall/lanes/jobs"
	"landfall/lanes/lanestest"
	"landfall/lanes/ledger"
	"landfall/lanes/queue"
	"landfall/projections"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

// A scriptedRunner starts and abandons jobs for real, and calls run in place of a job's work.
type scriptedRunner struct {
	*jobs.Runner
	run func(context.Context, projections.RunningJob) error
}

func (r scriptedRunner) Run(ctx context.Context, running projections.RunningJob) error {
	return r.run(ctx, running)
}

// A consumerTest is a fleet whose one story has been dispatched, with its turn in the queue.
type consumerTest struct {
	t      *testing.T
	fleet  *fleet.Fleet
	queues *queue.Queues
	exec   executor
	turn   projections.Job
}

func newConsumerTest(t *testing.T) *consumerTest {
	ctx := t.Context()
	f, _ := lanestest.NewFleet(t, lanestest.Files{"stories/S-1.md": lanestest.Story("First")}, "sandbox.mode = 'off'")
	c := &consumerTest{t: t, fleet: f, queues: lanestest.Must(f.OpenQueues(ctx))}
	c.exec = lanestest.Must(newExecutor(ctx, f, f.Ledger.Policy(), fleet.DriveWorkspace))
	t.Cleanup(c.exec.machine.Close)
	decide := func(s *projections.State) projections.Actions { return projections.Decide(s, time.Now()) }
	checkBase := lanestest.Must(c.exec.jobs.Start(ctx, ledger.Read(f.Ledger, decide).Jobs[0]))
	require.NoError(t, c.exec.jobs.Run(ctx, *checkBase))
	for _, e := range ledger.Read(f.Ledger, decide).Events {
		require.NoError(t, f.Ledger.Append(ctx, e))
	}
	due := ledger.Read(f.Ledger, decide).Jobs
	c.turn = due[slices.IndexFunc(due, isTurn)]
	require.NoError(t, c.queues.Ensure(ctx, map[events.Lane]int{events.Turns: 7}))
	lanestest.Must(c.queues.Enqueue(ctx, events.Turns, c.turn.ID))
	return c
}

// serve runs a consumer until it fails, drops a job, or run calls done.
func (c *consumerTest) serve(run func(ctx context.Context, running projections.RunningJob, done func()) error) error {
	intake, done := context.WithCancel(c.t.Context())
	defer done()
	runner := scriptedRunner{c.exec.jobs, func(ctx context.Context, running projections.RunningJob) error { return run(ctx, running, done) }}
	consumer := newConsumer(c.fleet, runner, c.queues, c.exec.machine.Policy)
	consumer.dropped = func(events.JobID) { done() }
	return consumer.serve(c.t.Context(), intake, []events.Lane{events.Turns})
}

func (c *consumerTest) mustNotRun(context.Context, projections.RunningJob, func()) error {
	return errors.New("the job was run")
}

func (c *consumerTest) isQueued() bool {
	return !lanestest.Must(c.queues.Enqueue(c.t.Context(), events.Turns, c.turn.ID))
}

func (c *consumerTest) isOpen() bool {
	return ledger.Read(c.fleet.Ledger, func(s *projections.State) bool { return s.Running[c.turn.ID] != nil })
}

func TestAJobIsAcknowledgedOnlyAfterItHasRun(t *testing.T) {
	t.Parallel()
	c := newConsumerTest(t)
	require.NoError(t, c.serve(func(ctx context.Context, running projections.RunningJob, done func()) error {
		defer done()
		assert.Equal(t, c.turn, running.Job)
		assert.True(t, c.isOpen())
		assert.True(t, c.isQueued())
		return c.exec.jobs.Abandon(ctx, running, "it is done")
	}))
	assert.False(t, c.isQueued())

	// isQueued has enqueued it again. The log knows that it has ended.
	require.NoError(t, c.serve(c.mustNotRun))
	assert.False(t, c.isQueued())
}

// If the job were abandoned, its agent's finished turn would be run and paid for again.
func TestAJobThatCannotRecordItsOutcomeStaysOpenForRecovery(t *testing.T) {
	t.Parallel()
	c := newConsumerTest(t)
	failure := errors.New("the repository has moved")
	runner := scriptedRunner{c.exec.jobs, func(context.Context, projections.RunningJob) error { return failure }}
	closed := false
	closeIntake := func() {
		closed = true
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		claim, _ := c.queues.Next(ctx, events.Turns)
		assert.Nil(t, claim, "the job was released while intake was open")
	}
	err := newConsumer(c.fleet, runner, c.queues, c.exec.machine.Policy).consume(t.Context(), t.Context(), closeIntake, events.Turns, new(sync.Mutex))
	assert.ErrorIs(t, err, failure)
	assert.True(t, closed)
	assert.True(t, c.isOpen())
	assert.True(t, c.isQueued())
}

func TestAJobIsStoppedWhenItsStoryIsCancelled(t *testing.T) {
	t.Parallel()
	c := newConsumerTest(t)
	require.NoError(t, c.serve(func(ctx context.Context, _ projections.RunningJob, done func()) error {
		defer done()
		_, err := c.fleet.AppendAsUser(t.Context(), events.About("S-1", events.Cancelled{}))
		if err == nil {
			<-ctx.Done()
			assert.ErrorIs(t, context.Cause(ctx), jobs.ErrUnwanted)
		}
		return err
	}))
}

func TestAnOpenJobThatIsDeliveredAgainIsAbandonedAndFencedOff(t *testing.T) {
	t.Parallel()
	c := newConsumerTest(t)
	running := lanestest.Must(c.exec.jobs.Start(t.Context(), c.turn))
	before := c.fleet.Ledger.Head()
	require.NoError(t, c.serve(c.mustNotRun))

	appended := lanestest.EventsAfter(t, c.fleet, before)
	require.Len(t, appended, 1)
	assert.Equal(t, events.Interrupted{Reason: "its worker on " + running.Machine + " went silent"}, appended[0].Data)
	late := events.Event{Story: running.Story, Job: running.ID, Run: running.Token, Data: events.Spawned{PID: 1}}
	assert.True(t, errors.Is(c.fleet.Ledger.Append(t.Context(), late), projections.ErrRefused))
}
