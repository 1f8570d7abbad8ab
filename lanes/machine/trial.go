package machine

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/runner"
	"landfall/internal/sandbox"
	"landfall/internal/term"
	"landfall/lanes/boards"
	"landfall/projections/evidence"
)

// A Trial is one command to run on one tree, for the host to see whether it passes.
type Trial struct {
	Purpose events.Purpose
	Commit  events.SHA
	// Base is what the base branch names in the copy. By default that is the commit itself.
	Base events.SHA
	// Tree, if set, is checked out in place of the commit's own.
	Tree events.SHA
	// Command defaults to gate.command.
	Command string
	// HookCall, if set, is run in place of the command, which then only describes it.
	HookCall *HookCall
	// Select, if set, are the files whose tests are to run. A command of the trial's own gets them in $LANDFALL_TESTS,
	// and the gate is narrowed to them by the runners' hooks.
	Select []string
	// Only, if set, are the tests of those files that have to run.
	Only []events.Test
	// Starts are how the command has started its test runners before. If it fails before it runs a test, as when a
	// linter comes first, they are started directly.
	Starts []runner.Start
	// Repeat is set if it asks whether a pass comes again, which a runner's cache cannot answer.
	Repeat bool
	// NoHooks leaves out the runners' hooks.
	NoHooks bool
	// CheckBuild runs gate.build after a red that no runner explains, to tell tests that do not build from tests that fail.
	CheckBuild bool
	// Priority lets the trial go before others that wait to run.
	Priority bool
	// Judged is set if the tree holds only the base and work that a judge has passed. Such trials have copies and caches of their own.
	Judged bool
	// Session, if set, is the one that the trial belongs to. ShareSetup lets it use what gate.setup has made there for
	// another tree.
	Session    *Session
	ShareSetup bool
}

func (t Trial) tree() events.SHA { return cmp.Or(t.Tree, t.Commit) }

func (t Trial) kind() sandbox.Kind {
	if t.Judged {
		return sandbox.Train
	}
	return sandbox.Gate
}

func (t Trial) runsSuite() bool { return t.Command == "" && len(t.Select) == 0 }

// IsGate reports whether the trial runs the whole gate on the commit's own tree, so that its result can be reused for that tree.
func (t Trial) IsGate() bool { return t.runsSuite() && t.Tree == "" }

// Checkout returns what the trial's copy holds. Where a red counts as proof, the work is only staged on the base: as a
// commit it would fail a check of the branch's whole diff, such as for a changelog entry, and unstaged it would fail `git diff --exit-code`.
func (t Trial) Checkout() gitexec.Checkout {
	return gitexec.Checkout{Head: t.Commit, Tree: t.Tree, Staged: true, Base: t.Base}
}

// A TrialResult is what one trial showed.
type TrialResult struct {
	evidence.Run
	// Starts are how the command started its test runners.
	Starts []runner.Start
}

// RunTrial runs a trial in a clean copy. It stores as blobs its output and, for the whole gate, the names of the tests that ran.
func (m *Machine) RunTrial(ctx context.Context, t Trial) (result TrialResult, err error) {
	end, err := m.admit(ctx, t)
	if err != nil {
		return result, err
	}
	expectFailure := t.Purpose == events.ForTestsOnBase || t.Purpose == events.ForFailedTests || t.Purpose == events.ForMessage
	x, err := m.suites.run(ctx, t, func() (Exit, error) {
		return m.shared.confirm(ctx, expectFailure, func() (Exit, error) { return m.setUpAndRun(ctx, t) })
	})
	end()
	if err != nil {
		return result, err
	}
	tip, err := boards.TipOf(ctx, m.repo, m.Policy, t.tree())
	if err != nil {
		return result, err
	}
	result = TrialResult{Run: m.runOf(t, x), Starts: x.starts}
	result.Tree = tip.Tree
	// Only on the base is a missing program the machine's fault. Elsewhere it can be what a test shows, or what a change broke.
	if t.Purpose == events.ForBase && x.Result == events.Red && x.Process.CouldNotStart() {
		result.Result, result.Cause = events.CouldNotRun, events.CauseMissing
	}
	if t.IsGate() {
		result.Key = m.Policy.KeyFor(t.Purpose, tip.Tree)
	}
	if t.IsGate() && result.Tests != nil {
		if result.Tests.Names, err = m.putBlob(ctx, EncodeNames(x.Report)); err != nil {
			return result, err
		}
	}
	if t.HookCall == nil { // No event would name the blob.
		result.Output, err = m.putBlob(ctx, x.Output.Bytes())
	}
	return result, err
}

func (m *Machine) setUpAndRun(ctx context.Context, t Trial) (x Exit, _ error) {
	err := m.inPreparedCopy(ctx, t, func(sh Shell, setup Exit) (err error) {
		if x = setup; x.Green() {
			x, err = sh.RunTests(ctx, t, time.Duration(m.Policy.Gate.Timeout))
			x.setup, x.sharedSetup = setup.setup, setup.sharedSetup
		}
		return err
	})
	return x, err
}

