package log

import (
	"context"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/events/log/natsretry"
)

const (
	// fewEvents is how many are quicker to fetch one by one than through a consumer.
	fewEvents = 4
	// batchesAhead is how many batches are decoded while an earlier one is consumed.
	batchesAhead = 3
	// fetchers is how many requests GetAll has in flight.
	fetchers = 16
	// replayWait is how long a replay waits for an event that should be there.
	replayWait = 250 * time.Millisecond
	// followWait is how often an idle follower renews its pull.
	followWait = 10 * time.Second
)

// An entry is a record with what it decodes to, or the reason why it does not.
type entry struct {
	record
	event events.Event
	err   error
}

// Read calls fn with each event between after and the present end of the log.
func (l *Log) Read(ctx context.Context, after events.Head, fn func(events.Event) error) error {
	_, err := l.read(ctx, after, func(e *entry) error { return fn(e.event) })
	return err
}

// Follow calls fn with each event that follows after, as it is appended. It
// returns when ctx ends, with ctx's error, or when fn fails or the log is damaged.
func (l *Log) Follow(ctx context.Context, after events.Head, fn func(events.Event) error) error {
	var callerErr error
	visit := func(e *entry) error {
		callerErr = fn(e.event)
		return callerErr
	}
	for {
		c, err := l.read(ctx, after, visit)
		if err == nil {
			err = l.tail(ctx, c, visit)
		}
		if callerErr != nil || err != nil && !errors.Is(err, natsretry.ErrUnreachable) {
			return err
		}
		after = c.head
	}
}

