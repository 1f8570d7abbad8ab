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
	// subject is where it was published. It is known only of what the store produced.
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
	msg, end, err := l.lookUp(ctx, l.reached(), func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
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
		// A server that is shutting down finds nothing either. Believe only one
		// that goes on to describe the stream, and then says so again.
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
		switch err := l.link.Do(ctx, natsretry.RequestTimeout, ask); {
		case err != nil:
			return 0, err
		case msg == nil && end == 0:
			// An empty log is more likely one that has yet to be restored.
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
	stream, err := l.link.Stream(ctx, l.streamName())
	if err != nil {
		return 0, err
	}
	return events.Seq(stream.CachedInfo().State.LastSeq), nil
}

func absent(err error) bool {
	return errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound)
}
