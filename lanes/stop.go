package lanes

import (
	"context"
	"sync"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events/log/natsretry"
)

// grace is how long a job has to save its work and record its outcome. In a process that is
// stopping, a remote or a log that does not answer gets only a few seconds of it.
const grace = 2 * time.Minute

// The causes for which a job is stopped.
var (
	errUnwanted   = errors.New("its story was withdrawn or changed")
	errOverBudget = errors.New("it passed a token budget")
	errNewPolicy  = errors.New("the policy changed")
	errStopping   = errors.New("drive was stopped")
)

// UnlessStopped returns the error of a step that starts a drive, unless ctx has ended: being stopped is not a failure.
func UnlessStopped(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// stoppable runs the main loop of a process. Once ctx has ended, that gives up within seconds on a remote or a log that
// does not answer. What it then leaves open is recovered at the next start, as after a crash, and is no failure.
func (f *Fleet) stoppable(ctx context.Context, r *reporter, run func() error) error {
	defer context.AfterFunc(ctx, func() {
		f.shutdown.Begin()
		f.Log.Shutdown()
	})()
	err := run()
	if ctx.Err() != nil && errors.Is(err, natsretry.ErrUnreachable) {
		r.note("stopped while the log is out of reach: the next start records what was under way")
		return nil
	}
	return err
}

// outlasts reports whether err says only that an outside server has been out of reach for minutes,
// and if so tells the operator. A process that is meant to stay then starts its work again.
func (r *reporter) outlasts(err error) bool {
	away := errors.Is(err, natsretry.ErrUnreachable)
	if away {
		r.note("the cluster has been out of reach for minutes, and Landfall keeps trying")
	}
	return away
}

// withGrace returns the context for a step that must be finished even if ctx ends.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), grace)
}

// overdue returns the error of a write to the log, and names the cause of one that used up its grace.
func overdue(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return natsretry.Unreachable(grace, err)
	}
	return err
}

// outlive returns the context for jobs. It outlives ctx only so that they can be told why they are stopped.
func outlive(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	unhook := context.AfterFunc(ctx, func() { stop(errStopping) })
	return running, func(cause error) {
		unhook()
		stop(cause)
	}
}

// rest waits for d, and reports whether ctx is still going.
func rest(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// background runs work in a goroutine. The function that it returns ends the work's context, and waits for it.
func background(ctx context.Context, work func(context.Context)) (join func()) {
	ctx, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	done.Go(func() { work(ctx) })
	return func() {
		cancel()
		done.Wait()
	}
}
