package log

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go/jetstream"

	"landfall/events"
	"landfall/events/log/link"
)

// lagTime is how long a cluster's leader may lack an event before that counts as damage.
// One that is cut off takes up to 20 s to find that it no longer leads.
const lagTime = 25 * time.Second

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
	msg, _, err := l.lookUp(ctx, seq, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return l.stream.GetMsg(ctx, uint64(seq))
	})
	if msg == nil {
		return record{seq: seq}, errors.Wrapf(err, "fetch event %d", seq)
	}
	return record{seq, msg.Data, msg.Subject}, nil
}

// last fetches the last event. Its seq is zero if the log is empty.
func (l *Log) last(ctx context.Context) (record, error) {
	msg, end, err := l.lookUp(ctx, math.MaxUint64, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return l.stream.GetLastMsgForSubject(ctx, ">")
	})
	if msg == nil {
		return record{seq: end}, errors.Wrap(err, "find the end of the log")
	}
	return record{end, msg.Data, msg.Subject}, nil
}

// lookUp returns the message that get finds or, if there is none, the stream's last sequence.
// It waits for a leader that has yet to reach want, if the log is known to have come that far.
func (l *Log) lookUp(
	ctx context.Context, want events.Seq, get func(context.Context) (*jetstream.RawStreamMsg, error),
) (msg *jetstream.RawStreamMsg, end events.Seq, err error) {
	want, began := min(want, l.reached()), time.Now()
	err = l.link.Do(ctx, link.Prompt, func(ctx context.Context) error {
		// A server that is shutting down finds nothing either. Believe only one
		// that goes on to describe the stream, and then says so again.
		if msg, err = get(ctx); absent(err) {
			if end, err = l.end(ctx); err == nil {
				msg, err = get(ctx)
			}
		}
		if err == nil {
			end = events.Seq(msg.Sequence)
			l.mark.raise(end)
		} else if !absent(err) {
			return err
		}
		if end < want && l.mark.excuses(end, time.Since(began)) {
			return link.ErrAgain
		}
		return nil
	})
	return msg, end, err
}

// end asks the leader for the stream's last sequence, once.
func (l *Log) end(ctx context.Context) (events.Seq, error) {
	stream, err := l.link.Stream(ctx, l.streamName())
	if err != nil {
		return 0, err
	}
	return events.Seq(stream.CachedInfo().State.LastSeq), nil
}

// reached returns how far this machine has seen a replicated log go. It is zero for
// any other, whose one server cannot be behind itself.
func (l *Log) reached() events.Seq {
	if l.stream.CachedInfo().Config.Replicas > 1 {
		// A witness that cannot be read is reported by whoever relies on it.
		witnessed, _ := l.witness.read()
		return l.mark.raise(witnessed.Seq)
	}
	return 0
}

// A mark is the furthest sequence that any server has shown. The leader can be behind it:
// a replica may store an event first, and a deposed leader answers until it finds out.
type mark struct {
	mu  sync.Mutex
	seq events.Seq
	// lost says that waiting has been tried, and did not help.
	lost bool
}

func (m *mark) raise(seq events.Seq) events.Seq {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seq = max(m.seq, seq)
	return m.seq
}

// excuses reports whether a leader whose log stops at end, short of the mark, may yet catch up.
func (m *mark) excuses(end events.Seq, waited time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	// An empty log is more likely one that has yet to be restored.
	m.lost = m.lost || waited > lagTime || end == 0 && waited > link.Prompt
	return !m.lost
}

func absent(err error) bool {
	return errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound)
}
