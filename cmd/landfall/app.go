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

// An app is the environment that every command runs in: its folder, its output, and the repository and fleet that it
// has opened.
type app struct {
	dir   string
	json  bool
	clock clock.Clock
	// out is stdout, for the command's result. progress is stderr, for everything else.
	out, progress *term.Printer

	// These are opened when first asked for, and closed when the command ends.
	openRepo  *gitexec.Repo
	openFleet *fleet.Fleet
	// driveLock is released last, because `daemon stop` treats its release as the end of the daemon.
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
		// Opening can take minutes, for example while a cluster has no leader.
		end := a.announceIfSlow("waiting for the log")
		a.openFleet, err = fleet.Open(ctx, repo, a.clock)
		end()
	}
	return a.openFleet, err
}

// fleetWithoutState connects to the log but does not fold it into a state. It is for commands that read the log from
// the start.
func (a *app) fleetWithoutState(ctx context.Context) (*fleet.Fleet, error) {
	repo, err := a.repo(ctx)
	if err == nil {
		a.openFleet, err = fleet.Connect(ctx, repo, a.clock)
	}
	return a.openFleet, err
}

// refreshedFleet returns the fleet, after recording in the log any change to the base and the board.
func (a *app) refreshedFleet(ctx context.Context) (*fleet.Fleet, error) {
	f, err := a.fleet(ctx)
	if err != nil {
		return nil, err
	}
	return f, f.Refresh(ctx)
}

// preview returns the state as it would be if the current board were recorded. It appends nothing to the log.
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

// printResult prints a command's result. With --json it prints value, and otherwise it calls printText.
func printResult[T any](a *app, value T, printText func()) error {
	if a.json {
		return term.JSON(a.out, value)
	}
	printText()
	return nil
}

// notef prints a line to stderr at once. It flushes stdout first, so that the two stay in order on a terminal.
func (a *app) notef(format string, args ...any) {
	_ = a.out.Flush()
	a.progress.Linef(format, args...)
	_ = a.progress.Flush()
}

// stillRunningInterval is how often a command prints that a slow step is still running.
const stillRunningInterval = 10 * time.Second

// announceSlowStep prints that a step has begun, and then that it is still running until end is called. Nothing else
// may print until end has returned.
func (a *app) announceSlowStep(doing string) (end func()) {
	a.notef("%s…", doing)
	return a.announceIfSlow(doing)
}

// announceIfSlow is like announceSlowStep for a step that is usually quick: it prints nothing for the first interval.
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
