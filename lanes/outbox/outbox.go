// Package outbox delivers the log's events to the channels that are owed them: at
// least once, and beside the lanes, so that no channel can hold up the fleet.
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
	// lastPost bounds the sending of what is owed when a drive ends, and hurriedPost when it is stopped.
	lastPost    = 15 * time.Second
	hurriedPost = 5 * time.Second
)

// Options say whose events to deliver, and how.
type Options struct {
	Ledger  *ledger.Ledger
	Log     *log.Log
	Project string
	Senders map[events.Channel]notify.Sender
	// Explain returns the text of an error, fit to be stored. Note tells the operator something.
	Explain func(error) string
	Note    func(string)
}

// Start starts a courier for each channel. The function that it returns sends what is still owed, and ends them.
func Start(ctx context.Context, opts Options) (finish func()) {
	// The couriers outlive ctx: a fleet that is stopped still has its last escalations to announce.
	sending, stop := context.WithCancel(context.WithoutCancel(ctx))
	closing := &lastCall{called: make(chan struct{})}
	var couriers sync.WaitGroup
	for channel, send := range opts.Senders {
		c := &courier{Options: opts, channel: channel, send: send, closing: closing}
		couriers.Go(func() { c.run(sending) })
	}
	return func() {
		defer stop()
		patience := lastPost
		if ctx.Err() != nil {
			patience = hurriedPost
		}
		closing.deadline = time.Now().Add(patience)
		close(closing.called)
		defer time.AfterFunc(patience, stop).Stop()
		// The stop may also come during the wait.
		defer context.AfterFunc(ctx, func() { time.AfterFunc(hurriedPost, stop) })()
		couriers.Wait()
	}
}

// A lastCall tells the couriers that the drive is ending. Its deadline may be read once called is closed.
type lastCall struct {
	called   chan struct{}
	deadline time.Time
}
