package queue

import (
	"context"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go/jetstream"

	"landfall/events"
	"landfall/events/log/natsretry"
	"landfall/internal/crashpoint"
)

const (
	// heartbeatsPerAckWait allows three heartbeats in half of AckWait, after which a job counts as lost.
	heartbeatsPerAckWait = 8
	// releaseTimeout bounds how long giving a job back may delay a shutdown.
	releaseTimeout = time.Second
)

// An ackKind is the body of a JetStream acknowledgement.
type ackKind string

const (
	ackInProgress ackKind = "+WPI"
	ackRedeliver  ackKind = "-NAK"
)

// ErrLost says that the server may have given the job to another claimant.
var ErrLost = errors.New("the job's heartbeats went unconfirmed")

// A Claim is a job that takes up one slot of its lane, until Ack or Release.
type Claim struct {
	Job events.JobID

	queues  *Queues
	msg     jetstream.Msg
	ackWait time.Duration

	mu sync.Mutex
	// confirmed is when the last heartbeat that the server confirmed was sent.
	confirmed time.Time
	// lost is set once the job may be another claimant's. The server accepts an ack from anyone, so a lost claim must send none.
	// finished is set by the first Ack or Release.
	lost, finished bool
}

func (q *Queues) newClaim(msg jetstream.Msg, ackWait time.Duration) *Claim {
	return &Claim{Job: events.JobID(msg.Data()), queues: q, msg: msg, ackWait: ackWait, confirmed: time.Now()}
}

// Hold sends heartbeats, so that the server does not give the job to another claimant.
// The context that it returns ends with ctx, or with the cause ErrLost once they have gone unconfirmed for half of AckWait.
// The heartbeats continue until cancel is called, so work that is being stopped keeps its slot.
func (c *Claim) Hold(ctx context.Context) (held context.Context, cancel context.CancelFunc) {
	held, end := context.WithCancelCause(ctx)
	beating, stop := context.WithCancel(context.WithoutCancel(ctx))
	var beats sync.WaitGroup
	beats.Go(func() {
		if c.heartbeat(beating) != nil {
			end(ErrLost)
		}
	})
	return held, func() {
		stop()
		beats.Wait()
		end(nil)
	}
}

// heartbeat sends heartbeats until one is not confirmed in time, which gives ErrLost, or until the job no longer needs them.
func (c *Claim) heartbeat(ctx context.Context) error {
	ticker := time.NewTicker(c.ackWait / heartbeatsPerAckWait)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		sent := time.Now()
		left := c.ackWait/2 - c.sinceConfirmed()
		beat, cancel := context.WithTimeout(ctx, left)
		err := c.sendAck(beat, ackInProgress)
		cancel()

		c.mu.Lock()
		over := c.finished || ctx.Err() != nil
		if err == nil {
			c.confirmed = sent
		} else if !over {
			c.lost = true
		}
		c.mu.Unlock()
		if over {
			return nil
		} else if err != nil {
			return ErrLost
		}
	}
}

// OutageAllowance returns how much longer the job's previous claimant may be alive although its heartbeats were missed, because the server
// was unreachable. That is one AckWait from the later of failed and this process's last failed request to the queues.
func (c *Claim) OutageAllowance(failed time.Time) time.Duration {
	return c.ackWait - min(time.Since(failed), time.Since(c.queues.client.LastFailure()))
}

// sinceConfirmed is the time since the last confirmed heartbeat.
func (c *Claim) sinceConfirmed() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return elapsed(c.confirmed)
}

// elapsed returns the time since t by the monotonic or the wall clock, whichever is longer.
// The server uses the wall clock, which keeps running while this machine sleeps.
func elapsed(t time.Time) time.Duration { return max(time.Since(t), time.Since(t.Round(0))) }

// sendAck sends one of JetStream's acknowledgements for the job, and waits until the server has acted on it.
func (c *Claim) sendAck(ctx context.Context, kind ackKind) error {
	client := c.queues.client
	return client.Do(ctx, min(natsretry.RequestTimeout, c.ackWait/heartbeatsPerAckWait), func(ctx context.Context) error {
		_, err := client.Conn().RequestWithContext(ctx, c.msg.Reply(), []byte(kind))
		return err
	})
}

// finish ends the heartbeats. It returns how much longer the job is certain to be this claimant's,
// and whether finish had been called before.
func (c *Claim) finish() (left time.Duration, already bool) {
	// Only half of AckWait is certain, since the server started its timer before the job arrived here.
	left = c.ackWait/2 - c.sinceConfirmed()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lost {
		left = 0
	}
	already, c.finished = c.finished, true
	return left, already
}

// Ack removes the job and frees its slot. When it returns, the job can be enqueued
// again. If the job was lost it returns ErrLost, and the job will be redelivered.
// It tries a little longer than ctx lasts, so that a claimant that stops leaves no slot taken.
func (c *Claim) Ack(ctx context.Context) error {
	defer crashpoint.Around("ack", string(c.Job))()
	left, already := c.finish()
	if already {
		return nil
	}
	acking, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), left, ErrLost)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(releaseTimeout, cancel) })()
	repeat := false
	err := c.queues.client.Do(acking, natsretry.RequestTimeout, func(ctx context.Context) error {
		// The server does not answer for a job that it no longer has.
		if repeat && c.isRemoved(ctx) {
			return nil
		}
		repeat = true
		return c.msg.DoubleAck(ctx)
	})
	if err != nil && acking.Err() != nil {
		err = context.Cause(acking)
	}
	return errors.Wrapf(err, "acknowledge job %s", c.Job)
}

func (c *Claim) isRemoved(ctx context.Context) bool {
	_, err := c.queues.stream.GetLastMsgForSubject(ctx, c.msg.Subject())
	return errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound)
}

// Release gives the job back, for another claimant to take at once. After Ack it does nothing.
func (c *Claim) Release() {
	left, already := c.finish()
	if already {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), min(left, releaseTimeout))
	defer cancel()
	// If this fails, the job comes back after AckWait.
	_ = c.sendAck(ctx, ackRedeliver)
}
