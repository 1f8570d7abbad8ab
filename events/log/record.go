package log

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go/jetstream"

	"landfall/events"
	"landfall/events/log/natsretry"
)

// A record is an event as it is stored. Its bytes are nil if the store cannot produce them.
type record struct {
	seq   events.Seq
	bytes []byte
	// subject is the NATS subject that it was published to. It is set only for a record that was read from the store.
	subject string
}

func (r record) head() events.Head { return events.Head{Seq: r.seq, Hash: events.DigestOf(r.bytes)} }

// record fetches the event at seq.
func (l *Log) record(ctx context.Context, seq events.Seq) (record, error) {
	msg, _, err := l.lookUp(ctx, l.expects(seq), func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return l.stream.GetMsg(ctx, uint64(seq))
	})
	if msg == nil {
		return record{seq: seq}, errors.Wrapf(err, "fetch event %d", seq)
	}
	return record{seq, msg.Data, msg.Subject}, nil
}

// last fetches the last event. Its seq is zero if the log is empty.
func (l *Log) last(ctx context.Context) (record, error) {
	msg, end, err := l.lookUp(ctx, l.highestSeen(), func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return l.stream.GetLastMsgForSubject(ctx, ">")
	})
	if msg == nil {
		return record{seq: end}, errors.Wrap(err, "find the end of the log")
	}
	return record{events.Seq(msg.Sequence), msg.Data, msg.Subject}, nil
}

// lookUp returns the message that get finds or, if there is none, the stream's last sequence.
// It waits a while for a message whose sequence is at least want.
func (l *Log) lookUp(
	ctx context.Context, want events.Seq, get func(context.Context) (*jetstream.RawStreamMsg, error),
) (msg *jetstream.RawStreamMsg, end events.Seq, err error) {
	ask := func(ctx context.Context) (err error) {
		msg, err = get(ctx)
		if !absent(err) {
			return err
		}
		// A server that is shutting down also reports messages as missing. So a miss counts only if the server then
		// describes the stream, and still does not find the message.
		end, err = l.end(ctx)
		if err == nil {
			msg, err = get(ctx)
		}
		if absent(err) {
			return nil
		}
		return err
	}
	err = l.mark.await(ctx, want, func() (time.Duration, error) {
		err := l.js.Do(ctx, natsretry.RequestTimeout, ask)
		switch {
		case err != nil:
			return 0, err
		case msg == nil && end == 0:
			// An empty stream probably awaits a restore and is not lagging, so wait only briefly.
			return natsretry.RequestTimeout, nil
		case msg == nil || events.Seq(msg.Sequence) < want:
			return lagTime, nil
		}
		l.mark.raise(events.Seq(msg.Sequence))
		return 0, nil
	})
	if err != nil {
		return nil, 0, err
	}
	return msg, end, nil
}

// end asks the leader for the stream's last sequence, once.
func (l *Log) end(ctx context.Context) (events.Seq, error) {
	stream, err := l.js.Stream(ctx, l.streamName())
	if err != nil {
		return 0, err
	}
	return events.Seq(stream.CachedInfo().State.LastSeq), nil
}

func absent(err error) bool {
	return errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound)
}
