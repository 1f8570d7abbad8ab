// Package queue hands jobs to the processes that serve each lane, and limits how many of a lane's jobs run at once.
// That limit is the lane's ceiling: a lane is a JetStream consumer whose MaxAckPending is the ceiling.
// Whoever has taken a job holds a Claim on it, and is called its claimant.
//
// A queue holds only the ids of jobs, and the log is the only record. A queue survives when another
// process takes over the embedded server. If it does lose a job, the daemon enqueues that job again.
package queue

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"landfall/events"
	"landfall/events/log/natsretry"
)

const (
	// DefaultAckWait is how long a claimant keeps its job without sending a heartbeat.
	DefaultAckWait = 30 * time.Second
	// pullsPerAckWait is how often an idle process renews its request, which bounds how old a job can be when it arrives.
	pullsPerAckWait = 4
	maxPullWait     = 30 * time.Second
	// maxJobID keeps a subject well within the server's limit on a line.
	maxJobID = 512
)

// Options say which queues to open.
type Options struct {
	Project string
	// Replicas applies when the queues are created. Zero means one.
	Replicas int
	// RetryFor is how long a request is repeated while the server does not answer. Zero means natsretry.DefaultRetryFor.
	RetryFor time.Duration
	// AckWait is what Ensure sets, for processes on every machine. Zero means DefaultAckWait.
	AckWait time.Duration
}

// Queues are one project's lanes. They are safe for concurrent use.
type Queues struct {
	client *natsretry.Client
	opts   Options
	stream jetstream.Stream

	mu sync.Mutex
	// ceilings are those of the last Ensure, and are used to recreate queues that have been deleted.
	ceilings  map[events.Lane]int
	consumers map[events.Lane]jetstream.Consumer
}

// Open opens a project's queues. No lane delivers before some process has called Ensure.
func Open(ctx context.Context, nc *nats.Conn, opts Options) (*Queues, error) {
	if err := natsretry.CheckProject(opts.Project); err != nil {
		return nil, err
	}
	if opts.AckWait <= 0 {
		opts.AckWait = DefaultAckWait
	}
	q := &Queues{opts: opts, ceilings: map[events.Lane]int{}, consumers: map[events.Lane]jetstream.Consumer{}}
	var err error
	if q.client, err = natsretry.New(nc, opts.RetryFor); err != nil {
		return nil, err
	}
	if q.stream, err = q.client.EnsureStream(ctx, q.streamConfig()); err != nil {
		return nil, err
	}
	return q, nil
}

func (q *Queues) streamConfig() jetstream.StreamConfig {
	config := jetstream.StreamConfig{
		Name:        "landfall-jobs-" + q.opts.Project,
		Description: "Landfall's work queues",
		Subjects:    []string{q.prefix("*") + "*"},
		Retention:   jetstream.WorkQueuePolicy,
		Replicas:    q.opts.Replicas,
		// One subject for each job, with room for one message, makes enqueueing idempotent.
		MaxMsgsPerSubject:    1,
		Discard:              jetstream.DiscardNew,
		DiscardNewPerSubject: true,
		// An ack names only a sequence, so a late ack for a deleted stream must match no message of the new one.
		FirstSeq: uint64(time.Now().UnixMicro()),
	}
	if q.opts.Replicas <= 1 {
		// The queues are on disk, so that running jobs keep their slots when another process takes over the embedded server. They need no sync.
		config.PersistMode = jetstream.AsyncPersistMode
	}
	return config
}

func (q *Queues) prefix(lane events.Lane) string {
	return "landfall." + q.opts.Project + ".jobs." + string(lane) + "."
}

// Ensure creates the lanes, or changes their ceilings. A lower ceiling stops no running job.
func (q *Queues) Ensure(ctx context.Context, ceilings map[events.Lane]int) error {
	for lane, ceiling := range ceilings {
		if err := checkLane(lane); err != nil {
			return err
		}
		// The server would read 0 as 1,000, and -1 as no limit.
		if ceiling < 1 {
			return errors.Newf("the ceiling of the %s lane is %d, but must be at least 1", lane, ceiling)
		}
	}
	return q.ensure(ctx, ceilings)
}

// AckWait returns how long a claimant keeps a job without a heartbeat, in the lanes that this process sets up.
func (q *Queues) AckWait() time.Duration { return q.opts.AckWait }

func (q *Queues) ensure(ctx context.Context, ceilings map[events.Lane]int) error {
	q.mu.Lock()
	maps.Copy(q.ceilings, ceilings)
	q.mu.Unlock()
	return errors.Wrap(q.client.Do(ctx, 4*natsretry.RequestTimeout, q.setUp), "set up the lanes")
}

// setUp creates the stream, and the lanes whose ceilings this process knows.
func (q *Queues) setUp(ctx context.Context) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	clear(q.consumers)
	if _, err := q.client.EnsureStream(ctx, q.streamConfig()); err != nil {
		return err
	}
	for lane, ceiling := range q.ceilings {
		consumer, err := q.stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
			Durable:       string(lane),
			FilterSubject: q.prefix(lane) + "*",
			AckPolicy:     jetstream.AckExplicitPolicy,
			AckWait:       q.opts.AckWait,
			MaxAckPending: ceiling,
		})
		if err != nil {
			return err
		}
		q.consumers[lane] = consumer
	}
	return nil
}

