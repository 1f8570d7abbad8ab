// Package log stores the events in a JetStream stream, and their blobs in an object store.
//
// The store is not trusted. Each event holds the hash of the one before it, and a head file outside the store holds the
// hash of the last. A read therefore either returns exactly what was appended or fails with a DamageError.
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
	// RetryFor is how long a request is repeated while the server does not answer. Zero means natsretry.DefaultRetryFor.
	RetryFor time.Duration
	// HeadFile is a file, outside the store, for the last acknowledged head.
	// Without one, a log that has lost its tail cannot be told from a short one.
	HeadFile string
}

// A Log is one project's events and blobs. It is safe for concurrent use, and
// lasts as long as its connection.
type Log struct {
	js       *natsretry.Client
	project  string
	stream   jetstream.Stream
	blobs    blobStore
	headFile headFile
	// seen is a head that was recently found in the log, so that Append need not verify it again.
	seen atomic.Pointer[events.Head]
	mark highWaterMark
}

// Open opens a project's log, and creates it if it is missing. A damaged log
// opens too, so that it can be salvaged; reading and appending report the damage.
func Open(ctx context.Context, nc *nats.Conn, opts Options) (*Log, error) {
	if err := natsretry.CheckProject(opts.Project); err != nil {
		return nil, err
	}
	l := &Log{project: opts.Project, headFile: headFile(opts.HeadFile)}
	l.seen.Store(&events.Head{})
	var err error
	if l.js, err = natsretry.New(nc, opts.RetryFor); err != nil {
		return nil, err
	}
	// AllowDirect stays off: on a cluster, only the leader may say that an event is not there.
	l.stream, err = l.js.EnsureStream(ctx, jetstream.StreamConfig{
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
	if l.blobs, err = openBlobs(ctx, l.js, opts); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Log) streamName() string { return "landfall-events-" + l.project }

func (l *Log) subject(t events.Type) string { return "landfall." + l.project + ".events." + string(t) }

// RecordedHead returns the last head that this machine saw acknowledged.
func (l *Log) RecordedHead() (events.Head, error) { return l.headFile.read() }

// LastFailure returns when a request to the log last had to be repeated.
func (l *Log) LastFailure() time.Time { return l.js.LastFailure() }

// Shutdown says that the process is stopping. From then on, if the server does not answer within a few seconds, every
// request fails.
func (l *Log) Shutdown() { l.js.Shutdown() }

// recordHead remembers a head that is known to be in the log.
func (l *Log) recordHead(head events.Head) {
	l.seen.Store(&head)
	l.mark.raise(head.Seq)
	// The event is stored whether or not this works. A head file that lags only protects fewer events against loss.
	_ = l.headFile.advance(head)
}
