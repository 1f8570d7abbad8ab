package jobs

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/candidate"
	"landfall/lanes/ledger"
	"landfall/lanes/proof"
	"landfall/projections"
	"landfall/projections/evidence"
)

// A verification gathers the evidence for one candidate.
type verification struct {
	job       *job
	env       *environment
	work      projections.Assignment
	candidate *candidate.Candidate
	proof     *proof.Proof
	// checks are the commands that must be green at the candidate: validation, then the definition of done.
	checks []*treeUnderTest
	// configChanged is set if the tip has another landfall.toml than the story's pinned base.
	// A command may then fail for lack of a script or a make target that came with the new config.
	configChanged bool
}

// verify runs a candidate's tests on the host, and returns its handoff or its refusal.
func verify(ctx context.Context, j *job) ([]events.Event, error) {
	a, err := j.assignment()
	if err != nil {
		return nil, err
	}
	v := &verification{job: j, env: j.env, work: a}
	if v.candidate, err = candidate.Read(ctx, j.env.repo, j.env.policy, a.Base.Commit, a.Candidate.Commit); err != nil {
		return nil, err
	}
	if defects, err := v.staticDefects(ctx); err != nil {
		return nil, err
	} else if len(defects) > 0 {
		return v.refuse(defects...)
	}
	if mergeable, err := canMerge(ctx, j.env.repo, v.moveToTip()); err != nil {
		return nil, err
	} else if !mergeable {
		return v.replayOnTip(ctx)
	}
	newer, err := j.env.repo.Changes(ctx, a.Base.Commit, a.Tip.Commit)
	if err != nil {
		return nil, err
	}
	v.configChanged = slices.Contains(gitexec.Paths(newer), config.FileName)
	base := j.underTest(events.ForBase, a.Base)
	v.proof, err = proof.Begin(ctx, v.candidate, j, proof.Options{
		Policy: j.env.policy, Tip: a.Tip.Commit, Exempt: a.Candidate.TestWaived || needsNoTest(j.env.policy, a), RedsNeeded: base.tally.RedsNeeded,
	})
	if err != nil {
		return nil, err
	}
	if defect := v.proof.Defect(); defect != "" {
		return v.refuse(defect)
	}
	if err := v.runFirstRound(ctx, base); err != nil {
		return nil, err
	}
	if !base.tally.Green() && !a.FixesBase {
		return v.leaveRedBase(ctx)
	}
	for _, check := range v.checks {
		control := j.underTest(events.ForBase, a.Base).fresh()
		found, err := j.attribute(ctx, []*treeUnderTest{control, check}, a.FixesBase)
		switch {
		case err != nil:
			return nil, err
		case found.BaseFails:
			return v.leaveRedBase(ctx)
		case found.Flaky:
			return nil, check.flakeFault()
		case found.Blame:
			return v.refuseFailedCheck(ctx, check)
		}
	}
	return v.conclude(ctx, base)
}

// needsNoTest reports whether a story is exempt from having a failing test, whatever it changes.
func needsNoTest(p *events.Policy, a projections.Assignment) bool {
	return a.FixesBase || a.Contract.HasLabel(p.Gate.OnlyLabels...)
}

// staticDefects returns what can be seen to be wrong without running anything.
func (v *verification) staticDefects(ctx context.Context) ([]string, error) {
	switch saved := v.work.Saved; {
	case len(saved.Leaks) > 0:
		return append([]string{evidence.LeakDefect(saved.Leaks)}, saved.Defects...), nil
	case len(saved.Defects) > 0:
		return saved.Defects, nil
	case saved.Rejected && len(v.candidate.Changes) > 0:
		return []string{"no commit changes anything since this work was rejected: fix what the rejection names, or ask a question"}, nil
	default:
		return v.candidate.StaticDefects(ctx, saved.Conflicts, v.env.machine.Masker)
	}
}

// runFirstRound runs, in parallel, every trial that is sure to be needed.
func (v *verification) runFirstRound(ctx context.Context, base *treeUnderTest) error {
	tip, err := v.env.tipOf(ctx, v.work.Candidate.Commit)
	if err != nil {
		return err
	}
	known := v.job.underTest(events.ForCandidate, tip).fresh().tally
	for _, t := range v.candidate.Checks() {
		check := &treeUnderTest{trial: t, tally: evidence.Tally{RedsNeeded: known.RedsNeeded}}
		if t.IsGate() {
			check.tally = known
		}
		v.checks = append(v.checks, check)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return v.job.runRound(ctx, 0, v.checks...) })
	// Where a runner reports, the candidate's run says which tests to select for the other trials.
	if base.tally.Names == "" && base.tally.Green() {
		group.Go(func() error { return v.proof.RunAhead(ctx, v.runsAhead()) })
	}
	if !v.work.FixesBase {
		group.Go(func() error { return v.job.runUntilSettled(ctx, base) })
	}
	return group.Wait()
}

// runsAhead returns how many runs on the base to make beside the candidate's. A red there has to repeat, and making both
// at once saves the time of one.
func (v *verification) runsAhead() int {
	const worthSaving = 500 * time.Millisecond
	slow := ledger.Read(v.env.state, func(s *projections.State) bool { return s.GateCache.LastDuration > worthSaving })
	if m := v.env.machine; slow && m.Parallel > 2 && !m.RunsShare() {
		return 2
	}
	return 1
}

// conclude accepts or refuses a candidate that has passed its checks.
func (v *verification) conclude(ctx context.Context, base *treeUnderTest) ([]events.Event, error) {
	onBase, err := v.job.testsOf(ctx, base)
	if err != nil {
		return nil, err
	}
	handoff, defect, err := v.proof.Conclude(ctx, onBase, v.checks[0].lastGreen)
	unbuilt := func(run events.CommandRun) bool { return run.Purpose == events.ForTestsOnBase && run.Unbuilt }
	switch {
	case err != nil:
		return nil, err
	case v.configChanged && slices.ContainsFunc(v.proof.Runs, unbuilt):
		return v.replayOnTip(ctx)
	case defect != "":
		return v.refuse(defect)
	default:
		return v.handOff(handoff)
	}
}
