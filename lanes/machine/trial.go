package machine

import (
	"cmp"
	"context"
	"strings"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/boards"
)

// A Trial is one command to run on one tree, for the host to see whether it passes.
type Trial struct {
	Purpose events.Purpose
	Commit  events.SHA
	// Base is what the base branch names in the copy. By default that is the commit itself.
	Base events.SHA
	// Tree, if set, is checked out in place of the commit's own.
	Tree events.SHA
	// Command defaults to gate.command. Tests, if any, are passed to it in $LANDFALL_TESTS.
	Command string
	Tests   []string
	// CheckBuild runs gate.build after a red, to tell tests that do not build from tests that fail.
	CheckBuild bool
	// Priority lets the trial go before others that wait to run.
	Priority bool
}

// IsGate reports whether the trial runs the whole gate on the commit's own tree, so that its result can be reused for that tree.
func (t Trial) IsGate() bool { return t.Command == "" && t.Tree == "" }

// Checkout returns what the trial's copy holds. Where a red counts as proof, the work is only staged on the base: as a
// commit it would fail a check of the branch's whole diff, such as for a changelog entry, and unstaged it would fail `git diff --exit-code`.
func (t Trial) Checkout() gitexec.Checkout {
	c := gitexec.Checkout{Head: t.Commit, Tree: t.Tree, Staged: true, Base: t.Base}
	if t.Purpose == events.ForRedCommit && t.Base != "" {
		c.Head, c.Tree = c.Base, cmp.Or(t.Tree, c.Head)
	}
	return c
}

// RunTrial runs a trial in a clean copy, and stores its output as a blob.
func (m *Machine) RunTrial(ctx context.Context, t Trial) (events.CommandRun, error) {
	tree := cmp.Or(t.Tree, t.Commit)
	tip, err := boards.TipOf(ctx, m.repo, m.Policy, tree)
	if err != nil {
		return events.CommandRun{}, err
	}
	run := events.CommandRun{Purpose: t.Purpose, Command: cmp.Or(t.Command, m.Policy.Gate.Command), Commit: t.Commit, Tree: tip.Tree}
	if t.IsGate() {
		run.Key = m.Policy.GateKey(run.Tree)
	}
	if t.Base != t.Commit {
		run.Base = t.Base
	}
	if err := m.trials.acquire(ctx, t.Priority); err != nil {
		return run, err
	}
	var x Exit
	err = m.InGateCopy(ctx, t.Checkout(), func(sh Shell) (err error) {
		if len(t.Tests) > 0 {
			sh.Env = append(sh.Env, "LANDFALL_TESTS="+strings.Join(t.Tests, "\n"))
		}
		x, run.Unbuilt, err = sh.setUpAndRun(ctx, tree, run.Command, t.CheckBuild)
		return err
	})
	m.trials.release()
	if err != nil {
		return run, err
	}
	run.Result, run.Cause, run.Exit, run.WallMS = x.Result, x.Cause, x.Process.Code, x.Process.Wall.Milliseconds()
	// Only on the base is a missing program the machine's fault. Elsewhere it can be what a test shows, or what a change broke.
	if t.Purpose == events.ForBase && x.Result == events.Red && x.Process.CouldNotStart() {
		run.Result, run.Cause = events.CouldNotRun, events.CauseMissing
	}
	if !x.Green() {
		run.Excerpt = x.Excerpt()
	}
	run.Output, err = m.fleet.Log.PutBlob(ctx, x.Output.Bytes())
	return run, err
}

func (sh Shell) setUpAndRun(ctx context.Context, tree events.SHA, command string, checkBuild bool) (x Exit, unbuilt bool, err error) {
	buildCommand := sh.machine.Policy.Gate.Build
	if x, err = sh.SetUpForGate(ctx, tree); err != nil || !x.Green() {
		return x, false, err
	}
	if x, err = sh.Run(ctx, command); err != nil || x.Result != events.Red || !checkBuild || buildCommand == "" {
		return x, false, err
	}
	build, err := sh.Run(ctx, buildCommand)
	if build.Cause == events.CauseKilled {
		return build, false, err
	}
	return x, !build.Green(), err
}
