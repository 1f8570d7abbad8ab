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
	// maxInline is the size of the largest payload that is stored in the event itself. A larger one is stored as a blob.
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
	if err := l.checkParent(ctx, after); err != nil {
		return events.Event{}, err
	}
	e.ID, e.Source, e.Prev, e.Seq = uuid.NewString(), "/landfall/"+l.project, after.Hash, 0
	e, stored, err := l.encode(ctx, e)
	if err != nil {
		return events.Event{}, err
	}
	r := record{seq: after.Seq + 1, bytes: stored}
	err = l.publish(ctx, after, r, func(ctx context.Context) error {
		_, err := l.js.Publish(ctx, l.subject(e.Type()), stored,
			jetstream.WithExpectLastSequence(uint64(after.Seq)), jetstream.WithRetryAttempts(0))
		return err
	})
	if err != nil {
		return events.Event{}, errors.Wrapf(l.headFile.markIfDamaged(err), "append the %s event", e.Type())
	}
	e.Seq, e.Hash = r.seq, events.DigestOf(stored)
	l.recordHead(e.Head())
	return e, nil
}

// checkParent verifies that an event may be appended after this head. The head must be in the log, and the next
// sequence must not belong to an event that was acknowledged and then lost.
func (l *Log) checkParent(ctx context.Context, after events.Head) error {
	recorded, err := l.headFile.read()
	if err != nil {
		return err
	}
	if recorded.Seq >= after.Seq && recorded != after {
		if err := l.VerifyHead(ctx, recorded); err != nil {
			return l.headFile.markIfDamaged(err)
		}
		if recorded.Seq > after.Seq {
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

// publish calls send until it knows whether first was stored directly after the head after. Send must give the server
// that head's sequence as the expected one, which makes it safe to repeat.
func (l *Log) publish(ctx context.Context, after events.Head, first record, send func(context.Context) error) error {
	return l.js.Do(ctx, natsretry.RequestTimeout, func(try context.Context) error {
		err := send(try)
		// After a failed write the server may show, from memory, an event that is not on disk.
		if err == nil || try.Err() != nil || natsretry.HasCode(err, natsretry.CodeStoreFailed) {
			return err
		}
		// The server may have refused a retry whose first try succeeded, so check what the log holds.
		end, lookErr := l.last(ctx)
		switch {
		case lookErr != nil:
			return lookErr
		case end.seq < after.Seq:
			return damaged(events.Head{}, after, endsEarly, end.seq, after.Seq)
		case end.seq > after.Seq:
			return l.checkStored(ctx, first)
		case natsretry.HasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, natsretry.CodeInFlight):
			return natsretry.ErrRetry
		}
		return err
	})
}

// checkStored returns ErrConflict unless the log holds exactly this record at its sequence. Every event has a unique
// id, so another writer's event cannot have the same bytes.
func (l *Log) checkStored(ctx context.Context, ours record) error {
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
