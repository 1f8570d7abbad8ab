// Package graceful has the context helpers by which a process stops without losing work.
package graceful

import (
	"context"
	"sync"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events/log/natsretry"
)

// Period is how long a job has to save its work and record its outcome. In a process that is
// stopping, a remote or a log that does not answer gets only a few seconds of it.
const Period = 2 * time.Minute

// Context returns the context for a step that must finish even if ctx ends. It ends after Period.
func Context(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), Period)
}

// LogError returns the error of a write to the log that was made under Context.
// A write that used up the whole Period is reported as natsretry.ErrUnreachable.
func LogError(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return natsretry.Unreachable(Period, err)
	}
	return err
}

// IgnoreIfStopped returns err, or nil if ctx has ended: being stopped during start-up is not a failure.
func IgnoreIfStopped(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// Sleep waits for d or until ctx ends, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Go runs work in a goroutine. The function that it returns cancels the work's context, and waits for it to return.
func Go(ctx context.Context, work func(context.Context)) (join func()) {
	ctx, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	done.Go(func() { work(ctx) })
	return func() {
		cancel()
		done.Wait()
	}
}
