package lanes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
	"landfall/lanes/wholefile"
	"landfall/projections"
)

const (
	// maxOutput bounds what is kept of a command's output, and maxExcerpt what an event quotes of it.
	maxOutput  = 1 << 20
	maxExcerpt = 2 << 10
)

// A shell runs the project's commands in one working copy, confined.
type shell struct {
	*Machine
	copy *gitexec.Copy
	kind sandbox.Kind
	env  []string
}

// An exit is what the host saw of one command.
type exit struct {
	ran    proc.Result
	result events.Result
	cause  events.Cause
	output *proc.Capture
}

func (x exit) green() bool { return x.result == events.Green }

func (x exit) excerpt() string { return x.output.Tail(maxExcerpt) }

// run runs one command line. An error means that ctx ended or the machinery failed.
func (sh shell) run(ctx context.Context, command string, timeout time.Duration) (exit, error) {
	output := proc.NewCapture(maxOutput, sh.masker, nil)
	confine, env := sh.sandbox.For(sandbox.Access{Kind: sh.kind, Write: []string{sh.copy.Dir}, Temp: sh.copy.Temp, Env: sh.env})
	result, err := sh.procs.Run(ctx, proc.Spec{
		Args: proc.Shell(command), Dir: sh.copy.Dir, Env: env, Stdout: output, Stderr: output, Timeout: timeout, Confine: confine,
	})
	if err != nil {
		return exit{}, errors.Wrapf(err, "run %q", command)
	}
	if result.End == proc.Stopped {
		return exit{}, errors.CombineErrors(context.Cause(ctx), errors.Newf("%q was stopped", command))
	}
	x := exit{ran: result, output: output}
	x.result, x.cause = classify(result)
	if x.cause == events.CauseTimeout {
		_, _ = fmt.Fprintf(output, "\n[stopped after %s]\n", timeout)
	}
	return x, nil
}

// classify tells an answer from a command that gave none.
func classify(ran proc.Result) (events.Result, events.Cause) {
	switch {
	case ran.End == proc.TimedOut:
		return events.CouldNotRun, events.CauseTimeout
	case ran.KillSignal() != 0:
		return events.CouldNotRun, events.CauseKilled
	case ran.Crashed():
		return events.CouldNotRun, events.CauseCrash
	case ran.Code == 0:
		return events.Green, ""
	default:
		return events.Red, ""
	}
}

// A setupStamp says what gate.setup last prepared a copy for.
type setupStamp struct {
	Settings events.Digest
	Tree     events.SHA
	// Kept are the folders of gate.keep that the set-up left.
	Kept []string
}

func (sh shell) stampPath() string { return filepath.Join(sh.copy.NotesDir, "setup.json") }

// setUp runs gate.setup, unless what it made for the same dependency files is still there.
func (sh shell) setUp(ctx context.Context, tree events.SHA) (exit, error) {
	if sh.policy.Gate.Setup == "" || sh.stillSetUp(ctx, tree) {
		return exit{result: events.Green}, nil
	}
	_ = os.Remove(sh.stampPath())
	// A set-up counts for a later run only if the reset between them leaves all that it made.
	survives := func() bool { return false }
	if len(sh.policy.Gate.Keep) > 0 {
		survives = sh.copy.WatchWrites()
	}
	x, err := sh.run(ctx, sh.policy.Gate.Setup, time.Duration(sh.policy.Gate.Timeout))
	if err != nil || !x.green() || !survives() {
		return x, err
	}
	return x, wholefile.WriteJSON(sh.stampPath(), setupStamp{Settings: sh.policy.GateKey(""), Tree: tree, Kept: sh.kept()})
}

// excludeSetup keeps what the set-up has changed from passing for the work of whoever uses the copy next. It returns the paths.
func (sh shell) excludeSetup(ctx context.Context) ([]string, error) {
	if sh.policy.Gate.Setup == "" {
		return nil, nil
	}
	return sh.copy.ExcludeSetup(ctx)
}

func (sh shell) stillSetUp(ctx context.Context, tree events.SHA) bool {
	stamp, stamped := wholefile.ReadJSON[setupStamp](sh.stampPath())
	if !stamped || stamp.Settings != sh.policy.GateKey("") {
		return false
	}
	if kept := sh.kept(); slices.ContainsFunc(stamp.Kept, func(name string) bool { return !slices.Contains(kept, name) }) {
		return false
	}
	changes, err := sh.Repo.Changes(ctx, stamp.Tree, tree)
	dependencies := config.DependencyFiles()
	return err == nil && !slices.ContainsFunc(changes, func(c gitexec.Change) bool { return projections.MatchesAny(dependencies, c.Path) })
}

func (sh shell) kept() []string {
	return slices.DeleteFunc(slices.Clone(sh.policy.Gate.Keep), func(name string) bool {
		_, err := os.Lstat(filepath.Join(sh.copy.Dir, name))
		return err != nil
	})
}

// candidateBranch is the branch of a gate's copy that is not at the base.
const candidateBranch = "impl/candidate"

// withBase gives a checkout the branches that a person's clone would have. The base branch names its Base, which is by default its Head.
func (m *Machine) withBase(ctx context.Context, c gitexec.Checkout) gitexec.Checkout {
	p := &m.policy
	c.BaseBranch, c.Base = p.Base, cmp.Or(c.Base, c.Head)
	if c.Head == c.Base {
		c.Branch = cmp.Or(c.Branch, p.Base)
	}
	c.Branch = cmp.Or(c.Branch, candidateBranch)
	if p.Remote == "" {
		return c
	}
	refs := map[gitexec.Ref]events.SHA{gitexec.RemoteBranch(p.Remote, p.Base): c.Base}
	if p.Forge.Trunk != "" {
		if trunk, err := m.Repo.Remote(p.Remote).LastKnown(ctx, p.Forge.Trunk); err == nil { // else the remote-tracking branch must do
			refs[gitexec.Branch(p.Forge.Trunk)], refs[gitexec.RemoteBranch(p.Remote, p.Forge.Trunk)] = trunk, trunk
		}
	}
	maps.Copy(refs, c.Refs)
	c.Refs = refs
	return c
}

// inGateCopy calls use with a shell in a clean copy of the gates' pool.
func (m *Machine) inGateCopy(ctx context.Context, checkout gitexec.Checkout, use func(shell) error) error {
	c, err := m.gateCopies.Get(ctx, checkout.Head)
	if err != nil {
		return err
	}
	defer m.gateCopies.Put(c)
	if err := c.Reset(ctx, m.withBase(ctx, checkout)); err != nil {
		return err
	}
	slot, free, err := m.slots.take()
	if err != nil {
		return err
	}
	defer free()
	return use(shell{Machine: m, copy: c, kind: sandbox.Gate, env: []string{slot}})
}
