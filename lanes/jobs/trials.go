package jobs

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/events/log"
	"landfall/lanes/ledger"
	"landfall/lanes/machine"
	"landfall/projections"
	"landfall/projections/evidence"
)

// RunTrial runs a trial for the job. A run on the base or on a train is recorded as an event of its own, and a candidate's goes
// into its handoff or refusal. A run that says nothing about the tree is always recorded, and ends the job with a fault.
func (j *job) RunTrial(ctx context.Context, t machine.Trial) (machine.TrialResult, error) {
	t.Priority, t.NoHooks = j.isSerial(), t.NoHooks || j.noHooks
	t.Judged = t.Purpose == events.ForBase || j.isSerial() && t.Purpose != events.ForCandidate
	run, err := j.trials.RunTrial(ctx, t)
	if err != nil {
		return run, err
	}
	inconclusive := run.Result == events.CouldNotRun && !run.Failed()
	if inconclusive || t.Judged {
		if err := j.record(ctx, events.GateResult{CommandRun: run.CommandRun, Train: j.train}); err != nil {
			return run, err
		}
	}
	if inconclusive {
		return run, &events.Fault{Kind: events.FaultGate, Message: strings.TrimSpace(
			"`" + run.Command + "` could not run (" + string(run.Cause) + ")\n" + run.Excerpt)}
	}
	return run, nil
}

// RunMutants runs a trial on mutants for the job.
func (j *job) RunMutants(ctx context.Context, t machine.Trial, plan events.Mutation) ([]events.Mutant, error) {
	t.NoHooks = j.noHooks
	return j.trials.RunMutants(ctx, t, plan)
}

// runTrials runs trials in parallel.
func (j *job) runTrials(ctx context.Context, trials []machine.Trial) ([]machine.TrialResult, error) {
	runs := make([]machine.TrialResult, len(trials))
	group, ctx := errgroup.WithContext(ctx)
	for i, t := range trials {
		group.Go(func() (err error) {
			runs[i], err = j.RunTrial(ctx, t)
			return err
		})
	}
	return runs, group.Wait()
}

// A treeUnderTest is a trial that is repeated until its result is certain, with the results so far.
type treeUnderTest struct {
	trial machine.Trial
	// tally includes what the log knew of the tree, and runs holds only this job's.
	tally evidence.Tally
	runs  []events.CommandRun
	// lastGreen is this job's last green run, with its report.
	lastGreen machine.TrialResult
}

// underTest returns a tree that is to be gated, with the results that the log has for it.
func (j *job) underTest(purpose events.Purpose, tip events.Tip) *treeUnderTest {
	return &treeUnderTest{
		trial: machine.Trial{Purpose: purpose, Commit: tip.Commit},
		tally: ledger.Read(j.env.state, func(s *projections.State) evidence.Tally { return s.TallyFor(purpose, tip.Tree) }),
	}
}

// withBase makes the base branch name a commit in the tree's runs.
func (t *treeUnderTest) withBase(base events.SHA) *treeUnderTest {
	t.trial.Base = base
	return t
}

// fresh makes the gate really run on the tree, whatever its earlier results were.
func (t *treeUnderTest) fresh() *treeUnderTest {
	t.tally = t.tally.Fresh()
	return t
}

// lastFailure returns the last run that was not green.
func (t *treeUnderTest) lastFailure() events.CommandRun {
	for _, run := range slices.Backward(t.runs) {
		if run.Result != events.Green {
			return run
		}
	}
	return events.CommandRun{}
}

// flakeFault returns the fault for a tree whose results never agreed.
func (t *treeUnderTest) flakeFault() error {
	return &events.Fault{Kind: events.FaultFlake, Message: strings.TrimSpace(
		t.trial.Commit.Short() + " is green on some runs and not on others\n" + t.lastFailure().Excerpt)}
}

