package lanes

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log/link"
)

// longWait is how long a job waits for one thing before the log is told. Shorter waits cost no event.
const longWait = 3 * time.Second

// waits holds what one job is waiting for, the oldest first.
type waits struct {
	mu   sync.Mutex
	open []*wait
}

type wait struct {
	events.Waiting
	since time.Time
}

type waitsKey struct{}

// beginWait says that the job of ctx, if there is one, waits until end is called.
func beginWait(ctx context.Context, what events.Awaited, message string) (end func()) {
	w, inJob := ctx.Value(waitsKey{}).(*waits)
	if !inJob {
		return func() {}
	}
	mine := &wait{events.Waiting{For: what, Message: message}, time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open = append(w.open, mine)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.open = slices.DeleteFunc(w.open, func(other *wait) bool { return other == mine })
	}
}

// current returns the newest of the long waits, since that is a step of any older one.
func (w *waits) current() events.Waiting {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, open := range slices.Backward(w.open) {
		if time.Since(open.since) >= longWait {
			return open.Waiting
		}
	}
	return events.Waiting{}
}

// recordWaits returns a context for beginWait, and records the job's long waits until stop is called.
func (j *job) recordWaits(ctx context.Context) (_ context.Context, stop func()) {
	w := new(waits)
	return context.WithValue(ctx, waitsKey{}, w), background(context.WithoutCancel(ctx), func(recording context.Context) {
		for told := (events.Waiting{}); rest(recording, tick) && !j.waitsDenied.Load(); {
			if now := w.current(); now != told {
				// The job goes on whether or not this works.
				if err := j.record(ctx, events.New(now)); err == nil {
					told = now
				} else if errors.Is(err, link.ErrDenied) {
					j.waitsDenied.Store(true)
				}
			}
		}
	})
}

// beginSetup is beginWait for all that a job does before its agent starts.
func (j *job) beginSetup(ctx context.Context) (end func()) {
	switch {
	case j.Kind == events.JobTurn && j.policy.Gate.Setup != "":
		return beginWait(ctx, events.AwaitsSetup, "waits for its working copy and gate.setup; the agent has not started")
	case j.Kind == events.JobTurn || j.Kind == events.JobJudge || j.Plans():
		return beginWait(ctx, events.AwaitsSetup, "waits for its working copy; the agent has not started")
	}
	return func() {}
}

// beginForgeWait is beginWait for requests to the forge.
func beginForgeWait(ctx context.Context) (end func()) {
	return beginWait(ctx, events.AwaitsForge, "waits for the forge to answer")
}