// do is client.Do, but sets the queues up again if they turn out to have been deleted.
func (q *Queues) do(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	return q.client.Do(ctx, limit, func(ctx context.Context) error {
		err := try(ctx)
		if err == nil || !errors.IsAny(err, nats.ErrNoResponders, jetstream.ErrNoStreamResponse,
			jetstream.ErrStreamNotFound, jetstream.ErrConsumerNotFound, jetstream.ErrConsumerDeleted) {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, natsretry.RequestTimeout)
		defer cancel()
		if err := q.setUp(ctx); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		return errors.Wrapf(natsretry.ErrRetry, "%v", err)
	})
}

// Reset drops every job, queued or in flight. Call it only when every claimant
// that held one is known to be dead, or a lane could pass its ceiling.
func (q *Queues) Reset(ctx context.Context) error {
	err := q.do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error { return q.stream.Purge(ctx) })
	return errors.Wrap(err, "empty the lanes")
}

// DeleteConsumers removes the lanes until the next Ensure, as far as it can. Call it only when no claimant is left.
// The server takes 10 ms to stop for each lane that it has, which every command would pay while no daemon runs.
func (q *Queues) DeleteConsumers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, natsretry.RequestTimeout)
	defer cancel()
	var all sync.WaitGroup
	for _, lane := range events.Lanes() {
		all.Go(func() { _ = q.stream.DeleteConsumer(ctx, string(lane)) })
	}
	all.Wait()
}

// Enqueue puts a job in a lane. It reports false if the job is already queued or in flight there.
func (q *Queues) Enqueue(ctx context.Context, lane events.Lane, job events.JobID) (fresh bool, err error) {
	if err := checkLane(lane); err != nil {
		return false, err
	}
	if job == "" || len(job) > maxJobID {
		return false, errors.Newf("a job's id has %d bytes, but must have 1 to %d", len(job), maxJobID)
	}
	return q.enqueue(ctx, lane, job)
}

func (q *Queues) enqueue(ctx context.Context, lane events.Lane, job events.JobID) (fresh bool, err error) {
	subject := q.prefix(lane) + strings.ReplaceAll(url.QueryEscape(string(job)), ".", "%2E")
	err = q.do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error {
		_, err := q.client.Publish(ctx, subject, []byte(job), jetstream.WithRetryAttempts(0))
		fresh = err == nil
		if fresh || isSubjectFull(err) {
			return nil
		}
		return err
	})
	return fresh, errors.Wrapf(err, "enqueue job %s", job)
}

// isSubjectFull reports whether a publish failed because the subject already has a message. Other failures have the same error code.
func isSubjectFull(err error) bool {
	return natsretry.HasCode(err, natsretry.CodeStoreFailed) && strings.Contains(err.Error(), "per subject")
}

// Next waits for a job and a free slot in the lane. It takes one job and no more.
func (q *Queues) Next(ctx context.Context, lane events.Lane) (*Claim, error) {
	if err := checkLane(lane); err != nil {
		return nil, err
	}
	for {
		if claim, err := q.requestJob(ctx, lane); claim != nil || err != nil && !errors.Is(err, natsretry.ErrUnreachable) {
			return claim, err
		}
	}
}

// requestJob makes one request for a job. It returns nil if none came.
func (q *Queues) requestJob(ctx context.Context, lane events.Lane) (claim *Claim, err error) {
	err = q.do(ctx, maxPullWait+natsretry.RequestTimeout, func(ctx context.Context) (err error) {
		claim, err = q.pull(ctx, lane)
		return err
	})
	return claim, errors.Wrapf(err, "wait for a job in the %s lane", lane)
}

func (q *Queues) pull(ctx context.Context, lane events.Lane) (*Claim, error) {
	consumer, err := q.consumer(ctx, lane)
	if err != nil {
		return nil, err
	}
	ackWait, asked := consumer.CachedInfo().Config.AckWait, time.Now()
	wait := min(ackWait/pullsPerAckWait, maxPullWait)
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	msg, err := consumer.Next(jetstream.FetchContext(waiting))
	switch {
	case err == nil && elapsed(asked) > wait+ackWait/heartbeatsPerAckWait:
		// This process was suspended while the job waited in its socket, so the server may have given the job to another claimant.
		return nil, nil
	case err == nil:
		return q.newClaim(msg, ackWait), nil
	case errors.IsAny(err, nats.ErrTimeout, context.DeadlineExceeded, jetstream.ErrInvalidOption):
		// The library returns ErrInvalidOption for a deadline that has just passed.
		q.forgetConsumer(lane)
		return nil, ctx.Err()
	}
	return nil, err
}

// forgetConsumer makes the next pull read a lane's settings again, since a new daemon may have changed them. It keeps a lane that this process set up.
func (q *Queues) forgetConsumer(lane events.Lane) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, ours := q.ceilings[lane]; !ours {
		delete(q.consumers, lane)
	}
}

func (q *Queues) consumer(ctx context.Context, lane events.Lane) (jetstream.Consumer, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.consumers[lane] == nil {
		ctx, cancel := context.WithTimeout(ctx, natsretry.RequestTimeout)
		defer cancel()
		consumer, err := q.stream.Consumer(ctx, string(lane))
		if err != nil {
			return nil, err
		}
		q.consumers[lane] = consumer
	}
	return q.consumers[lane], nil
}

func checkLane(lane events.Lane) error {
	if !slices.Contains(events.Lanes(), lane) {
		return errors.Newf("there is no lane %q", lane)
	}
	return nil
}
