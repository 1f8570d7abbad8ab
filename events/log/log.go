// Package log keeps the events in a JetStream stream, and their blobs in an
// object store.
//
// The store is not trusted. Each event holds the hash of the one before it, and
// a witness file outside the store holds the hash of the last, so a read either
// yields exactly what was appended or fails with a DamageError.
package log

import (
	"context"
	"sync/atomic"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"landfall/events"
	"landfall/events/log/link"
)

// Options say which log to open.
type Options struct {
	// Project is the second token of every subject.
	Project string
	// Replicas applies when the log is created. Zero means one.
	Replicas int
	// Witness is a file, outside the store, for the last acknowledged head.
	// Without one, a log that has lost its tail cannot be told from a short one.
	Witness string
}

// A Log is one project's events and blobs. It is safe for concurrent use, and
// lasts as long as its connection.
type Log struct {
	link    *link.Link
	project string
	stream  jetstream.Stream
	blobs   blobStore
	witness witness
	// seen is a head that was lately found in the log, so Append need not look for it.
	seen atomic.Pointer[events.Head]
}

// Open opens a project's log, and creates it if it is missing. A damaged log
// opens too, so that it can be salvaged; reading and appending report the damage.
func Open(ctx context.Context, nc *nats.Conn, opts Options) (*Log, error) {
	if err := link.CheckProject(opts.Project); err != nil {
		return nil, err
	}
	l := &Log{project: opts.Project, witness: witness(opts.Witness)}
	l.seen.Store(&events.Head{})
	var err error
	if l.link, err = link.New(nc); err != nil {
		return nil, err
	}
	// AllowDirect stays off: on a cluster, only the leader may say that an event is not there.
	l.stream, err = l.link.Ensure(ctx, jetstream.StreamConfig{
		Name:               l.streamName(),
		Description:        "Landfall's events",
		Subjects:           []string{l.subject("*")},
		Replicas:           opts.Replicas,
		Discard:            jetstream.DiscardNew,
		DenyDelete:         true,
		DenyPurge:          true,
		AllowAtomicPublish: true,
	})
	if err != nil {
		return nil, err
	}
	if l.blobs, err = openBlobs(ctx, l.link, opts); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Log) streamName() string { return "landfall-events-" + l.project }

func (l *Log) subject(t events.Type) string { return "landfall." + l.project + ".events." + string(t) }

// Witnessed returns the last head that this machine saw acknowledged.
func (l *Log) Witnessed() (events.Head, error) { return l.witness.read() }

// note remembers a head that is in the log.
func (l *Log) note(head events.Head) {
	l.seen.Store(&head)
	// The event is safe whether or not this works: a witness that lags only vouches for less.
	_ = l.witness.advance(head)
}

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
	msg, _, err := l.lookUp(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return l.stream.GetMsg(ctx, uint64(seq))
	})
	if msg == nil {
		return record{seq: seq}, errors.Wrapf(err, "fetch event %d", seq)
	}
	return record{seq, msg.Data, msg.Subject}, nil
}

// last fetches the last event. Its seq is zero if the log is empty.
func (l *Log) last(ctx context.Context) (record, error) {
	msg, end, err := l.lookUp(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return l.stream.GetLastMsgForSubject(ctx, ">")
	})
	if msg == nil {
		return record{seq: end}, errors.Wrap(err, "find the end of the log")
	}
	return record{events.Seq(msg.Sequence), msg.Data, msg.Subject}, nil
}

// lookUp returns the message that get finds or, if there is none, the stream's last sequence.
func (l *Log) lookUp(
	ctx context.Context, get func(context.Context) (*jetstream.RawStreamMsg, error),
) (msg *jetstream.RawStreamMsg, end events.Seq, err error) {
	err = l.link.Do(ctx, link.Prompt, func(ctx context.Context) error {
		if msg, err = get(ctx); !absent(err) {
			return err
		}
		// A server that is shutting down finds nothing either. Believe only one
		// that goes on to describe the stream, and then says so again.
		stream, err := l.link.Stream(ctx, l.streamName())
		if err == nil {
			end = events.Seq(stream.CachedInfo().State.LastSeq)
			msg, err = get(ctx)
		}
		if absent(err) {
			return nil
		}
		return err
	})
	return msg, end, err
}

func absent(err error) bool {
	return errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound)
}
