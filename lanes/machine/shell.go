package machine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/proc"
	"landfall/internal/runner"
	"landfall/internal/sandbox"
)

const (
	// maxOutput bounds what is kept of a command's output.
	maxOutput = 1 << 20
	// candidateBranch is the branch of a gate's copy that is not at the base.
	candidateBranch = "impl/candidate"
)

// A Shell runs the project's commands in one working copy, confined.
type Shell struct {
	Copy *gitexec.Copy
	// Env is added to the environment of each command.
	Env []string

	machine *Machine
	kind    sandbox.Kind
	// preamble is run before each command, in the same shell.
	preamble string
	isSetup  bool
}

// An Exit is what the host saw of one command.
type Exit struct {
	Process proc.Result
	Result  events.Result
	Cause   events.Cause
	Output  *proc.Capture
	// Report is what the test runners said. It and the fields below are set only by RunTests.
	Report events.TestReport

	starts          []runner.Start
	unbuilt, direct bool
	sandbox         *sandbox.Run
	// setup is how long gate.setup took first, and sharedSetup is set if an earlier one served.
	setup       time.Duration
	sharedSetup bool
	// beside is an earlier try, which failed beside other runs.
	beside *Exit
}

// Green reports whether the command succeeded.
func (x Exit) Green() bool { return x.Result == events.Green }

func (x Exit) failed() bool { return events.CommandRun{Result: x.Result, Cause: x.Cause}.Failed() }

// Refused returns a sentence that names the addresses which the sandbox kept from the command, or "" if there are none.
func (x Exit) Refused() string { return x.sandbox.Refused() }

// SandboxAdvice returns the lines for [sandbox] that may let a failed command pass. It must have run on the base.
func (x Exit) SandboxAdvice(command string) []string {
	return x.sandbox.Advise(command, string(x.Output.Bytes())+"\n"+x.Excerpt())
}

// InGateCopy calls use with a shell in a clean copy for a kind of code, which is any but a worker's.
func (m *Machine) InGateCopy(ctx context.Context, kind sandbox.Kind, checkout gitexec.Checkout, use func(Shell) error) error {
	pool := m.gateCopies[kind]
	c, err := pool.Lend(ctx, m.withBranches(ctx, checkout))
	if err != nil {
		return err
	}
	defer pool.Put(c)
	return m.withShell(c, kind, use)
}

// InTurnCopy calls use with a shell in a worker's copy, as that is.
func (m *Machine) InTurnCopy(c *gitexec.Copy, use func(Shell) error) error {
	return m.withShell(c, sandbox.Agent, use)
}

func (m *Machine) withShell(c *gitexec.Copy, kind sandbox.Kind, use func(Shell) error) error {
	if m.slots == nil { // A nested machine uses the slot in its environment.
		return use(Shell{Copy: c, machine: m, kind: kind})
	}
	slot, free, err := m.slots.take()
	if err != nil {
		return err
	}
	defer free()
	return use(Shell{Copy: c, Env: []string{slot}, machine: m, kind: kind})
}

// ResetCopy checks out a commit in a copy, with the branches that a person's clone would have.
func (m *Machine) ResetCopy(ctx context.Context, c *gitexec.Copy, to gitexec.Checkout) error {
	return c.Reset(ctx, m.withBranches(ctx, to))
}

// withBranches adds those branches to a checkout. The base branch names its Base, which is by default its Head.
func (m *Machine) withBranches(ctx context.Context, to gitexec.Checkout) gitexec.Checkout {
	p := m.Policy
	to.BaseBranch, to.Base = p.Base, cmp.Or(to.Base, to.Head)
	if to.Head == to.Base {
		to.Branch = cmp.Or(to.Branch, p.Base)
	}
	to.Branch = cmp.Or(to.Branch, candidateBranch)
	if p.Remote == "" {
		return to
	}
	refs := map[gitexec.Ref]events.SHA{gitexec.RemoteBranch(p.Remote, p.Base): to.Base}
	if p.Forge.Trunk != "" {
		// After an error, the copy gets the repository's own remote-tracking branch.
		if trunk, err := m.repo.Remote(p.Remote).LastKnown(ctx, p.Forge.Trunk); err == nil {
			refs[gitexec.Branch(p.Forge.Trunk)], refs[gitexec.RemoteBranch(p.Remote, p.Forge.Trunk)] = trunk, trunk
		}
	}
	maps.Copy(refs, to.Refs)
	to.Refs = refs
	return to
}

// Run runs one command line within gate.timeout. An error means that ctx ended or the machinery failed.
func (sh Shell) Run(ctx context.Context, command string) (Exit, error) {
	return sh.runWithin(ctx, command, time.Duration(sh.machine.Policy.Gate.Timeout), nil)
}

// runWithin is Run with another time limit, and with the test runners' hooks unless those are nil.
func (sh Shell) runWithin(ctx context.Context, command string, timeout time.Duration, hooks *runner.Hooks) (Exit, error) {
	m := sh.machine
	output := proc.NewCapture(maxOutput, m.Masker, nil)
	access := sandbox.Access{Kind: sh.kind, Setup: sh.isSetup, Write: []string{sh.Copy.Dir}, Temp: sh.Copy.Temp, Env: sh.Env}
	if hooks != nil {
		access.Read = hooks.Readable()
	}
	run, err := m.sandbox.For(access)
	if err != nil {
		return Exit{}, err
	}
	env := run.Env
	if hooks != nil {
		env = hooks.Env(env)
	}
	result, err := m.procs.Run(ctx, proc.Spec{
		Args: proc.Shell(sh.preamble + command), Dir: sh.Copy.Dir, Env: env, Stdout: output, Stderr: output, Timeout: timeout, Confine: run.Rules,
	})
	if err != nil {
		return Exit{}, errors.Wrapf(err, "run %q", command)
	}
	if result.End == proc.Stopped {
		return Exit{}, errors.CombineErrors(context.Cause(ctx), errors.Newf("%q was stopped", command))
	}
	x := exitOf(result, output, timeout)
	x.sandbox = run
	return x, nil
}

// exitOf tells a command that passed or failed from one that ended without a result. It notes a timeout in the output.
func exitOf(process proc.Result, output *proc.Capture, timeout time.Duration) Exit {
	x := Exit{Process: process, Output: output, Result: events.CouldNotRun}
	switch {
	case process.End == proc.TimedOut:
		x.Cause = events.CauseTimeout
		_, _ = fmt.Fprintf(output, "\n[stopped after %s]\n", timeout)
	case process.KillSignal() != 0:
		x.Cause = events.CauseKilled
	case process.Crashed():
		x.Cause = events.CauseCrash
	case process.Code == 0:
		x.Result = events.Green
	default:
		x.Result = events.Red
	}
	return x
}

// MergeOptions has each of the user's merge drivers run as a gate does: confined, in a copy of the side that is merged into.
func (m *Machine) MergeOptions(kind sandbox.Kind) *gitexec.MergeOptions {
	return &gitexec.MergeOptions{
		Union: m.Policy.Merge.Union,
		RunDriver: func(ctx context.Context, call gitexec.DriverCall) (result gitexec.DriverResult, _ error) {
			err := m.InGateCopy(ctx, kind, gitexec.Checkout{Head: call.Onto}, func(sh Shell) (err error) {
				result, err = call.Run(sh.Copy, func(command string) (bool, error) {
					x, err := sh.Run(ctx, command)
					return x.Green(), err
				})
				return err
			})
			return result, err
		},
	}
}
