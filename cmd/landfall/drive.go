package main

import (
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/lanes"
	"landfall/lanes/fleet"
	"landfall/lanes/graceful"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/wording"
)

type driveCmd struct {
	Loop  bool   `help:"Keep running when there is nothing to do, until stopped."`
	Ticks uint   `placeholder:"N" help:"Start no job after N seconds, and exit when the running jobs have ended."`
	Until string `placeholder:"TIME" help:"Keep running until a time of day (07:30) or a date (2026-03-14T18:00), or for a duration (8h, 2d)."`

	Log     logFlags `embed:""`
	LogFile string   `placeholder:"FILE" help:"Write progress to FILE, which is rotated, instead of stderr."`
}

func (c driveCmd) Run(ctx context.Context, a *app) error {
	log, err := a.openLog(c.Log.Format, c.LogFile)
	if err != nil {
		return err
	}
	err = c.run(ctx, a, log.show)
	log.end(err)
	return err
}

func (c driveCmd) run(ctx context.Context, a *app, show func(lanes.Report)) error {
	driving := ctx
	if c.Until != "" {
		end, err := future.parseTime(c.Until, time.Now())
		if err != nil {
			return err
		}
		var cancel context.CancelFunc
		driving, cancel = withWallClockDeadline(ctx, end)
		defer cancel()
	}
	// Opening the log ignores the --until deadline, because the final summary needs the log.
	if _, err := a.fleet(ctx); err != nil {
		return graceful.IgnoreIfStopped(ctx, err)
	}
	status, err := a.drive(driving, lanes.DriveOptions{Loop: c.Loop || c.Until != "", Ticks: int(c.Ticks), Report: show})
	if err != nil {
		return err
	}
	if err := printResult(a, status, func() { a.printSummary(status) }); err != nil {
		return err
	}
	if len(status.Attention) > 0 && ctx.Err() == nil {
		return errWaiting
	}
	return nil
}

// drive runs the fleet and returns its final status. Unless opts.Report is set, it shows progress on stderr.
func (a *app) drive(ctx context.Context, opts lanes.DriveOptions) (projections.Status, error) {
	f, err := a.fleet(ctx)
	if err != nil {
		return projections.Status{}, err
	}
	if a.driveLock, err = fleet.TakeDriveLock(context.WithoutCancel(ctx), f.Repo); err != nil {
		return projections.Status{}, err
	}
	stopWatching := func() {}
	if opts.Report == nil {
		progress := &driveProgress{Printer: a.progress, layout: time.TimeOnly}
		opts.Report, stopWatching = progress.show, progress.watch(ctx)
	}
	err = lanes.Drive(ctx, f, a.driveLock, opts)
	stopWatching()
	return ledger.Read(f.Ledger, func(s *projections.State) projections.Status { return s.Status(a.clock.Now()) }),
		errors.CombineErrors(err, a.progress.Flush())
}

// withWallClockDeadline returns a context that is cancelled when the wall clock reaches end. context.WithDeadline uses
// the monotonic clock, so it would be late by as long as the machine was suspended.
func withWallClockDeadline(ctx context.Context, end time.Time) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for end = end.Round(0); ctx.Err() == nil && time.Until(end) > 0; {
			select {
			case <-ctx.Done():
			case <-time.After(min(time.Until(end), time.Second)):
			}
		}
	}()
	return ctx, cancel
}

// printSummary prints what needs a person, the number of stories in each state, and when a postponed story can
// continue.
func (a *app) printSummary(status projections.Status) {
	a.printAttention(status.Attention, a.clock.Now())
	a.out.Linef("%s", storyCounts(status))
	if i := slices.IndexFunc(status.Stories, func(st projections.StoryView) bool {
		return st.Reason != nil && !st.Reason.Until.IsZero()
	}); i >= 0 {
		st := status.Stories[i]
		a.out.Linef("%s: %s\nRun drive again after %s, or leave it running with --loop.",
			st.ID, wording.FirstLine(st.Reason.Message), st.Reason.Until.Local().Format(time.DateTime))
	}
}
