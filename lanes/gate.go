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
	"landfall/lanes/ledger"
	"landfall/projections"
)

// A trial is one command to run on one tree.
type trial struct {
	purpose events.Purpose
	commit  events.SHA
	// tree, if set, stands in for the commit's own.
	tree gitexec.SHA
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
func (m *Machine) try(ctx context.Context, t trial) (events.Run, error) {
	tree := cmp.Or(t.tree, gitexec.SHA(t.commit))
	tip, err := m.tipOf(ctx, &m.policy, tree)
	if err != nil {
		return events.Run{}, err
	}
	run := events.Run{Purpose: t.purpose, Command: cmp.Or(t.command, m.policy.Gate.Command), Commit: t.commit, Tree: tip.Tree}
	if t.isGate() {
		run.Key = m.policy.GateKey(run.Tree)
	}
	if err := m.turnstile.enter(ctx, t.serial); err != nil {
		return run, err
	}
	var x exit
	err = m.inGateCopy(ctx, gitexec.Checkout{Head: gitexec.SHA(t.commit), Tree: t.tree}, func(sh shell) (err error) {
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
	if t.purpose == events.ForBase && x.result == events.Red && x.ran.LacksProgram() {
		run.Result, run.Cause = events.CouldNotRun, events.CauseMissing
	}
	if !x.green() {
		run.Excerpt = x.excerpt()
	}
	run.Output, err = m.Log.PutBlob(ctx, x.output.Bytes())
	return run, err
}

func (sh shell) setUpAndRun(ctx context.Context, tree gitexec.SHA, command string, askBuild bool) (x exit, unbuilt bool, err error) {
	gate := sh.policy.Gate
	if x, err = sh.setUp(ctx, tree); err != nil || !x.green() {
		if x.cause != events.CauseKilled {
			x.result, x.cause = events.CouldNotRun, events.CauseSetup
		}
		return x, false, err
	}
	if x, err = sh.run(ctx, command, time.Duration(gate.Timeout)); err != nil || x.result != events.Red || !askBuild || gate.Build == "" {
		return x, false, err
	}
	build, err := sh.run(ctx, gate.Build, time.Duration(gate.Timeout))
	if build.result == events.CouldNotRun {
		return build, false, err
	}
	return x, !build.green(), err
}

// try runs a trial for a job. A run of the base or of a train is an event of its
// own; a candidate's goes into its handoff or refusal. One that says nothing of
// the tree is always an event, and ends the job with a fault.
func (j *job) try(ctx context.Context, t trial) (events.Run, error) {
	t.serial = j.Lane == events.Integrations || j.Lane == events.Applies
	run, err := j.Machine.try(ctx, t)
	if err != nil {
		return run, err
	}
	mute := run.Result == events.CouldNotRun && !run.Failed()
	if mute || slices.Contains([]events.Purpose{events.ForBase, events.ForTrain, events.ForApply}, t.purpose) {
		if err := j.record(ctx, events.New(events.GateResult{Run: run, Train: j.train})); err != nil {
			return run, err
		}
	}
	if mute {
		return run, &events.Fault{Kind: events.FaultGate, Message: strings.TrimSpace(
			"`" + run.Command + "` could not run (" + string(run.Cause) + ")\n" + run.Excerpt)}
	}
	return run, nil
}

// tryAll runs trials side by side.
func (j *job) tryAll(ctx context.Context, trials []trial) ([]events.Run, error) {
	runs := make([]events.Run, len(trials))
	group, ctx := errgroup.WithContext(ctx)
	for i, t := range trials {
		group.Go(func() (err error) {
			runs[i], err = j.try(ctx, t)
			return err
		})
	}
	return runs, group.Wait()
}

// A subject is a tree under question, with the answers that it has given.
type subject struct {
	trial
	projections.Tally
	runs []events.Run
}

// subject returns a tree that is to be gated, with what the log knows of it.
func (j *job) subject(purpose events.Purpose, tip events.Tip) *subject {
	return &subject{
		trial: trial{purpose: purpose, commit: tip.Commit},
		Tally: ledger.Read(j.Ledger, func(s *projections.State) projections.Tally { return s.Tally(tip.Tree) }),
	}
}

// anew makes the subject really run, whatever it said before.
func (s *subject) anew() *subject {
	s.Tally = s.Anew()
	return s
}

// lastFailure returns the last run that was not green.
func (s *subject) lastFailure() events.Run {
	for _, run := range slices.Backward(s.runs) {
		if run.Result != events.Green {
			return run
		}
	}
	return events.Run{}
}

// ask runs one round: each of the subjects, side by side. A tree that gives both answers is reported once.
func (j *job) ask(ctx context.Context, round int, subjects ...*subject) error {
	trials := make([]trial, len(subjects))
	for i, s := range subjects {
		trials[i] = s.trial
	}
	runs, err := j.tryAll(ctx, trials)
	if err != nil {
		return err
	}
	for i, s := range subjects {
		run := runs[i]
		mixed := func(r events.Run) bool { return (r.Result == events.Green) != (run.Result == events.Green) }
		firstOfItsKind := len(s.runs) > 0 && !slices.ContainsFunc(s.runs, func(r events.Run) bool { return !mixed(r) })
		s.Tally, s.runs = s.With(run, round), append(s.runs, run)
		if firstOfItsKind {
			if err := j.record(ctx, events.New(events.Flake{Commit: run.Commit, Tree: run.Tree})); err != nil {
				return err
			}
		}
	}
	return nil
}

// prove runs a tree until its answer is settled.
func (j *job) prove(ctx context.Context, s *subject) error {
	for !s.Settled() {
		if err := j.ask(ctx, 0, s); err != nil {
			return err
		}
	}
	return nil
}

// attribute runs prefixes, of which the first is the base, until it is known how many may land and who is at fault.
func (j *job) attribute(ctx context.Context, prefixes []*subject, baseRed bool) (projections.Attribution, error) {
	tallies := make([]projections.Tally, len(prefixes))
	for round := 1; ; round++ {
		for i, prefix := range prefixes {
			tallies[i] = prefix.Tally
		}
		step := projections.Attribute(tallies, j.parallel, baseRed)
		if len(step.Probe) == 0 {
			return step, nil
		}
		probes := make([]*subject, len(step.Probe))
		for i, length := range step.Probe {
			probes[i] = prefixes[length]
		}
		if err := j.ask(ctx, round, probes...); err != nil {
			return step, err
		}
	}
}

// reuse records that a known green stands for a tree, and reports whether one does.
func (j *job) reuse(ctx context.Context, s *subject, tree events.SHA) (bool, error) {
	if j.policy.Gate.AlwaysRerun || !s.Green() {
		return false, nil
	}
	return true, j.record(ctx, events.New(events.GateResult{
		Run: events.Run{
			Purpose: s.purpose, Command: j.policy.Gate.Command, Commit: s.commit, Tree: tree,
			Key: j.policy.GateKey(tree), Result: events.Green,
		},
		Train: j.train, Reused: true, From: s.From,
	}))
}

func flakeFault(s *subject) error {
	return &events.Fault{Kind: events.FaultFlake, Message: strings.TrimSpace(
		s.commit.Short() + " is green on some runs and not on others\n" + s.lastFailure().Excerpt)}
}