// putBlob stores a blob in the log, if the machine has one.
func (m *Machine) putBlob(ctx context.Context, content []byte) (events.Digest, error) {
	if m.fleet.Log == nil {
		return "", nil
	}
	return m.fleet.Log.PutBlob(ctx, content)
}

// InTrialCopy calls use with a shell in a clean copy of a trial's tree.
func (m *Machine) InTrialCopy(ctx context.Context, t Trial, use func(Shell) error) error {
	return m.InGateCopy(ctx, t.kind(), t.Checkout(), use)
}

func (m *Machine) runOf(t Trial, x Exit) evidence.Run {
	run := events.CommandRun{
		Purpose: t.Purpose, Command: cmp.Or(t.Command, m.Policy.Gate.Command), Commit: t.Commit, Selection: t.Select, Only: t.Only, NoHooks: t.NoHooks,
		Result: x.Result, Cause: x.Cause, Exit: x.Process.Code, WallMS: x.Process.Wall.Milliseconds(), Unbuilt: x.unbuilt, Direct: x.direct,
		SetupMS: x.setup.Milliseconds(), SharedSetup: x.sharedSetup,
	}
	if t.Base != t.Commit {
		run.Base = t.Base
	}
	if x.Report.Reported() {
		run.Tests = new(x.Report.Counts())
	}
	if !x.Green() {
		run.Excerpt, run.Refused = x.Excerpt(), x.sandbox.RefusedAddresses()
	}
	if first := x.beside; first != nil {
		run.Beside = &events.FailureBeside{Exit: first.Process.Code, WallMS: first.Process.Wall.Milliseconds(), Excerpt: first.Excerpt()}
	}
	return evidence.Run{CommandRun: run, Report: x.Report}
}

// RunTests runs a trial's command in the shell's copy, and reads what its test runners say. Whatever they say, the
// command's own exit decides between green and red.
func (sh Shell) RunTests(ctx context.Context, t Trial, timeout time.Duration) (Exit, error) {
	if t.HookCall != nil {
		return sh.runHook(ctx, *t.HookCall)
	}
	gate := sh.machine.Policy.Gate
	if t.Command != "" && len(t.Select) > 0 {
		sh.Env = append(slices.Clip(sh.Env), "LANDFALL_TESTS="+strings.Join(t.Select, "\n"))
	}
	x, err := sh.runWithHooks(ctx, t, cmp.Or(t.Command, gate.Command), timeout)
	switch {
	case err != nil || x.Result != events.Red || len(x.Report.Results) > 0:
	case len(t.Starts) > 0:
		direct, err := sh.runWithHooks(ctx, t, runner.DirectCommand(t.Starts), timeout)
		if err != nil || direct.Cause == events.CauseKilled {
			return direct, err
		}
		_, _ = x.Output.Write(slices.Concat([]byte("\n[no test had run, so the test runner was started directly]\n"), direct.Output.Bytes()))
		x.Report, x.direct = direct.Report, true
	case t.CheckBuild && gate.Build != "":
		build, err := sh.runWithin(ctx, gate.Build, timeout, nil)
		if err != nil || build.Cause == events.CauseKilled {
			return build, err
		}
		x.unbuilt = !build.Green()
	}
	return x, err
}

func (sh Shell) runWithHooks(ctx context.Context, t Trial, command string, timeout time.Duration) (Exit, error) {
	gate := sh.machine.Policy.Gate
	if t.NoHooks || t.Purpose == events.ForDone || t.Purpose == events.ForBuild {
		return sh.runWithin(ctx, command, timeout, nil)
	}
	options := runner.Options{
		Runner: gate.Runner, Report: gate.Report, Dir: sh.Copy.Dir, Scratch: sh.Copy.Temp, NoVet: t.Purpose == events.ForMutant,
		Uncached: t.Repeat || t.Purpose == events.ForRepeatBefore || t.Purpose == events.ForRepeatAfter,
	}
	if t.Command == "" {
		options.Select, options.Only = t.Select, t.Only
	}
	hooks, err := runner.Install(options)
	if err != nil {
		return Exit{}, err
	}
	x, err := sh.runWithin(ctx, command, timeout, hooks)
	x.Report, x.starts = hooks.Read()
	// The report is the candidate's text, and goes into events and prompts.
	clean := func(text string) string { return sh.machine.Masker.String(term.SanitizeOutput([]byte(text))) }
	x.Report.Problem = clean(x.Report.Problem)
	for i := range x.Report.Results {
		r := &x.Report.Results[i]
		r.Suite, r.File, r.Name, r.Output = sh.machine.Masker.String(r.Suite), sh.machine.Masker.String(r.File), clean(r.Name), clean(r.Output)
	}
	return x, err
}
