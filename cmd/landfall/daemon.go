package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/fleet"
)

type daemonCmd struct {
	Start  daemonStartCmd  `cmd:"" help:"Start the daemon, and return once it is taking jobs."`
	Stop   daemonStopCmd   `cmd:"" help:"Stop the daemon, saving the work of running turns, and wait for it to end."`
	Status daemonStatusCmd `cmd:"" help:"Say whether the daemon is running. Exits 1 if it is not."`
}

type daemonState struct {
	Running bool `json:"running"`
	*fleet.Driver
	Log string `json:"log"`
}

func daemonLogPath(repo *gitexec.Repo) string { return filepath.Join(fleet.Dir(repo), "daemon.log") }

// daemonStderrPath is the file that receives the daemon's stderr. It gets only the error that ended the daemon, or a
// crash's stack trace.
func daemonStderrPath(repo *gitexec.Repo) string { return filepath.Join(fleet.Dir(repo), "daemon.err") }

// printDaemonState prints whether a daemon is running. ifStopped is the message for when none is.
func (a *app) printDaemonState(repo *gitexec.Repo, ifStopped string) (running bool, err error) {
	state := daemonState{Log: daemonLogPath(repo)}
	if driver, running := fleet.RunningDriver(repo); running {
		state.Running, state.Driver = true, &driver
	}
	return state.Running, printResult(a, state, func() {
		switch {
		case state.Running && state.Planning:
			a.out.Linef("Process %d is waiting for the planner, and works on no story. It is not a daemon.", state.PID)
		case state.Running && state.StandsByFor != "":
			a.out.Linef("The daemon is running as process %d, and stands by: %s drives. Its output is in %s.", state.PID, state.StandsByFor, state.Log)
		case state.Running:
			a.out.Linef("The daemon is running as process %d, since %s. Its output is in %s.", state.PID, state.Since.Local().Format(time.DateTime), state.Log)
		default:
			a.out.Linef("%s", ifStopped)
		}
	})
}

type daemonStartCmd struct {
	Log logFlags `embed:""`
}

func (c daemonStartCmd) Run(ctx context.Context, a *app) error {
	repo, err := a.repo(ctx)
	if err != nil {
		return err
	}
	// Check the config, the log and the lock first, so that an error is printed here instead of ending the daemon.
	if _, err := config.Load(repo.Root); err != nil {
		return err
	}
	if _, err := a.fleet(ctx); err != nil {
		return err
	}
	lock, err := fleet.TakeDriveLock(ctx, repo)
	if err != nil {
		return err
	}
	lock.Release()
	a.openFleet.Close()
	a.openFleet = nil

	daemon, err := spawnDaemon(repo, c.Log.Format)
	if err != nil {
		return err
	}
	end := a.announceIfSlow("waiting for the daemon to start taking jobs (see " + daemonLogPath(repo) + ")")
	err = awaitDaemon(ctx, repo, daemon)
	end()
	if err == nil {
		_, err = a.printDaemonState(repo, "")
	}
	return err
}

// awaitDaemon waits until the daemon is ready to take jobs. If it exits first, the error contains its stderr.
func awaitDaemon(ctx context.Context, repo *gitexec.Repo, daemon *exec.Cmd) error {
	exited := make(chan error, 1)
	go func() { exited <- daemon.Wait() }()
	for {
		if driver, running := fleet.RunningDriver(repo); running && driver.Ready && driver.PID == daemon.Process.Pid {
			return nil
		}
		select {
		case waitErr := <-exited:
			output, _ := os.ReadFile(daemonStderrPath(repo))
			return errors.Newf("the daemon exited while starting (%v):\n%s", waitErr, output)
		case <-ctx.Done():
			return errors.WithHint(errors.New("interrupted while the daemon was starting"), "check whether it started with `landfall daemon status`")
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func spawnDaemon(repo *gitexec.Repo, format logFormat) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, errors.WithStack(err)
	}
	_ = os.Rename(daemonStderrPath(repo), daemonStderrPath(repo)+".1")
	output, err := os.OpenFile(daemonStderrPath(repo), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer func() { _ = output.Close() }()
	daemon := exec.Command(self, "drive", "--loop", "--log-format", string(format), "--log-file", daemonLogPath(repo))
	daemon.Dir, daemon.Stderr = repo.Root, output
	daemon.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return daemon, errors.WithStack(daemon.Start())
}

type daemonStopCmd struct{}

func (daemonStopCmd) Run(ctx context.Context, a *app) error {
	repo, err := a.repo(ctx)
	if err != nil {
		return err
	}
	message := "No daemon is running."
	if driver, running := fleet.RunningDriver(repo); running {
		if machine, _ := os.Hostname(); driver.PID == 0 || driver.Machine != machine {
			return errors.WithHint(errors.Newf("the daemon is just starting, or runs on another machine (%q)", driver.Machine), "try again in a moment, or run this on that machine")
		}
		if err := syscall.Kill(driver.PID, syscall.SIGTERM); err != nil && !errors.Is(err, syscall.ESRCH) {
			return errors.Wrapf(err, "stop process %d", driver.PID)
		}
		if err := fleet.AwaitNoDriver(ctx, repo); err != nil {
			return err
		}
		message = "The daemon has stopped."
	}
	_, err = a.printDaemonState(repo, message)
	return err
}

type daemonStatusCmd struct{}

func (daemonStatusCmd) Run(ctx context.Context, a *app) error {
	repo, err := a.repo(ctx)
	if err != nil {
		return err
	}
	if running, err := a.printDaemonState(repo, "No daemon is running. Start one with `landfall daemon start`."); running || err != nil {
		return err
	}
	return errReported
}
