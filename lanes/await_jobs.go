package lanes

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/lanes/fleet"
	"landfall/lanes/graceful"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// AwaitOptions say which planning jobs a command waits for.
type AwaitOptions struct {
	// Owns picks the jobs, and Progress says how they stand.
	Owns     func(projections.Job) bool
	Progress func(*projections.State, time.Time) *projections.Wait
	// OnProgress is called whenever the progress changes.
	OnProgress func(projections.Wait)
}

// AwaitJobs returns when the jobs have ended or are blocked. If no other process
// drives the repository, it runs them itself, and nothing else.
func AwaitJobs(ctx context.Context, f *fleet.Fleet, opts AwaitOptions) error {
	var reported string
	var wait *projections.Wait
	moving := func() bool {
		wait = ledger.Read(f.Ledger, func(s *projections.State) *projections.Wait { return opts.Progress(s, f.Clock.Now()) })
		if wait.Moving() && wait.Code != projections.WaitQueued && wait.Message != reported {
			reported = wait.Message
			opts.OnProgress(*wait)
		}
		return wait.Moving()
	}
	for {
		if err := errors.CombineErrors(ctx.Err(), f.Ledger.CatchUp(ctx)); err != nil || !moving() {
			return err
		}
		if !f.Driven() {
			if err := driveOnly(ctx, f, opts.Owns, func(Report) { moving() }); err != nil || !moving() {
				return err
			}
		}
		graceful.Sleep(ctx, max(reportDelay, f.Clock.Until(wait.Until)))
	}
}

func driveOnly(ctx context.Context, f *fleet.Fleet, only func(projections.Job) bool, report func(Report)) error {
	lock, err := fleet.TakeDriveLock(ctx, f.Repo)
	if err != nil {
		if _, driven := fleet.RunningDriver(f.Repo); driven {
			return nil // Another process came first, and will run the jobs.
		}
		return err
	}
	defer lock.Release()
	if err := lock.Update(func(driver *fleet.Driver) { driver.Planning = true }); err != nil {
		return err
	}
	return Drive(ctx, f, lock, DriveOptions{Only: only, Report: report})
}
