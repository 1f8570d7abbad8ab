package lanes

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events/log/natsretry"
	"landfall/lanes/fleet"
	"landfall/lanes/jobs"
)

// runUntilStopped runs the main loop of a process. Once ctx has ended, that gives up within seconds on a remote or a log that
// does not answer. What it then leaves open is recovered at the next start, as after a crash, and is no failure.
func runUntilStopped(ctx context.Context, f *fleet.Fleet, r *reporter, run func() error) error {
	defer context.AfterFunc(ctx, func() {
		f.Refs.Shutdown()
		f.Log.Shutdown()
	})()
	err := run()
	if ctx.Err() != nil && errors.Is(err, natsretry.ErrUnreachable) {
		r.note("stopped while the log is out of reach: the next start records what was under way")
		return nil
	}
	return err
}

// jobsContext returns the context for jobs. It ends when ctx does, but with jobs.ErrStopping as its cause, so that they know why they are stopped.
func jobsContext(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	unhook := context.AfterFunc(ctx, func() { stop(jobs.ErrStopping) })
	return running, func(cause error) {
		unhook()
		stop(cause)
	}
}
