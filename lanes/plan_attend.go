package lanes

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/lanes/ledger"
	"landfall/projections"
)

// An Attendance is a command's wait for turns of the plan stage.
type Attendance struct {
	// Owns picks the jobs that are waited for, and Progress says how they stand.
	Owns     func(projections.Job) bool
	Progress func(*projections.State, time.Time) *projections.Wait
	// Tell is called with the progress whenever that changes.
	Tell func(projections.Wait)
}

// Attend returns when the jobs have ended or are held. If no other process
// drives the repository it runs them itself, and nothing else.
func (f *Fleet) Attend(ctx context.Context, a Attendance) error {
	var told string
	var wait *projections.Wait
	moving := func() bool {
		wait = ledger.Read(f.Ledger, func(s *projections.State) *projections.Wait { return a.Progress(s, time.Now()) })
		if wait.Moving() && wait.Code != projections.WaitQueued && wait.Message != told {
			told = wait.Message
			a.Tell(*wait)
		}
		return wait.Moving()
	}
	for {
		if err := errors.CombineErrors(ctx.Err(), f.CatchUp(ctx)); err != nil || !moving() {
			return err
		}
		if !f.Driven() {
			if err := f.driveOnly(ctx, a.Owns, func(Report) { moving() }); err != nil || !moving() {
				return err
			}
		}
		rest(ctx, max(reportPace, time.Until(wait.Until)))
	}
}

func (f *Fleet) driveOnly(ctx context.Context, only func(projections.Job) bool, report func(Report)) error {
	lock, err := TakeDriveLock(ctx, f.Repo)
	if err != nil {
		if _, driven := RunningDriver(f.Repo); driven {
			return nil // Another process came first, and will run the jobs.
		}
		return err
	}
	defer lock.Release()
	lock.driver.Planning = true
	return f.Drive(ctx, lock, DriveOptions{Only: only, Report: report})
}
