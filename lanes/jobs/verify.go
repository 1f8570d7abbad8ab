package jobs

import (
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/candidate"
	"landfall/lanes/commits"
	"landfall/lanes/machine"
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
	// checks are the commands that have had to be green at the candidate: its validation, and the definition of done.
	checks []*treeUnderTest
	// message is the commit message, once the hook has accepted it.
	message string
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
	v.proof, err = proof.Begin(ctx, v.candidate, j, proof.Options{
		Policy: j.env.policy, Tip: a.Tip.Commit, Exempt: a.Candidate.TestWaived || needsNoTest(j.env.policy, a),
		FixesBase: a.FixesBase, Flakes: j.flakes(),
	})
	if err != nil {
		return nil, err
	}
	if defect := v.proof.Defect(); defect != "" {
		return v.refuse(defect)
	}
	return v.prove(ctx)
}

// prove makes the runs. They share one copy, unless no runner names its tests and there is no set-up to share: each is then
// the whole gate, and they are made side by side.
func (v *verification) prove(ctx context.Context) ([]events.Event, error) {
	j, base := v.job, v.job.underTest(events.ForBase, v.work.Base)
	if !v.work.FixesBase {
		if err := v.settleBase(ctx, base); err != nil {
			return nil, err
		} else if !base.tally.Green() {
			return v.leaveRedBase(ctx)
		}
	}
	if base.tally.Names != "" || v.env.policy.Gate.Setup != "" {
		defer j.beginSession()()
	}
	// Names from before the hooks were given up can match no run now.
	if !j.noHooks {
		onBase, err := j.testsOf(ctx, base)
		if err != nil {
			return nil, err
		}
		v.proof.UseBase(onBase, j.gateTime())
	}
	// The message is checked first, since that is quick. Whose fault a failed set-up is, the runs below find out.
	if refusal, err := v.settleMessage(ctx); refusal != nil || err != nil && !errors.Is(err, commits.ErrSetup) {
		return refusal, err
	}
	for {
		step, err := v.proof.Next(ctx)
		if err != nil {
			return nil, err
		} else if len(step.Checks) == 0 {
			return v.conclude(ctx, step)
		}
		if refusal, err := v.pass(ctx, step.Checks, j.session == nil && base.tally.Green()); refusal != nil || err != nil {
			return refusal, err
		}
	}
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

// settleBase runs the gate on a pinned base whose result is not known. Several stories may have that base, so one
// verification at a time does this, and the next finds the result in the log.
func (v *verification) settleBase(ctx context.Context, base *treeUnderTest) error {
	if base.tally.Settled() {
		return nil
	}
	if v.env.settlingBase.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer v.env.settlingBase.Release(1)
	*base = *v.job.underTest(events.ForBase, v.work.Base)
	return v.job.runUntilSettled(ctx, base)
}

// pass runs commands that must be green at the candidate, and with them the proof's first runs if runAhead is set. It
// returns the job's outcome if one is not green.
func (v *verification) pass(ctx context.Context, trials []machine.Trial, runAhead bool) ([]events.Event, error) {
	tip, err := v.env.tipOf(ctx, v.work.Candidate.Commit)
	if err != nil {
		return nil, err
	}
	var checks []*treeUnderTest
	for _, t := range trials {
		check := &treeUnderTest{trial: t}
		if t.IsGate() {
			check.tally = v.job.underTest(events.ForCandidate, tip).fresh().tally
		}
		checks = append(checks, check)
	}
	v.checks = append(v.checks, checks...)
	group, first := errgroup.WithContext(ctx)
	group.Go(func() error { return v.job.runRound(first, 0, checks...) })
	if runAhead {
		group.Go(func() error { return v.proof.RunAhead(first, v.runsAhead()) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, check := range checks {
		found, err := v.attribute(ctx, check)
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
		v.proof.Passed(check.lastGreen)
	}
	return nil, nil
}

// attribute finds out whether a check passes and, if not, whether the candidate is at fault. That needs a green run of the
// base, so that an outage blames nobody. For the definition of done, its own command can spare a slow gate that run.
func (v *verification) attribute(ctx context.Context, check *treeUnderTest) (evidence.Attribution, error) {
	j := v.job
	if check.trial.Purpose == events.ForDone && v.env.policy.Gate.IsSlow(j.gateTime()) {
		control := &treeUnderTest{trial: v.doneOn(v.work.Base, check)}
		if found, err := j.attribute(ctx, []*treeUnderTest{control, check}, v.work.FixesBase); err != nil || !found.BaseFails {
			return found, err
		}
	}
	return j.attribute(ctx, []*treeUnderTest{j.underTest(events.ForBase, v.work.Base).fresh(), check}, v.work.FixesBase)
}

// doneOn returns the trial of a check of the definition of done on a commit of the base.
func (v *verification) doneOn(base events.Tip, check *treeUnderTest) machine.Trial {
	return machine.Trial{Purpose: events.ForDone, Commit: base.Commit, Command: check.trial.Command}
}

// runsAhead returns how many runs on the base to make beside the candidate's. A red there has to repeat, and making both
// at once saves the time of one.
func (v *verification) runsAhead() int {
	const worthSaving = 500 * time.Millisecond
	if v.job.gateTime() > worthSaving && v.env.machine.SuitesAtOnce() > 2 {
		return 2
	}
	return 1
}

// conclude accepts or refuses a candidate that has passed its checks.
func (v *verification) conclude(ctx context.Context, c proof.Step) ([]events.Event, error) {
	if flake, found := evidence.FlakeOf(v.proof.OwnRuns(), nil); found {
		if err := v.job.record(ctx, flake); err != nil {
			return nil, err
		}
	}
	unbuilt := func(run events.CommandRun) bool { return run.Purpose == events.ForTestsOnBase && run.Unbuilt }
	switch {
	case v.configChanged && slices.ContainsFunc(v.proof.Runs, unbuilt):
		return v.replayOnTip(ctx)
	case c.Defect != "":
		return v.refuse(c.Defect)
	}
	if refusal, err := v.settleMessage(ctx); refusal != nil || err != nil {
		return refusal, err
	}
	return v.handOff(c.Handoff)
}