// runRound runs each tree once, in parallel. The first time that a tree has both passed and failed, it records a flake.
func (j *job) runRound(ctx context.Context, round int, trees ...*treeUnderTest) error {
	trials := make([]machine.Trial, len(trees))
	for i, tree := range trees {
		trials[i] = tree.trial
	}
	runs, err := j.runTrials(ctx, trials)
	if err != nil {
		return err
	}
	for i, tree := range trees {
		run := runs[i].CommandRun
		if run.Result == events.Green {
			tree.lastGreen = runs[i]
		}
		agrees := func(earlier events.CommandRun) bool {
			return (earlier.Result == events.Green) == (run.Result == events.Green)
		}
		firstDisagreement := len(tree.runs) > 0 && !slices.ContainsFunc(tree.runs, agrees)
		tree.tally, tree.runs = tree.tally.With(run, round), append(tree.runs, run)
		if firstDisagreement {
			if err := j.record(ctx, events.Flake{Commit: run.Commit, Tree: run.Tree}); err != nil {
				return err
			}
		}
	}
	return nil
}

// runUntilSettled runs a tree until its result is certain.
func (j *job) runUntilSettled(ctx context.Context, tree *treeUnderTest) error {
	for !tree.tally.Settled() {
		if err := j.runRound(ctx, 0, tree); err != nil {
			return err
		}
	}
	return nil
}

// attribute runs a train's prefixes, of which the first is the base, until it is known how many stories may land and which is at fault.
func (j *job) attribute(ctx context.Context, prefixes []*treeUnderTest, baseRed bool) (evidence.Attribution, error) {
	tallies := make([]evidence.Tally, len(prefixes))
	for round := 1; ; round++ {
		for i, prefix := range prefixes {
			tallies[i] = prefix.tally
		}
		step := evidence.Attribute(tallies, j.env.machine.Parallel, baseRed)
		if len(step.Probe) == 0 {
			return step, nil
		}
		probes := make([]*treeUnderTest, len(step.Probe))
		for i, length := range step.Probe {
			probes[i] = prefixes[length]
		}
		if err := j.runRound(ctx, round, probes...); err != nil {
			return step, err
		}
	}
}

// testsOf returns the tests that ran in the last whole run of a tree. If the log has no such run, or has lost its names, the gate is run.
func (j *job) testsOf(ctx context.Context, tree *treeUnderTest) (events.TestReport, error) {
	if tree.lastGreen.Result == events.Green {
		return tree.lastGreen.Report, nil
	}
	if known := tree.tally; known.Tested {
		if report, err := j.trials.Names(ctx, known.Names); !errors.Is(err, log.ErrNoBlob) {
			return report, err
		}
	}
	run, err := j.RunTrial(ctx, tree.trial)
	return run.Report, err
}

// reuseGreen reports whether the log already has a green result for a tree and, if so, records that it is reused.
func (j *job) reuseGreen(ctx context.Context, purpose events.Purpose, tip events.Tip) (bool, error) {
	p, known := j.env.policy, j.underTest(purpose, tip).tally
	if p.Gate.AlwaysRerun || !known.Green() {
		return false, nil
	}
	return true, j.record(ctx, events.GateResult{
		CommandRun: events.CommandRun{
			Purpose: purpose, Command: p.Gate.Command, Commit: tip.Commit, Tree: tip.Tree, Key: p.GateKey(tip.Tree), Result: events.Green,
		},
		Train: j.train, Reused: true, From: known.LastGreen,
	})
}

// gateNewBase gates the tree that the base is about to be moved to, unless that is known to be green. If it is not green, failure is a run that shows it.
func (j *job) gateNewBase(ctx context.Context, tip events.Tip) (green bool, failure events.CommandRun, err error) {
	if reused, err := j.reuseGreen(ctx, events.ForApply, tip); reused || err != nil {
		return reused, failure, err
	}
	base := ledger.Read(j.env.state, func(s *projections.State) events.SHA { return s.Base.Commit })
	tree := j.underTest(events.ForApply, tip).withBase(base).fresh()
	err = j.runUntilSettled(ctx, tree)
	return tree.tally.Green(), tree.lastFailure(), err
}
