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

// lastBackoff is the longest back-off that a drive sits out before it ends.
const lastBackoff = 2 * time.Second

// A courier delivers to one channel. Nothing that goes wrong for it reaches the fleet.
type courier struct {
	Options
	channel events.Channel
	send    notify.Sender
	closing *lastCall

	// acked is how far this process has come. It stands in for a consumer that is deleted under it.
	acked events.Seq
	// ending is set once the courier has heard the last call.
	ending bool

	// The rest belongs to one opening of the consumer. Held are its deliveries that are not acknowledged.
	durable *log.Durable
	outbox  notify.Outbox
	held    []log.PendingEvent
	seen    events.Seq
}

// run delivers until the last call has been served, or ctx ends.
func (c *courier) run(ctx context.Context) {
	// The first error in a row is most likely a change of the store's holder, and not worth a word.
	for failures := 0; ; failures++ {
		before := c.acked
		err := c.serve(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		if c.acked != before {
			failures = 0
		}
		if failures == 1 {
			c.Note("cannot read what the " + string(c.channel) + " channel is owed: " + c.Explain(err))
		}
		if failures > 1 && c.ending {
			return
		}
		c.sleep(ctx, nil, time.After(time.Duration(min(failures, 10))*time.Second))
	}
}

func (c *courier) known() projections.Channel {
	return ledger.Read(c.Ledger, func(s *projections.State) projections.Channel { return s.Channels.Channel(c.channel) })
}

func (c *courier) open(ctx context.Context) (err error) {
	known := c.known()
	if c.durable, err = c.Log.OpenDurable(ctx, "notify-"+string(c.channel), max(known.StartAfter, c.acked), known.Types()); err != nil {
		return err
	}
	c.outbox, c.held, c.seen = notify.Outbox{Backoff: c.outbox.Backoff}, nil, c.durable.Floor
	if c.outbox.Failures == 0 {
		_ = json.Unmarshal([]byte(c.durable.Note()), &c.outbox.Backoff) // Without a note there is no back-off to go on with.
	}
	return nil
}

// serve works through one opening of the consumer.
func (c *courier) serve(ctx context.Context) error {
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
		case c.ending && (seq == 0 || !c.worthWaiting(wait)):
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

// worthWaiting says whether a drive that is ending waits for the next try. It does for a
// receiver that has named its time, but a dead channel must not make every drive slow.
func (c *courier) worthWaiting(wait time.Duration) bool {
	return wait < time.Until(c.closing.deadline) && (wait <= lastBackoff || time.Now().Before(c.outbox.NotBefore))
}

func (c *courier) sleep(ctx context.Context, changed <-chan struct{}, due <-chan time.Time) {
	called := c.closing.called
	if c.ending {
		called = nil
	}
	select {
	case <-ctx.Done():
	case <-changed:
	case <-due:
	case <-called:
		c.ending = true
		c.outbox.SkipBackoff()
	}
}

// collect takes what is newly owed from the consumer, and acknowledges what no longer is.
// The state says when there is something to take, so an idle channel costs no request.
func (c *courier) collect(ctx context.Context) error {
	known := c.known()
	for c.seen < known.Latest {
		deliveries, err := c.durable.Next()
		if err != nil {
			return err
		}
		for _, d := range deliveries {
			if d.Seq > c.seen && known.Wants(d.Seq, d.Type) {
				c.outbox.Add(d.Seq, d.Type == events.Escalate{}.Type())
			}
			c.held, c.seen = append(c.held, d), max(c.seen, d.Seq)
		}
	}
	done, oldest := 0, c.outbox.Oldest()
	for done < len(c.held) && (oldest == 0 || c.held[done].Seq < oldest) {
		done++
	}
	if done > 0 {
		through := c.held[done-1]
		defer crashpoint.Around("ack", string(c.channel))()
		c.acked, c.held = max(c.acked, through.Seq), c.held[done:]
		if err := c.durable.Ack(ctx, through); err != nil {
			return err
		}
	}
	if oldest == 0 && known.Failing != nil {
		return c.tell(ctx, events.ChannelRecovered{Channel: c.channel, Through: c.seen})
	}
	return nil
}

// deliver makes one try at one event.
func (c *courier) deliver(ctx context.Context, seq events.Seq) error {
	defer crashpoint.Around("notify", string(c.channel))()
	e, err := c.Log.Get(ctx, seq)
	if err != nil {
		return err
	}
	failure := c.send(ctx, notify.Message{Event: e, Project: c.Project, Summary: explain.Headline(e)})
	givenUp := c.outbox.RecordResult(seq, failure, time.Now())
	pace, _ := json.Marshal(c.outbox.Backoff) // A count and a time always encode.
	unsaved := c.durable.SetNote(ctx, string(pace))
	switch {
	case givenUp:
		err = c.tell(ctx, events.ChannelSkipped{Channel: c.channel, Event: seq, Message: c.Explain(failure)})
	case failure != nil && c.known().Failing == nil:
		err = c.tell(ctx, events.ChannelFailed{Channel: c.channel, Message: c.Explain(failure)})
	}
	return errors.CombineErrors(err, unsaved)
}

// tell records a change in the channel's health, even if the drive's time has just run out.
func (c *courier) tell(ctx context.Context, data events.Data) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hurriedPost)
	defer cancel()
	return ledger.IgnoreRefusal(c.Ledger.Append(ctx, events.New(data)))
}
