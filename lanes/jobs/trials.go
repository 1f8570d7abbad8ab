package jobs

import (
	"context"
	"slices"
	"strings"
	"time"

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
	t.Priority, t.NoHooks, t.Session = j.isSerial(), t.NoHooks || j.noHooks, j.session
	t.Judged = t.Purpose == events.ForBase || j.isSerial() && t.Purpose != events.ForCandidate
	run, err := j.trials.RunTrial(ctx, t)
	if err != nil {
		return run, err
	}
	inconclusive := run.Result == events.CouldNotRun && !run.Failed()
	if inconclusive || t.Judged || j.isSerial() {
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
func (j *job) RunMutants(ctx context.Context, t machine.Trial, plan events.Mutation) (events.Mutation, error) {
	t.NoHooks, t.Session = j.noHooks, j.session
	return j.trials.RunMutants(ctx, t, plan)
}

// beginSession makes the job's trials share a session, until end is called.
func (j *job) beginSession() (end func()) {
	j.session = &machine.Session{Judged: j.isSerial()}
	return func() {
		j.session.Close()
		j.session = nil
	}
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
	runs  []evidence.Run
	// further are other runs that its failure has caused.
	further []evidence.Run
	// suspects, if set, are the only tests that are run, and that count.
	suspects evidence.Suspects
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
			return run.CommandRun
		}
	}
	return events.CommandRun{}
}

// flakeFault returns the fault for a tree whose results never agreed.
func (t *treeUnderTest) flakeFault() error {
	return &events.Fault{Kind: events.FaultFlake, Message: strings.TrimSpace(
		t.trial.Commit.Short() + " is green on some runs and not on others\n" + t.lastFailure().Excerpt)}
}

// runRound runs each tree once, in parallel.
func (j *job) runRound(ctx context.Context, round int, trees ...*treeUnderTest) error {
	trials := make([]machine.Trial, len(trees))
	for i, tree := range trees {
		trials[i] = tree.trial
		trials[i].Repeat = tree.tally.Flaky()
	}
	runs, err := j.runTrials(ctx, trials)
	if err != nil {
		return err
	}
	flakes := j.flakes()
	for i, tree := range trees {
		run := runs[i].Run
		if tree.suspects != nil {
			run = tree.suspects.Judge(run)
		}
		if run.Result == events.Green {
			tree.lastGreen = runs[i]
		}
		tree.tally, tree.runs = tree.tally.WithRun(run, round, flakes), append(tree.runs, run)
	}
	return nil
}

// flakes returns what has flaked lately.
func (j *job) flakes() evidence.Flakes { return ledger.Read(j.env.state, (*projections.State).Flakes) }

// gateTime returns how long the whole gate may take.
func (j *job) gateTime() time.Duration {
	return ledger.Read(j.env.state, func(s *projections.State) time.Duration { return s.GateCache.Times.Longest() })
}

// recordFlakes records each of the trees that has both passed and failed in this job.
func (j *job) recordFlakes(ctx context.Context, trees ...*treeUnderTest) error {
	for _, tree := range trees {
		if flake, found := evidence.FlakeOf(tree.runs, tree.further); found {
			if err := j.record(ctx, flake); err != nil {
				return err
			}
		}
	}
	return nil
}

// runUntilSettled runs a tree until its result is certain, and records any flake.
func (j *job) runUntilSettled(ctx context.Context, tree *treeUnderTest) error {
	if err := j.repeatUntilSettled(ctx, tree); err != nil {
		return err
	}
	return j.recordFlakes(ctx, tree)
}

func (j *job) repeatUntilSettled(ctx context.Context, tree *treeUnderTest) error {
	for !tree.tally.Settled() {
		if err := j.runRound(ctx, 0, tree); err != nil {
			return err
		}
	}
	return nil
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
	// The try that found the base locked has gated this tree, so not even gate.always_rerun asks for another run.
	locked := ledger.Read(j.env.state, func(s *projections.State) bool { return s.WaitedForMergeQueue(j.running.Kind) })
	if locked && j.underTest(events.ForApply, tip).tally.Green() {
		return true, failure, nil
	}
	if reused, err := j.reuseGreen(ctx, events.ForApply, tip); reused || err != nil {
		return reused, failure, err
	}
	base := ledger.Read(j.env.state, func(s *projections.State) events.SHA { return s.Base.Commit })
	tree := j.underTest(events.ForApply, tip).withBase(base).fresh()
	err = j.runUntilSettled(ctx, tree)
	return tree.tally.Green(), tree.lastFailure(), err
}
