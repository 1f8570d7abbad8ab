package jobs

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/candidate"
	"landfall/lanes/ledger"
	"landfall/lanes/machine"
	"landfall/projections"
	"landfall/projections/evidence"
)

// A verification gathers the evidence for one candidate.
type verification struct {
	job       *job
	env       *environment
	work      projections.Assignment
	candidate *candidate.Candidate
	findings  evidence.Findings
	// checks are the commands that must be green at the candidate: validation, then the definition of done.
	checks []*treeUnderTest
	// testRuns are the runs that ask whether the candidate's tests prove anything.
	testRuns []events.CommandRun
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
	v.findings = evidence.Findings{
		Exempt: a.FixesBase || a.Candidate.TestWaived || a.Contract.HasLabel(j.env.policy.Gate.OnlyLabels...) || v.candidate.NeedsNoTest(),
		Tests:  v.candidate.Tests(),
		AllNew: v.candidate.AllTestsAreNew(),
		Trials: map[events.Purpose]events.CommandRun{},
	}
	if ruling := evidence.RuleOnHandoff(v.findings); ruling.Defect != "" {
		return v.refuse(ruling.Defect)
	}
	base := j.underTest(events.ForBase, a.Base)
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
	return v.applyHandoffRules(ctx)
}

// staticDefects returns what can be seen to be wrong without running anything.
func (v *verification) staticDefects(ctx context.Context) ([]string, error) {
	base, saved := v.work.Base.Commit, v.work.Saved
	descends, err := v.env.repo.IsKnownAncestor(ctx, base, v.work.Candidate.Commit)
	switch {
	case err != nil:
		return nil, err
	case len(saved.Leaks) > 0:
		return append([]string{evidence.LeakDefect(saved.Leaks)}, saved.Defects...), nil
	case len(saved.Defects) > 0:
		return saved.Defects, nil
	case !descends:
		return []string{"the work does not descend from its base " + base.Short() + ": do not rewrite or leave the commits that you were given"}, nil
	case len(v.candidate.Changes) == 0:
		return []string{"no commit changes anything: the story needs a change to the repository, other than to the board"}, nil
	case saved.Rejected:
		return []string{"no commit changes anything since this work was rejected: fix what the rejection names, or ask a question"}, nil
	default:
		return v.candidate.TextDefects(ctx, saved.Conflicts, v.env.machine.Masker)
	}
}

// runFirstRound runs, in parallel, every trial that is sure to be needed.
func (v *verification) runFirstRound(ctx context.Context, base *treeUnderTest) error {
	validation, err := v.candidate.Trial(ctx, events.ForCandidate)
	if err != nil {
		return err
	}
	tip, err := v.env.tipOf(ctx, v.work.Candidate.Commit)
	if err != nil {
		return err
	}
	known := v.job.underTest(events.ForCandidate, tip).fresh().tally
	addCheck := func(t machine.Trial) {
		check := &treeUnderTest{trial: t, tally: evidence.Tally{RedsNeeded: known.RedsNeeded}}
		if t.IsGate() {
			check.tally = known
		}
		v.checks = append(v.checks, check)
	}
	addCheck(validation)
	for _, done := range v.env.policy.Done {
		if done.Command != "" {
			addCheck(v.candidate.Command(events.ForDone, done.Command))
		}
	}
	var purposes []events.Purpose
	if !v.findings.Exempt {
		purposes = append(purposes, events.ForTestsOnBase)
	}
	if len(v.candidate.OldTests()) > 0 {
		purposes = append(purposes, events.ForOldTests)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return v.job.runRound(ctx, 0, v.checks...) })
	group.Go(func() error { return v.tryTests(ctx, purposes...) })
	if !v.work.FixesBase {
		group.Go(func() error { return v.job.runUntilSettled(ctx, base) })
	}
	return group.Wait()
}

// applyHandoffRules runs the trials that the handoff table asks for, until it accepts or refuses the candidate.
func (v *verification) applyHandoffRules(ctx context.Context) ([]events.Event, error) {
	for {
		var err error
		switch ruling := evidence.RuleOnHandoff(v.findings); {
		case ruling.Need == events.ForRedCommit && v.configChanged:
			return v.replayOnTip(ctx)
		case ruling.Defect != "":
			return v.refuse(ruling.Defect)
		case ruling.Ground != "":
			return v.handOff(ctx, ruling.Ground)
		case ruling.Need == events.ForRedCommit:
			err = v.findRedCommit(ctx)
		default:
			err = v.tryTests(ctx, ruling.Need)
		}
		if err != nil {
			return nil, err
		}
	}
}

// tryTests runs the trials of the candidate's tests that have these purposes.
func (v *verification) tryTests(ctx context.Context, purposes ...events.Purpose) (err error) {
	trials := make([]machine.Trial, len(purposes))
	for i, purpose := range purposes {
		if trials[i], err = v.candidate.Trial(ctx, purpose); err != nil {
			return err
		}
	}
	return v.addFindings(ctx, trials...)
}

// findRedCommit looks for an earlier commit at which the same tests build and fail.
func (v *verification) findRedCommit(ctx context.Context) error {
	trials, err := v.candidate.RedCommitTrials(ctx)
	v.findings.Trials[events.ForRedCommit] = events.CommandRun{}
	for i := 0; err == nil && i < len(trials) && !v.findings.Trials[events.ForRedCommit].ProvesFailure(); i++ {
		err = v.addFindings(ctx, trials[i])
	}
	return err
}

// addFindings runs trials in parallel, and adds their results to the findings.
func (v *verification) addFindings(ctx context.Context, trials ...machine.Trial) error {
	runs, err := v.job.runTrials(ctx, trials)
	if err != nil {
		return err
	}
	flaky := ledger.Read(v.env.state, (*projections.State).RecentlyFlaky)
	for i, run := range runs {
		// A hang or a crash counts against the work only if it repeats. If the gate has been flaky, a red counts as proof only if it repeats.
		if run.Result == events.CouldNotRun || flaky && run.Result == events.Red {
			v.testRuns = append(v.testRuns, run)
			if run, err = v.job.runTrial(ctx, trials[i]); err != nil {
				return err
			}
		}
		v.testRuns, v.findings.Trials[run.Purpose] = append(v.testRuns, run), run
	}
	return nil
}
