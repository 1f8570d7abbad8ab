package lanes

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/gitexec"
)

// A trial is one command to run on one tree.
type trial struct {
	purpose events.Purpose
	commit  events.SHA
	// base is what the base branch names in the copy. By default that is the commit itself.
	base events.SHA
	// tree, if set, stands in for the commit's own.
	tree events.SHA
	// command defaults to the gate. Tests, if any, go to it in $LANDFALL_TESTS.
	command string
	tests   []string
	// askBuild has gate.build tell a red that does not build from one that fails.
	askBuild bool
	// serial is set for a trial of the integrations or applies lane.
	serial bool
}

// isGate reports whether the trial's result is the gate's for its tree.
func (t trial) isGate() bool { return t.command == "" && t.tree == "" }

// try runs a trial in a clean copy, and stores its output.
func (m *Machine) try(ctx context.Context, t trial) (events.CommandRun, error) {
	tree := cmp.Or(t.tree, t.commit)
	tip, err := m.tipOf(ctx, &m.policy, tree)
	if err != nil {
		return events.CommandRun{}, err
	}
	run := events.CommandRun{Purpose: t.purpose, Command: cmp.Or(t.command, m.policy.Gate.Command), Commit: t.commit, Tree: tip.Tree}
	if t.isGate() {
		run.Key = m.policy.GateKey(run.Tree)
	}
	if t.base != t.commit {
		run.Base = t.base
	}
	if err := m.turnstile.enter(ctx, t.serial); err != nil {
		return run, err
	}
	var x exit
	err = m.inGateCopy(ctx, t.checkout(), func(sh shell) (err error) {
		if len(t.tests) > 0 {
			sh.env = append(sh.env, "LANDFALL_TESTS="+strings.Join(t.tests, "\n"))
		}
		x, run.Unbuilt, err = sh.setUpAndRun(ctx, tree, run.Command, t.askBuild)
		return err
	})
	m.turnstile.leave()
	if err != nil {
		return run, err
	}
	run.Result, run.Cause, run.Exit, run.WallMS = x.result, x.cause, x.ran.Code, x.ran.Wall.Milliseconds()
	// Elsewhere a missing command can be the very thing that a test shows, or that a change broke.
	if t.purpose == events.ForBase && x.result == events.Red && x.ran.CouldNotStart() {
		run.Result, run.Cause = events.CouldNotRun, events.CauseMissing
	}
	if !x.green() {
		run.Excerpt = x.excerpt()
	}
	run.Output, err = m.Log.PutBlob(ctx, x.output.Bytes())
	return run, err
}

// checkout returns what the trial's copy holds. Where a red is taken for proof, the work is only staged on the base: as a
// commit it would fail a check of the branch's whole diff, as for a changelog entry, and unstaged it would fail `git diff --exit-code`.
func (t trial) checkout() gitexec.Checkout {
	c := gitexec.Checkout{Head: t.commit, Tree: t.tree, Staged: true, Base: t.base}
	if t.purpose == events.ForRedCommit && t.base != "" {
		c.Head, c.Tree = c.Base, cmp.Or(t.tree, c.Head)
	}
	return c
}

// prepare runs the set-up. If that fails, the exit says that the gate could not run.
func (sh shell) prepare(ctx context.Context, tree events.SHA) (exit, error) {
	x, err := sh.setUp(ctx, tree)
	if !x.green() && x.cause != events.CauseKilled {
		x.result, x.cause = events.CouldNotRun, events.CauseSetup
	}
	return x, err
}

func (sh shell) setUpAndRun(ctx context.Context, tree events.SHA, command string, askBuild bool) (x exit, unbuilt bool, err error) {
	gate := sh.policy.Gate
	if x, err = sh.prepare(ctx, tree); err != nil || !x.green() {
		return x, false, err
	}
	if x, err = sh.run(ctx, command, time.Duration(gate.Timeout)); err != nil || x.result != events.Red || !askBuild || gate.Build == "" {
		return x, false, err
	}
	build, err := sh.run(ctx, gate.Build, time.Duration(gate.Timeout))
	if build.cause == events.CauseKilled {
		return build, false, err
	}
	return x, !build.green(), err
}

// try runs a trial for a job. A run of the base or of a train is an event of its
// own; a candidate's goes into its handoff or refusal. One that says nothing of
// the tree is always an event, and ends the job with a fault.
func (j *job) try(ctx context.Context, t trial) (events.CommandRun, error) {
	t.serial = j.Lane == events.Integrations || j.Lane == events.Applies
	run, err := j.Machine.try(ctx, t)
	if err != nil {
		return run, err
	}
	saysNothing := run.Result == events.CouldNotRun && !run.Failed()
	if saysNothing || slices.Contains([]events.Purpose{events.ForBase, events.ForTrain, events.ForApply}, t.purpose) {
		if err := j.record(ctx, events.New(events.GateResult{CommandRun: run, Train: j.train})); err != nil {
			return run, err
		}
	}
	if saysNothing {
		return run, &events.Fault{Kind: events.FaultGate, Message: strings.TrimSpace(
			"`" + run.Command + "` could not run (" + string(run.Cause) + ")\n" + run.Excerpt)}
	}
	return run, nil
}

// tryAll runs trials side by side.
func (j *job) tryAll(ctx context.Context, trials []trial) ([]events.CommandRun, error) {
	runs := make([]events.CommandRun, len(trials))
	group, ctx := errgroup.WithContext(ctx)
	for i, t := range trials {
		group.Go(func() (err error) {
			runs[i], err = j.try(ctx, t)
			return err
		})
	}
	return runs, group.Wait()
}
