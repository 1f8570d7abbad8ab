// Package waits tracks what a job, or a step of the daemon, is blocked on, so that `status` can name a long wait.
// The tracker travels in the context, since the code that blocks is far below the code that reports.
package waits

import (
	"context"
	"slices"
	"sync"
	"time"

	"landfall/events"
	"landfall/lanes/graceful"
)

const (
	// longWait is how long a wait must last to be reported. Shorter waits cost no event.
	longWait = 3 * time.Second
	// checkEvery is how often the open waits are checked.
	checkEvery = time.Second
)

// A tracker holds the open waits, oldest first.
type tracker struct {
	mu   sync.Mutex
	open []*wait
}

type wait struct {
	waiting events.Waiting
	since   time.Time
}

type trackerKey struct{}

// Begin notes that the caller waits until it calls end. It does nothing unless ctx comes from Watch.
func Begin(ctx context.Context, what events.Awaited, message string) (end func()) {
	t, watched := ctx.Value(trackerKey{}).(*tracker)
	if !watched {
		return func() {}
	}
	mine := &wait{events.Waiting{For: what, Message: message}, time.Now()}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open = append(t.open, mine)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.open = slices.DeleteFunc(t.open, func(other *wait) bool { return other == mine })
	}
}

// ForForge is Begin for requests to the forge.
func ForForge(ctx context.Context) (end func()) {
	return Begin(ctx, events.AwaitsForge, "waits for the forge to answer")
}

// ForRemote is Begin for a git remote. The action completes "waits for origin to".
func ForRemote(ctx context.Context, remote, action string) (end func()) {
	return Begin(ctx, events.AwaitsRemote, "waits for "+remote+" to "+action)
}

// Watch returns a context for Begin. Until stop is called, report is given each change of the current long
// wait, and the zero value when there is none any more. A report that fails is repeated.
func Watch(ctx context.Context, report func(events.Waiting) error) (_ context.Context, stop func()) {
	t := new(tracker)
	return context.WithValue(ctx, trackerKey{}, t), graceful.Go(context.WithoutCancel(ctx), func(watching context.Context) {
		var reported events.Waiting
		for graceful.Sleep(watching, checkEvery) {
			if now := t.current(); now != reported && report(now) == nil {
				reported = now
			}
		}
	})
}

// current returns the newest of the long waits. It is the most specific, since it is a step of any older one.
func (t *tracker) current() events.Waiting {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, open := range slices.Backward(t.open) {
		if time.Since(open.since) >= longWait {
			return open.waiting
		}
	}
	return events.Waiting{}
}