// tail visits new events until the connection is replaced or the stream is deleted. After a reconnect the server may
// hold a different log, so the caller must verify it again.
func (l *Log) tail(ctx context.Context, c *chain, visit func(*entry) error) error {
	cur := cursor{log: l, next: c.head.Seq + 1}
	defer cur.close()
	nc := l.js.Conn()
	for reconnects := nc.Stats().Reconnects; nc.Stats().Reconnects == reconnects; {
		batch, err := cur.pull(ctx, followWait)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return c.broken("its stream has been deleted")
		}
		if err == nil {
			err = l.consume(ctx, c, l.decodeAll(ctx, batch), visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// read visits the events that follow after. The chain that it returns ends at the last one visited.
func (l *Log) read(ctx context.Context, after events.Head, visit func(*entry) error) (*chain, error) {
	c := &chain{head: after}
	end, err := l.findEnd(ctx, c)
	if err == nil {
		err = l.walk(ctx, c, end, visit)
	}
	return c, err
}

// findEnd returns the last record of the log. It also verifies the heads that a walk from c's head will not pass: c's
// own, and an earlier one in the head file.
func (l *Log) findEnd(ctx context.Context, c *chain) (end record, err error) {
	// Read the head file first. Otherwise another process could advance it past the end that was found.
	if c.recorded, err = l.headFile.read(); err != nil {
		return end, err
	}
	if end, err = l.last(ctx); err != nil {
		return end, err
	}
	c.lost = c.recorded
	if end.seq > c.lost.Seq {
		c.lost = events.Head{Seq: end.seq}
	}
	switch {
	case end.seq < c.head.Seq:
		if c.head.Seq > c.lost.Seq {
			c.lost = c.head
		}
		return end, damaged(events.Head{}, c.lost, endsEarly, end.seq, c.lost.Seq)
	case end.seq == c.head.Seq && end.seq > 0:
		err = end.match(c.head)
	}
	if err == nil && c.recorded.Seq <= c.head.Seq && c.recorded != c.head {
		err = l.headFile.markIfDamaged(l.VerifyHead(ctx, c.recorded))
	}
	return end, err
}

// walk visits the events from c's head to end.
func (l *Log) walk(ctx context.Context, c *chain, end record, visit func(*entry) error) (err error) {
	for err == nil && c.head.Seq < end.seq {
		if end.seq-c.head.Seq > fewEvents {
			err = l.replay(ctx, c, end.seq, visit)
			if err != nil || c.head.Seq >= end.seq {
				continue
			}
		}
		// A replay stops early both for a missing event and for a slow server. Fetching the next event tells the two apart.
		next := end
		if c.head.Seq+1 < end.seq {
			if next, err = l.record(ctx, c.head.Seq+1); err != nil {
				return err
			}
		}
		err = l.consume(ctx, c, l.decodeAll(ctx, []record{next}), visit)
	}
	if err == nil && end.seq < c.recorded.Seq {
		return l.headFile.markIfDamaged(c.broken(endsEarly, end.seq, c.recorded.Seq))
	}
	return err
}

// replay visits events up to end, while later batches are fetched and decoded.
// It stops short, with no error, where a consumer finds nothing more.
func (l *Log) replay(ctx context.Context, c *chain, end events.Seq, visit func(*entry) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	var pullErr error
	decoding := make(chan chan []entry, batchesAhead)
	cur := cursor{log: l, next: c.head.Seq + 1}
	readers.Go(func() {
		defer close(decoding)
		defer cur.close()
		for cur.next <= end {
			var batch []record
			batch, pullErr = cur.pull(ctx, replayWait)
			if len(batch) == 0 {
				return
			}
			for len(batch) > 0 && batch[len(batch)-1].seq > end {
				batch = batch[:len(batch)-1]
			}
			decoded := make(chan []entry, 1)
			readers.Go(func() { decoded <- l.decodeAll(ctx, batch) })
			select {
			case decoding <- decoded:
			case <-ctx.Done():
				pullErr = ctx.Err()
				return
			}
		}
	})
	for decoded := range decoding {
		if err := l.consume(ctx, c, <-decoded, visit); err != nil {
			return err
		}
	}
	return pullErr
}

// consume checks each entry against the chain, and then visits it.
func (l *Log) consume(ctx context.Context, c *chain, entries []entry, visit func(*entry) error) error {
	for i := range entries {
		e := &entries[i]
		if damage := AsDamage(e.err); damage != nil {
			return l.headFile.markIfDamaged(c.broken("%s", damage.Reason))
		} else if e.err != nil {
			return e.err
		}
		if err := c.extend(e.event.Head(), e.event.Prev); err != nil {
			return l.headFile.markIfDamaged(err)
		}
		if err := visit(e); err != nil {
			return err
		}
	}
	if len(entries) > 0 && c.head.Seq >= c.recorded.Seq {
		l.recordHead(c.head)
	}
	return ctx.Err()
}

func (l *Log) decodeAll(ctx context.Context, batch []record) []entry {
	entries := make([]entry, len(batch))
	for i, r := range batch {
		entries[i].record = r
		entries[i].event, entries[i].err = l.decode(ctx, r)
	}
	return entries
}

// decode turns a record into its event, with its data loaded if a blob holds that.
func (l *Log) decode(ctx context.Context, r record) (events.Event, error) {
	unreadable := func(cause error) (events.Event, error) {
		return events.Event{}, damaged(events.Head{}, events.Head{Seq: r.seq}, "event %d cannot be read: %v", r.seq, cause)
	}
	if r.bytes == nil {
		return events.Event{}, r.match(events.Head{Seq: r.seq})
	}
	envelope, err := events.Unwrap(r.bytes)
	if err != nil {
		return unreadable(err)
	}
	// The server's permissions apply to subjects, so this check is what restricts a writer to the event types that it may append.
	if r.subject != l.subject(envelope.Type) {
		return unreadable(errors.Newf("its type is %q, but it was published as %s", envelope.Type, r.subject))
	}
	if blob := envelope.DataDigest(); blob != "" {
		envelope.Data, err = l.dataOf(ctx, r.seq, blob)
		if errors.Is(err, ErrNoBlob) {
			return unreadable(err)
		} else if err != nil {
			return events.Event{}, err
		}
	}
	e, err := envelope.Event()
	if err != nil {
		if errors.Is(err, events.ErrNewer) {
			return e, errors.Wrapf(err, "event %d", r.seq)
		}
		return unreadable(err)
	}
	e.Seq, e.Hash = r.seq, events.DigestOf(r.bytes)
	return e, nil
}

// ErrNoEvent says that the log has not reached a sequence.
var ErrNoEvent = errors.New("no such event")

// Get returns one event. It does not check the chain.
func (l *Log) Get(ctx context.Context, seq events.Seq) (events.Event, error) {
	if seq == 0 {
		return events.Event{}, errors.Wrap(ErrNoEvent, "event 0")
	}
	r, err := l.record(ctx, seq)
	if err != nil {
		return events.Event{}, err
	}
	if r.bytes == nil {
		end, err := l.last(ctx)
		if err != nil {
			return events.Event{}, err
		}
		if seq > end.seq {
			return events.Event{}, errors.Wrapf(ErrNoEvent, "event %d, in a log of %d", seq, end.seq)
		}
		// It may have been appended meanwhile.
		if r, err = l.record(ctx, seq); err != nil {
			return events.Event{}, err
		}
	}
	return l.decode(ctx, r)
}

// GetAll returns the events at seqs, in that order.
func (l *Log) GetAll(ctx context.Context, seqs []events.Seq) ([]events.Event, error) {
	found := make([]events.Event, len(seqs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fetchers)
	for i, seq := range seqs {
		group.Go(func() (err error) {
			found[i], err = l.Get(ctx, seq)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return found, nil
}
