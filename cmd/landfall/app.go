package main

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"landfall/gitexec"
	"landfall/internal/clock"
	"landfall/internal/term"
	"landfall/lanes/fleet"
	"landfall/projections"
)

// An app is what every command is given: where it runs, and where it prints.
type app struct {
	dir   string
	json  bool
	clock clock.Clock
	// out takes results, and progress everything else.
	out, progress *term.Printer

	// These are opened when first asked for, and closed when the command ends.
	openRepo  *gitexec.Repo
	openFleet *fleet.Fleet
	// driveLock is given up last, since `daemon stop` takes that for the end of the daemon.
	driveLock *fleet.DriveLock
}

func (a *app) repo(ctx context.Context) (*gitexec.Repo, error) {
	if a.openRepo == nil {
		repo, err := gitexec.Open(ctx, a.dir)
		if err != nil {
			return nil, usageError(err, "")
		}
		a.openRepo = repo
	}
	return a.openRepo, nil
}

func (a *app) fleet(ctx context.Context) (*fleet.Fleet, error) {
	repo, err := a.repo(ctx)
	if err == nil && a.openFleet == nil {
		// A cluster without a leader, for one, keeps every request waiting for minutes.
		end := a.announceIfSlow("waiting for the log")
		a.openFleet, err = fleet.Open(ctx, repo, a.clock)
		end()
	}
	return a.openFleet, err
}

// fleetWithoutState reaches the log without folding it, for a command that reads it from the start.
func (a *app) fleetWithoutState(ctx context.Context) (*fleet.Fleet, error) {
	repo, err := a.repo(ctx)
	if err == nil {
		a.openFleet, err = fleet.Connect(ctx, repo, a.clock)
	}
	return a.openFleet, err
}

// refreshedFleet returns the fleet, with the log brought up to date with the base.
func (a *app) refreshedFleet(ctx context.Context) (*fleet.Fleet, error) {
	f, err := a.fleet(ctx)
	if err != nil {
		return nil, err
	}
	return f, f.Refresh(ctx)
}

// preview returns the state with the board as it is now, for a command that appends nothing.
func (a *app) preview(ctx context.Context) (*projections.State, error) {
	f, err := a.fleet(ctx)
	if err != nil {
		return nil, err
	}
	return f.PreviewForDisplay(ctx)
}

func (a *app) close() {
	if a.openFleet != nil {
		a.openFleet.Close()
	}
	if a.openRepo != nil {
		a.openRepo.Close()
	}
	if a.driveLock != nil {
		a.driveLock.Release()
	}
	a.openFleet, a.openRepo, a.driveLock = nil, nil, nil
}

// printResult prints a command's result: as JSON if that was asked for, and otherwise by text.
func printResult[T any](a *app, value T, text func()) error {
	if a.json {
		return term.JSON(a.out, value)
	}
	text()
	return nil
}

// notef tells the user something that is not the command's result.
func (a *app) notef(format string, args ...any) {
	_ = a.out.Flush()
	a.progress.Linef(format, args...)
	_ = a.progress.Flush()
}

// stillRunningInterval is how often a command that waits for something slow says so.
const stillRunningInterval = 10 * time.Second

// announceSlowStep says that something slow has begun, and repeats that until end is called. Nothing else may print until end has returned.
func (a *app) announceSlowStep(doing string) (end func()) {
	a.notef("%s…", doing)
	return a.announceIfSlow(doing)
}

// announceIfSlow is meanwhile for something that is usually quick, and so says nothing at first.
func (a *app) announceIfSlow(doing string) (end func()) {
	began, ended := time.Now(), make(chan struct{})
	var printer sync.WaitGroup
	printer.Go(func() {
		for {
			select {
			case <-ended:
				return
			case <-time.After(stillRunningInterval):
				a.notef("still %s, after %s", doing, time.Since(began).Round(time.Second))
			}
		}
	})
	return func() {
		close(ended)
		printer.Wait()
	}
}

// path resolves a file's name as if the command had been started in its -C folder.
func (a *app) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(a.dir, name)
}
