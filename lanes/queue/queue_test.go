package queue_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/broker"
	"landfall/lanes/queue"
)

const lane = events.Turns

func open(t testing.TB, dir string, ceiling int, ackWait time.Duration) (*broker.Conn, *queue.Queues) {
	t.Helper()
	conn, err := broker.Connect(t.Context(), broker.Options{Dir: dir})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	q, err := queue.Open(t.Context(), conn.NATS(), queue.Options{Project: "p", AckWait: ackWait})
	require.NoError(t, err)
	if ceiling > 0 {
		require.NoError(t, q.Ensure(t.Context(), map[events.Lane]int{lane: ceiling, events.Applies: 1}))
	}
	return conn, q
}

func enqueue(t testing.TB, q *queue.Queues, job events.JobID) bool {
	t.Helper()
	fresh, err := q.Enqueue(t.Context(), lane, job)
	require.NoError(t, err)
	return fresh
}

func next(t testing.TB, q *queue.Queues, want events.JobID) *queue.Claim {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	claim, err := q.Next(ctx, lane)
	require.NoError(t, err)
	require.Equal(t, want, claim.Job)
	return claim
}

func requireNothing(t *testing.T, q *queue.Queues, wait time.Duration) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), wait)
	defer cancel()
	_, err := q.Next(ctx, lane)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestEnqueueIsIdempotentUntilAck(t *testing.T) {
	_, q := open(t, t.TempDir(), 2, 0)
	for _, job := range []events.JobID{"turn-1", "back-100.2 *.>\r\n"} {
		assert.True(t, enqueue(t, q, job))
		assert.False(t, enqueue(t, q, job))
		claim := next(t, q, job)
		assert.False(t, enqueue(t, q, job))
		claim.Release()
		claim = next(t, q, job)
		require.NoError(t, claim.Ack(t.Context()))
		claim.Release()
		assert.True(t, enqueue(t, q, job))
		require.NoError(t, next(t, q, job).Ack(t.Context()))
	}
}

func TestAClaimantThatIsStoppingStillFreesItsSlot(t *testing.T) {
	_, q := open(t, t.TempDir(), 1, time.Hour)
	enqueue(t, q, "first")
	enqueue(t, q, "second")
	stopped, stop := context.WithCancel(t.Context())
	stop()
	_ = next(t, q, "first").Ack(stopped) // It may stop waiting for the reply, but must send the ack.
	next(t, q, "second")
}

func TestBadInputIsRefused(t *testing.T) {
	_, q := open(t, t.TempDir(), 0, 0)
	require.ErrorContains(t, q.Ensure(t.Context(), map[events.Lane]int{lane: 0}), "at least 1")
	require.ErrorContains(t, q.Ensure(t.Context(), map[events.Lane]int{"*": 1}), "no lane")
	_, err := q.Enqueue(t.Context(), lane, "")
	require.ErrorContains(t, err, "has 0 bytes")
}

func TestCeilingHoldsAcrossConnections(t *testing.T) {
	const ceiling, jobs = 3, 60
	dir := t.TempDir()
	_, owner := open(t, dir, ceiling, 0)
	_, client := open(t, dir, 0, 0)
	ctx, stop := context.WithCancel(t.Context())
	var claimants sync.WaitGroup
	var running atomic.Int32
	claims := make(chan *queue.Claim, jobs)
	for i := range 10 {
		q := []*queue.Queues{owner, client}[i%2]
		claimants.Go(func() {
			for claim, err := q.Next(ctx, lane); err == nil; claim, err = q.Next(ctx, lane) {
				assert.LessOrEqual(t, running.Add(1), int32(ceiling))
				claims <- claim
			}
		})
	}
	for i := range jobs {
		enqueue(t, client, events.JobID(fmt.Sprint(i)))
	}
	done := map[events.JobID]bool{}
	for range jobs / ceiling {
		for _, claim := range []*queue.Claim{<-claims, <-claims, <-claims} {
			running.Add(-1)
			require.NoError(t, claim.Ack(ctx))
			done[claim.Job] = true
		}
	}
	stop()
	claimants.Wait()
	assert.Len(t, done, jobs)
}

func TestRunningJobsKeepTheirSlotsWhenTheServerMovesToAnotherProcess(t *testing.T) {
	dir := t.TempDir()
	command, _ := open(t, dir, 0, 0)
	_, q := open(t, dir, 1, 0)
	enqueue(t, q, "a")
	enqueue(t, q, "b")
	a := next(t, q, "a")
	command.Close()
	assert.False(t, enqueue(t, q, "a"))
	requireNothing(t, q, 100*time.Millisecond)
	require.NoError(t, a.Ack(t.Context()))
	next(t, q, "b")
}

