// Package outbox sends the log's events to the notification channels that subscribe to them, at least once.
// It runs outside the lanes, so a slow or dead channel delays no job. The order of tries is decided by notify.Outbox.
package outbox

import (
	"context"
	"sync"
	"time"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/notify"
	"landfall/lanes/ledger"
)

const (
	// drainTimeout bounds the sending of undelivered events when a drive ends by itself, and stopTimeout when it is stopped.
	drainTimeout = 15 * time.Second
	stopTimeout  = 5 * time.Second
)

// Options say which log's events to send, and how.
type Options struct {
	Ledger  *ledger.Ledger
	Log     *log.Log
	Project string
	Senders map[events.Channel]notify.Sender
	// ErrorText returns an error's message with secrets masked, so that it can be stored.
	ErrorText func(error) string
	// Note shows a message to the operator.
	Note func(string)
}

// Start starts a goroutine for each channel. The function that it returns sends what is still undelivered, within a time limit, and waits for them to end.
func Start(ctx context.Context, opts Options) (finish func()) {
	// The goroutines outlive ctx, since a drive that is stopped must still send its last escalations.
	sending, stop := context.WithCancel(context.WithoutCancel(ctx))
	drain := &drainSignal{begun: make(chan struct{})}
	var loops sync.WaitGroup
	for channel, send := range opts.Senders {
		c := &channelLoop{Options: opts, channel: channel, send: send, drain: drain}
		loops.Go(func() { c.run(sending) })
	}
	return func() {
		defer stop()
		timeout := drainTimeout
		if ctx.Err() != nil {
			timeout = stopTimeout
		}
		drain.deadline = time.Now().Add(timeout)
		close(drain.begun)
		defer time.AfterFunc(timeout, stop).Stop()
		// If ctx ends during the wait, the shorter limit applies from then.
		defer context.AfterFunc(ctx, func() { time.AfterFunc(stopTimeout, stop) })()
		loops.Wait()
	}
}

// A drainSignal tells each channel's goroutine that the drive is ending. Its deadline may be read once begun is closed.
type drainSignal struct {
	begun    chan struct{}
	deadline time.Time
}
