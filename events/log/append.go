package log

import (
	"bytes"
	"context"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"

	"landfall/events"
	"landfall/events/log/natsretry"
)

const (
	// maxInline is the most data that an event holds itself. More goes to a blob.
	maxInline = 256 << 10
	// maxRecord bounds a stored event, below the server's limit of 1 MiB a message.
	maxRecord = 512 << 10
)

// ErrConflict says that another event was appended first. Catch up and decide again.
var ErrConflict = errors.New("another event was appended first")

// Append adds e to the log if the log still ends at after, and returns it as any
// reader will see it. The caller sets Time and Actor.
//
// After ErrConflict the event is not in the log. If ctx ends, or the server stays
// unreachable, it may be: the next Read tells.
func (l *Log) Append(ctx context.Context, after events.Head, e events.Event) (events.Event, error) {
	if err := l.admit(ctx, after); err != nil {
		return events.Event{}, err
	}
	e.ID, e.Source, e.Prev, e.Seq = uuid.NewString(), "/landfall/"+l.project, after.Hash, 0
	e, stored, err := l.encode(ctx, e)
	if err != nil {
		return events.Event{}, err
	}
	r := record{seq: after.Seq + 1, bytes: stored}
	err = l.publish(ctx, after, r, func(ctx context.Context) error {
		_, err := l.link.Publish(ctx, l.subject(e.Type()), stored,
			jetstream.WithExpectLastSequence(uint64(after.Seq)), jetstream.WithRetryAttempts(0))
		return err
	})
	if err != nil {
		return events.Event{}, errors.Wrapf(l.witness.alarm(err), "append the %s event", e.Type())
	}
	e.Seq, e.Hash = r.seq, events.DigestOf(stored)
	l.note(e.Head())
	return e, nil
}

// admit refuses to build on a head that the log does not hold, or to use again
// the sequence of an event that was acknowledged and then lost.
func (l *Log) admit(ctx context.Context, after events.Head) error {
	witnessed, err := l.witness.read()
	if err != nil {
		return err
	}
	if witnessed.Seq >= after.Seq && witnessed != after {
		if err := l.VerifyHead(ctx, witnessed); err != nil {
			return l.witness.alarm(err)
		}
		if witnessed.Seq > after.Seq {
			return ErrConflict
		}
	}
	if after == *l.seen.Load() {
		return nil
	}
	return l.VerifyHead(ctx, after)
}

// encode returns the bytes to store for e, and the event that they decode to.
func (l *Log) encode(ctx context.Context, e events.Event) (events.Event, []byte, error) {
	stored, err := events.Encode(e)
	if err != nil {
		return e, nil, err
	}
	envelope, err := events.Unwrap(stored)
	if err != nil {
		return e, nil, err
	}
	if size := len(stored) - len(envelope.Data); size > maxRecord-maxInline {
		return e, nil, errors.Newf("the ids of the %s event take %d bytes; the limit is %d", e.Type(), size, maxRecord-maxInline)
	}
	e, err = envelope.Event()
	if err != nil || len(envelope.Data) <= maxInline {
		return e, stored, err
	}
	blob, err := l.PutBlob(ctx, envelope.Data)
	if err != nil {
		return e, nil, err
	}
	envelope.SetDataRef(blob)
	stored, err = envelope.Bytes()
	return e, stored, err
}

// publish calls send until it is known whether first was stored right behind
// after. send must name that sequence, which makes it safe to repeat.
func (l *Log) publish(ctx context.Context, after events.Head, first record, send func(context.Context) error) error {
	return l.link.Do(ctx, natsretry.RequestTimeout, func(try context.Context) error {
		err := send(try)
		// After a failed write the server may show, from memory, an event that is not on disk.
		if err == nil || try.Err() != nil || natsretry.HasCode(err, natsretry.CodeStoreFailed) {
			return err
		}
		// A refusal may be of a repeat whose first try went through, so look.
		end, lookErr := l.last(ctx)
		switch {
		case lookErr != nil:
			return lookErr
		case end.seq < after.Seq:
			return damaged(events.Head{}, after, endsEarly, end.seq, after.Seq)
		case end.seq > after.Seq:
			return l.compare(ctx, first)
		case natsretry.HasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, natsretry.CodeInFlight):
			return natsretry.ErrRetry
		}
		return err
	})
}

// compare returns ErrConflict unless the log holds ours, which has an id of its own.
func (l *Log) compare(ctx context.Context, ours record) error {
	theirs, err := l.record(ctx, ours.seq)
	switch {
	case err != nil:
		return err
	case theirs.bytes == nil:
		return theirs.match(events.Head{Seq: ours.seq})
	case !bytes.Equal(theirs.bytes, ours.bytes):
		return ErrConflict
	}
	return nil
}
