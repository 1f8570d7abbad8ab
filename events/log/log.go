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
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"landfall/events"
	"landfall/events/log/natsretry"
)

// Options say which log to open.
type Options struct {
	// Project is the second token of every subject.
	Project string
	// Replicas applies when the log is created. Zero means one.
	Replicas int
	// HeadFile is a file, outside the store, for the last acknowledged head.
	// Without one, a log that has lost its tail cannot be told from a short one.
	HeadFile string
}

// A Log is one project's events and blobs. It is safe for concurrent use, and
// lasts as long as its connection.
type Log struct {
	link    *natsretry.Client
	project string
	stream  jetstream.Stream
	blobs   blobStore
	witness witness
	// seen is a head that was lately found in the log, so Append need not look for it.
	seen atomic.Pointer[events.Head]
	mark mark
}

// Open opens a project's log, and creates it if it is missing. A damaged log
// opens too, so that it can be salvaged; reading and appending report the damage.
func Open(ctx context.Context, nc *nats.Conn, opts Options) (*Log, error) {
	if err := natsretry.CheckProject(opts.Project); err != nil {
		return nil, err
	}
	l := &Log{project: opts.Project, witness: witness(opts.HeadFile)}
	l.seen.Store(&events.Head{})
	var err error
	if l.link, err = natsretry.New(nc); err != nil {
		return nil, err
	}
	// AllowDirect stays off: on a cluster, only the leader may say that an event is not there.
	l.stream, err = l.link.EnsureStream(ctx, jetstream.StreamConfig{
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

// RecordedHead returns the last head that this machine saw acknowledged.
func (l *Log) RecordedHead() (events.Head, error) { return l.witness.read() }

// LastFailure returns when a request to the log last had to be repeated.
func (l *Log) LastFailure() time.Time { return l.link.LastFailure() }

// Shutdown says that the process is stopping, so that a server that does not answer is given up within seconds, and for good.
func (l *Log) Shutdown() { l.link.Shutdown() }

// note remembers a head that is in the log.
func (l *Log) note(head events.Head) {
	l.seen.Store(&head)
	l.mark.raise(head.Seq)
	// The event is safe whether or not this works: a witness that lags only vouches for less.
	_ = l.witness.advance(head)
}