func TestAWaitingClaimantSurvivesTheServerMovingToAnotherProcess(t *testing.T) {
	dir := t.TempDir()
	command, _ := open(t, dir, 0, 0)
	conn, q := open(t, dir, 1, 0)
	js, err := jetstream.New(conn.NATS())
	require.NoError(t, err)
	go func() {
		assert.Eventually(t, func() bool {
			consumer, err := js.Consumer(t.Context(), "landfall-jobs-p", string(lane))
			return err == nil && consumer.CachedInfo().NumWaiting == 1
		}, 10*time.Second, time.Millisecond)
		command.Close()
		_, err := q.Enqueue(t.Context(), lane, "a")
		assert.NoError(t, err)
	}()
	require.NoError(t, next(t, q, "a").Ack(t.Context()))
}

func TestHeartbeatsKeepAJobForLongerThanAckWait(t *testing.T) {
	t.Parallel()
	keptFor := func(ackWait time.Duration) bool {
		_, q := open(t, t.TempDir(), 2, ackWait)
		enqueue(t, q, "a")
		held, cancel := next(t, q, "a").Hold(t.Context())
		defer cancel()
		waiting, stop := context.WithTimeout(t.Context(), ackWait*3/2)
		defer stop()
		redelivered, _ := q.Next(waiting, lane)
		return held.Err() == nil && redelivered == nil
	}
	// If this process stalls for three eighths of AckWait, it is right to lose the job. So a busy machine gets a longer one.
	assert.True(t, slices.ContainsFunc([]time.Duration{time.Second, 4 * time.Second, 16 * time.Second}, keptFor))
}

func TestAJobIsLostWhenItsHeartbeatsStop(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, q := open(t, dir, 2, time.Second)
	claimantConn, claimant := open(t, dir, 0, 0)
	enqueue(t, q, "a")
	claim := next(t, claimant, "a")
	held, cancel := claim.Hold(t.Context())
	defer cancel()

	claimantConn.Close()
	next(t, q, "a")
	<-held.Done()
	require.ErrorIs(t, context.Cause(held), queue.ErrLost)
	require.ErrorIs(t, claim.Ack(t.Context()), queue.ErrLost)
}

func TestALateAckDoesNotRemoveARedeliveredJob(t *testing.T) {
	t.Parallel()
	_, q := open(t, t.TempDir(), 1, time.Second)
	enqueue(t, q, "a")
	late := next(t, q, "a")
	next(t, q, "a")
	require.ErrorIs(t, late.Ack(t.Context()), queue.ErrLost)
	assert.False(t, enqueue(t, q, "a"))
}

func TestResetFreesTheSlotsOfDeadClaimants(t *testing.T) {
	dir := t.TempDir()
	conn, q := open(t, dir, 1, 0)
	enqueue(t, q, "a")
	enqueue(t, q, "b")
	next(t, q, "a")
	conn.Close()

	_, q = open(t, dir, 1, 0)
	require.NoError(t, q.Reset(t.Context()))
	assert.True(t, enqueue(t, q, "c"))
	assert.True(t, enqueue(t, q, "a"))
	next(t, q, "c")
	requireNothing(t, q, 50*time.Millisecond)
	require.NoError(t, q.Ensure(t.Context(), map[events.Lane]int{lane: 2}))
	next(t, q, "a")
}

func TestDeletedQueuesAreRecreated(t *testing.T) {
	conn, q := open(t, t.TempDir(), 1, 0)
	enqueue(t, q, "old")
	old := next(t, q, "old")
	js, err := jetstream.New(conn.NATS())
	require.NoError(t, err)
	require.NoError(t, js.DeleteStream(t.Context(), "landfall-jobs-p"))

	assert.True(t, enqueue(t, q, "new"))
	next(t, q, "new")
	require.NoError(t, old.Ack(t.Context()))
	assert.False(t, enqueue(t, q, "new"))
}

func BenchmarkEnqueueNextAck(b *testing.B) {
	_, q := open(b, b.TempDir(), 1, 0)
	for b.Loop() {
		enqueue(b, q, "a")
		require.NoError(b, next(b, q, "a").Ack(b.Context()))
	}
}

func TestTheLeaseHasOneHolderAndPassesOn(t *testing.T) {
	t.Parallel()
	conn, err := broker.Connect(t.Context(), broker.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	const ackWait = 2 * time.Second
	lease := func() *queue.Claim {
		q, err := queue.Open(t.Context(), conn.NATS(), queue.Options{Project: "p", AckWait: ackWait})
		require.NoError(t, err)
		require.NoError(t, q.EnsureLease(t.Context()))
		held, err := q.AcquireLease(t.Context())
		require.NoError(t, err)
		return held
	}
	lease().Release()
	asked := time.Now()
	lease() // This holder sends no heartbeats.
	lease()
	assert.GreaterOrEqual(t, time.Since(asked), ackWait)
}
