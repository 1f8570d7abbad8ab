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
	// beatsPerAckWait leaves room for three heartbeats before a job counts as lost.
	beatsPerAckWait = 8
	// releaseTime bounds how long giving a job back holds up a shutdown.
	releaseTime = time.Second
)

// ErrLost says that the server may have given the job to another worker.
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
	// The server honours an ack from anyone, so a job that is lost must send none.
	lost, settled bool
}

func (q *Queues) deliver(msg jetstream.Msg, ackWait time.Duration) *Claim {
	return &Claim{Job: events.JobID(msg.Data()), queues: q, msg: msg, ackWait: ackWait, confirmed: time.Now()}
}

// Hold keeps the job with heartbeats. The context that it returns ends with ctx, or
// with the cause ErrLost once they have gone unconfirmed for half of AckWait.
// They go on until cancel is called, so work that is being stopped keeps its slot.
func (d *Claim) Hold(ctx context.Context) (held context.Context, cancel context.CancelFunc) {
	held, end := context.WithCancelCause(ctx)
	beating, stop := context.WithCancel(context.WithoutCancel(ctx))
	var beats sync.WaitGroup
	beats.Go(func() {
		if d.heartbeat(beating) != nil {
			end(ErrLost)
		}
	})
	return held, func() {
		stop()
		beats.Wait()
		end(nil)
	}
}

// heartbeat returns ErrLost, or nil when the job no longer needs to be held.
func (d *Claim) heartbeat(ctx context.Context) error {
	ticker := time.NewTicker(d.ackWait / beatsPerAckWait)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		sent := time.Now()
		left := d.ackWait/2 - d.silence()
		beat, cancel := context.WithTimeout(ctx, left)
		err := d.signal(beat, "+WPI")
		cancel()

		d.mu.Lock()
		over := d.settled || ctx.Err() != nil
		if err == nil {
			d.confirmed = sent
		} else if !over {
			d.lost = true
		}
		d.mu.Unlock()
		if over {
			return nil
		} else if err != nil {
			return ErrLost
		}
	}
}

// OutageAllowance returns for how much longer the job's last holder may be silent only because the server was away:
// one AckWait from the last failure that this process met, on the queues or at the time given.
func (d *Claim) OutageAllowance(failed time.Time) time.Duration {
	return d.ackWait - min(time.Since(failed), time.Since(d.queues.link.LastFailure()))
}

// silence is the time since the last confirmed heartbeat.
func (d *Claim) silence() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return since(d.confirmed)
}

// since also goes by the wall clock, as the server does. Unlike the monotonic one, it runs while the machine sleeps.
func since(t time.Time) time.Duration { return max(time.Since(t), time.Since(t.Round(0))) }

// signal sends a word about the job, and waits until the server has acted on it.
func (d *Claim) signal(ctx context.Context, word string) error {
	l := d.queues.link
	return l.Do(ctx, min(natsretry.RequestTimeout, d.ackWait/beatsPerAckWait), func(ctx context.Context) error {
		_, err := l.Conn().RequestWithContext(ctx, d.msg.Reply(), []byte(word))
		return err
	})
}

// settle ends the heartbeats. It reports how much longer the job is surely ours,
// and whether it had been settled before.
func (d *Claim) settle() (left time.Duration, again bool) {
	// Only half, as for heartbeats: the server began to count before the job got here.
	left = d.ackWait/2 - d.silence()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lost {
		left = 0
	}
	again, d.settled = d.settled, true
	return left, again
}

// Ack removes the job and frees its slot. When it returns, the job can be enqueued
// again. If the job was lost it returns ErrLost, and the job will be delivered anew.
// It tries a little longer than ctx lasts, so that a worker that stops leaves no slot taken.
func (d *Claim) Ack(ctx context.Context) error {
	defer crashpoint.Around("ack", string(d.Job))()
	left, again := d.settle()
	if again {
		return nil
	}
	acking, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), left, ErrLost)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(releaseTime, cancel) })()
	repeat := false
	err := d.queues.link.Do(acking, natsretry.RequestTimeout, func(ctx context.Context) error {
		// The server does not answer for a job that it no longer has.
		if repeat && d.gone(ctx) {
			return nil
		}
		repeat = true
		return d.msg.DoubleAck(ctx)
	})
	if err != nil && acking.Err() != nil {
		err = context.Cause(acking)
	}
	return errors.Wrapf(err, "acknowledge job %s", d.Job)
}

func (d *Claim) gone(ctx context.Context) bool {
	_, err := d.queues.stream.GetLastMsgForSubject(ctx, d.msg.Subject())
	return errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound)
}

// Release gives the job back, for another worker to take at once. After Ack it does nothing.
func (d *Claim) Release() {
	left, again := d.settle()
	if again {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), min(left, releaseTime))
	defer cancel()
	// If this fails, the job comes back after AckWait.
	_ = d.signal(ctx, "-NAK")
}
