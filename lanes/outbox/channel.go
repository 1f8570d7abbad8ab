package outbox

import (
	"context"
	"encoding/json"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/crashpoint"
	"landfall/internal/notify"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/explain"
)

// maxDrainBackoff is the longest back-off that a drive waits for when it is ending.
const maxDrainBackoff = 2 * time.Second

// A channelLoop sends events to one channel. Its errors never stop the drive.
type channelLoop struct {
	Options
	channel events.Channel
	send    notify.Sender
	drain   *drainSignal

	// acked is the last event that this process has acknowledged. If the consumer is deleted, a new one starts after it.
	acked events.Seq
	// draining is set once the drain signal has been received.
	draining bool

	// The other fields are reset each time that the consumer is opened.
	durable *log.Durable
	outbox  notify.Outbox
	// unacked are the events received but not acknowledged, and received is the last of all received.
	unacked  []log.PendingEvent
	received events.Seq
}

// run sends events until it has drained or ctx ends. After an error it waits, and opens the consumer again.
func (c *channelLoop) run(ctx context.Context) {
	// The first error in a row is not reported: most likely, another process has taken over the embedded server.
	for failures := 0; ; failures++ {
		before := c.acked
		err := c.consume(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		if c.acked != before {
			failures = 0
		}
		if failures == 1 {
			c.Note("cannot read the undelivered events of the " + string(c.channel) + " channel: " + c.ErrorText(err))
		}
		if failures > 1 && c.draining {
			return
		}
		c.sleep(ctx, nil, time.After(time.Duration(min(failures, 10))*time.Second))
	}
}

func (c *channelLoop) status() projections.Channel {
	return ledger.Read(c.Ledger, func(s *projections.State) projections.Channel { return s.Channels.Channel(c.channel) })
}

func (c *channelLoop) open(ctx context.Context) error {
	status := c.status()
	durable, err := c.Log.OpenDurable(ctx, "notify-"+string(c.channel), max(status.StartAfter, c.acked), status.Types())
	if err != nil {
		return err
	}
	c.durable = durable
	c.outbox, c.unacked, c.received = notify.Outbox{Backoff: c.outbox.Backoff}, nil, c.durable.Floor
	if c.outbox.Failures == 0 {
		_ = json.Unmarshal([]byte(c.durable.Note()), &c.outbox.Backoff) // A consumer without a note has no saved back-off.
	}
	return nil
}

// consume opens the consumer, and sends its events until it has drained, ctx ends or a request fails.
func (c *channelLoop) consume(ctx context.Context) error {
	if err := c.open(ctx); err != nil {
		return err
	}
	for ctx.Err() == nil {
		changed := c.Ledger.Changed()
		if err := c.collect(ctx); err != nil {
			return err
		}
		seq, wait := c.outbox.Next(time.Now())
		switch {
		case c.draining && (seq == 0 || !c.worthWaiting(wait)):
			return nil
		case seq == 0:
			c.sleep(ctx, changed, nil)
		case wait > 0:
			c.sleep(ctx, changed, time.After(wait))
		default:
			if err := c.deliver(ctx, seq); err != nil {
				return err
			}
		}
	}
	return nil
}

// worthWaiting reports whether a drive that is ending waits for the next try. It waits for a short back-off
// or a Retry-After, but not for a long back-off, since a dead channel must not make every drive slow.
func (c *channelLoop) worthWaiting(wait time.Duration) bool {
	return wait < time.Until(c.drain.deadline) && (wait <= maxDrainBackoff || time.Now().Before(c.outbox.NotBefore))
}

// sleep returns when the state changes, the timer is due, the drain begins or ctx ends. Both changed and due may be nil.
func (c *channelLoop) sleep(ctx context.Context, changed <-chan struct{}, due <-chan time.Time) {
	begun := c.drain.begun
	if c.draining {
		begun = nil
	}
	select {
	case <-ctx.Done():
	case <-changed:
	case <-due:
	case <-begun:
		c.draining = true
		c.outbox.SkipBackoff()
	}
}

// collect moves new events from the consumer to the outbox, and acknowledges those before the oldest that
// is undelivered. The state says whether there are new events, so an idle channel costs no request.
func (c *channelLoop) collect(ctx context.Context) error {
	status := c.status()
	for c.received < status.Latest {
		deliveries, err := c.durable.Next()
		if err != nil {
			return err
		}
		for _, d := range deliveries {
			if d.Seq > c.received && status.Wants(d.Seq, d.Type) {
				c.outbox.Add(d.Seq, d.Type == events.Escalate{}.Type())
			}
			c.unacked, c.received = append(c.unacked, d), max(c.received, d.Seq)
		}
	}
	done, oldest := 0, c.outbox.Oldest()
	for done < len(c.unacked) && (oldest == 0 || c.unacked[done].Seq < oldest) {
		done++
	}
	if done > 0 {
		through := c.unacked[done-1]
		defer crashpoint.Around("ack", string(c.channel))()
		c.acked, c.unacked = max(c.acked, through.Seq), c.unacked[done:]
		if err := c.durable.Ack(ctx, through); err != nil {
			return err
		}
	}
	if oldest == 0 && status.Failing != nil {
		return c.recordHealth(ctx, events.ChannelRecovered{Channel: c.channel, Through: c.received})
	}
	return nil
}

// deliver tries once to send an event, and saves the resulting back-off.
func (c *channelLoop) deliver(ctx context.Context, seq events.Seq) error {
	defer crashpoint.Around("notify", string(c.channel))()
	e, err := c.Log.Get(ctx, seq)
	if err != nil {
		return err
	}
	failure := c.send(ctx, notify.Message{Event: e, Project: c.Project, Summary: explain.Headline(e)})
	givenUp := c.outbox.RecordResult(seq, failure, time.Now())
	backoff, _ := json.Marshal(c.outbox.Backoff) // A count and a time always encode.
	saveErr := c.durable.SetNote(ctx, string(backoff))
	switch {
	case givenUp:
		err = c.recordHealth(ctx, events.ChannelSkipped{Channel: c.channel, Event: seq, Message: c.ErrorText(failure)})
	case failure != nil && c.status().Failing == nil:
		err = c.recordHealth(ctx, events.ChannelFailed{Channel: c.channel, Message: c.ErrorText(failure)})
	}
	return errors.CombineErrors(err, saveErr)
}

// recordHealth records a change in the channel's health, even if ctx has just ended.
func (c *channelLoop) recordHealth(ctx context.Context, data events.Data) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	return ledger.IgnoreRefusal(c.Ledger.Append(ctx, events.New(data)))
}
