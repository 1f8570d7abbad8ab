package machine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/notify"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
	"landfall/lanes/faults"
)

// This file runs the commands that act for the operator, and so get the operator's credentials: releases and notifications.

// RunReleaseCommand runs a deploy, smoke or rollback command in a clean copy of the commit being promoted.
// No gate or agent ever uses that copy, so nothing that they left behind is deployed.
func (m *Machine) RunReleaseCommand(ctx context.Context, intent events.PromotionIntent, command string) Exit {
	output, timeout := proc.NewCapture(maxOutput, m.Masker, nil), time.Duration(m.Policy.Release.Timeout)
	result, err := m.runInReleaseCopy(ctx, intent, proc.Spec{
		Args: proc.Shell(command), Stdout: output, Stderr: output, Timeout: timeout, StopSignal: syscall.SIGTERM,
	})
	switch {
	case err != nil:
		// A smoke test that cannot start leaves a deploy unchecked, so this is a result, and leads to the rollback.
		_, _ = fmt.Fprintln(output, faults.Message(err))
		result.Code = -1
		return Exit{Process: result, Result: events.CouldNotRun, Cause: events.CauseSetup, Output: output}
	case result.End == proc.Stopped:
		return Exit{Process: result, Result: events.CouldNotRun, Cause: events.CauseKilled, Output: output}
	default:
		return exitOf(result, output, timeout)
	}
}

func (m *Machine) runInReleaseCopy(ctx context.Context, intent events.PromotionIntent, spec proc.Spec) (none proc.Result, err error) {
	pool, err := m.repo.OpenPool(m.folders.releaseCopies(), gitexec.PoolOptions{})
	if err != nil {
		return none, err
	}
	c, err := pool.Get(ctx)
	if err != nil {
		return none, err
	}
	defer pool.Put(c)
	if err := m.ResetCopy(ctx, c, gitexec.Checkout{Head: intent.Commit, Branch: intent.Branch}); err != nil {
		return none, err
	}
	slot, free, err := m.slots.take()
	if err != nil {
		return none, err
	}
	defer free()
	options, err := m.releaseSandbox()
	if err != nil {
		return none, err
	}
	spec.Dir = c.Dir
	spec.Confine, spec.Env = sandbox.ForRelease(options, sandbox.Access{Write: []string{c.Dir}, Temp: c.Temp, Env: []string{
		slot, "LANDFALL_SHA=" + string(intent.Commit), "LANDFALL_PREVIOUS_SHA=" + string(intent.Previous), "LANDFALL_BRANCH=" + intent.Branch,
		"LANDFALL_TAG=" + intent.Tag,
	}})
	return m.procs.Run(ctx, spec)
}

// releaseSandbox hides whatever would let a command append to the log. A release's commands may use everything else.
func (m *Machine) releaseSandbox() (sandbox.Options, error) {
	state, err := stateHome()
	hide := []string{m.fleet.NATS.Creds, m.fleet.NATS.Key}
	if dir, err := os.UserConfigDir(); err == nil {
		hide = append(hide, filepath.Join(dir, "landfall"))
	}
	environ := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return !m.fleet.Embedded() && strings.Contains(pair, m.fleet.NATS.URL)
	})
	return sandbox.Options{
		Policy: m.Policy.Sandbox, Checkouts: m.repo.Worktrees(), GitDir: m.repo.CommonDir, Readable: m.repo.ReadableDirs(),
		StateDir: state, WorkRoot: m.folders.Copies, Hide: hide, Environ: environ,
	}, err
}

// NotifyCommand returns the sender that runs notifications.command. It copies the command's scripts now, when the config
// is read, so that a later change of branch in the checkout does not change them. If that fails, every send fails.
func (m *Machine) NotifyCommand(command string) notify.Sender {
	checkouts := m.repo.Worktrees()
	workdir := notify.Workdir{
		Dir: filepath.Join(m.folders.State, "notify"),
		Env: sandbox.ForNotifier(sandbox.Options{Environ: os.Environ(), Checkouts: checkouts, StateDir: m.folders.State}),
	}
	if err := errors.Join(workdir.CheckCommand(command, checkouts), workdir.Populate(m.repo.Root, m.Policy.Gate.Protected)); err != nil {
		return func(context.Context, notify.Message) error { return err }
	}
	return notify.Command(m.procs, m.Masker, command, workdir)
}
