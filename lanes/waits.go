package lanes

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log/natsretry"
)

// longWait is how long a job waits for one thing before the log is told. Shorter waits cost no event.
const longWait = 3 * time.Second

// waits holds what one job, or one step of a drive, is waiting for, the oldest first.
type waits struct {
	mu   sync.Mutex
	open []*wait
}

type wait struct {
	events.Waiting
	since time.Time
}

type waitsKey struct{}

// beginWait says that the caller waits until end is called. Without a context from watchWaits, nobody is told.
func beginWait(ctx context.Context, what events.Awaited, message string) (end func()) {
	w, watched := ctx.Value(waitsKey{}).(*waits)
	if !watched {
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

// watchWaits returns a context for beginWait. Until stop is called, tell is given each change of the long wait, again if it fails.
func watchWaits(ctx context.Context, tell func(events.Waiting) error) (_ context.Context, stop func()) {
	w := new(waits)
	return context.WithValue(ctx, waitsKey{}, w), background(context.WithoutCancel(ctx), func(watching context.Context) {
		for told := (events.Waiting{}); rest(watching, tick); {
			if now := w.current(); now != told && tell(now) == nil {
				told = now
			}
		}
	})
}

// recordWaits is watchWaits for a job, whose waits go into the log. The job goes on whether or not that works.
func (j *job) recordWaits(ctx context.Context) (_ context.Context, stop func()) {
	return watchWaits(ctx, func(now events.Waiting) (err error) {
		if !j.waitsDenied.Load() {
			if err = j.record(ctx, events.New(now)); errors.Is(err, natsretry.ErrDenied) {
				j.waitsDenied.Store(true)
			}
		}
		return err
	})
}

// noteWaits is watchWaits for the start and the end of a drive, when no job runs that could tell of them.
func (r *reporter) noteWaits(ctx context.Context) (_ context.Context, stop func()) {
	return watchWaits(ctx, func(now events.Waiting) error {
		if now.For != "" {
			r.note("drive " + now.Message)
		}
		return nil
	})
}

// beginSetup is beginWait for all that a job does before its agent starts.
func (j *job) beginSetup(ctx context.Context) (end func()) {
	switch {
	case j.Kind == events.JobTurn && j.policy.Gate.Setup != "":
		return beginWait(ctx, events.AwaitsSetup, "waits for its working copy and gate.setup; the agent has not started")
	case j.Kind == events.JobTurn || j.Kind == events.JobJudge || j.IsPlanning():
		return beginWait(ctx, events.AwaitsSetup, "waits for its working copy; the agent has not started")
	}
	return func() {}
}

// beginForgeWait is beginWait for requests to the forge.
func beginForgeWait(ctx context.Context) (end func()) {
	return beginWait(ctx, events.AwaitsForge, "waits for the forge to answer")
}
