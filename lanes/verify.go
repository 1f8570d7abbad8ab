package lanes

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/internal/proc"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/evidence"
	"landfall/projections/wording"
)

// A verification gathers the evidence for one candidate.
type verification struct {
	*job
	projections.Assignment
	candidate *candidate
	evidence  evidence.Findings
	// checks are the commands that must be green at the candidate: validation, then the definition of done.
	checks []*subject
	// runs are the trials of the tests, as against the checks.
	runs []events.CommandRun
	// predatesConfig is set if the tip has another config than the pinned base.
	// A command may then fail for want of the script or the target that came with it.
	predatesConfig bool
}

// verify proves a candidate, and returns its handoff or its refusal.
func (j *job) verify(ctx context.Context) ([]events.Event, error) {
	a, err := j.assignment()
	if err != nil {
		return nil, err
	}
	v := &verification{job: j, Assignment: a}
	if v.candidate, err = j.candidate(ctx, a.Base.Commit, a.Candidate.Commit); err != nil {
		return nil, err
	}
	if defects, err := v.plainDefects(ctx); err != nil {
		return nil, err
	} else if len(defects) > 0 {
		return v.refuse(defects...)
	}
	if mergeable, err := j.canMerge(ctx, v.toTip()); err != nil {
		return nil, err
	} else if !mergeable {
		return v.replay(ctx)
	}
	newer, err := j.Repo.Changes(ctx, a.Base.Commit, a.Tip.Commit)
	if err != nil {
		return nil, err
	}
	v.predatesConfig = slices.Contains(pathsOf(newer, anyChange), config.FileName)
	v.evidence = evidence.Findings{
		Exempt: a.FixesBase || a.Candidate.TestWaived || a.Contract.HasLabel(j.policy.Gate.OnlyLabels...) || v.candidate.needsNoTest(),
		Tests:  pathsOf(v.candidate.tests, present),
		AllNew: !slices.ContainsFunc(v.candidate.tests, func(c gitexec.Change) bool { return present(c) && preexisting(c) }),
		Trials: map[events.Purpose]events.CommandRun{},
	}
	if ruling := evidence.RuleOnHandoff(v.evidence); ruling.Defect != "" {
		return v.refuse(ruling.Defect)
	}
	base := j.subject(events.ForBase, a.Base)
	if err := v.firstRound(ctx, base); err != nil {
		return nil, err
	}
	if !base.Green() && !a.FixesBase {
		return v.leaveBase(ctx)
	}
	for _, check := range v.checks {
		control := j.subject(events.ForBase, a.Base).anew()
		switch found, err := j.attribute(ctx, []*subject{control, check}, a.FixesBase); {
		case err != nil:
			return nil, err
		case found.BaseFails:
			return v.leaveBase(ctx)
		case found.Flaky:
			return nil, flakeFault(check)
		case found.Blame:
			return v.refuseFailure(ctx, check)
		}
	}
	return v.rule(ctx)
}

// refuseFailure refuses a candidate for a check that it fails. A green base
// vouches only for the gate, so any other command may be failing for want of a
// program on this machine, which no worker can mend.
func (v *verification) refuseFailure(ctx context.Context, check *subject) ([]events.Event, error) {
	if !check.isGate() && v.predatesConfig {
		return v.replay(ctx)
	}
	failure := check.lastFailure()
	defect, missing := failureDefect(failure), false
	switch {
	case check.purpose == events.ForDone:
		onBase, err := v.try(ctx, trial{purpose: events.ForDone, commit: v.Base.Commit, command: check.command})
		if err != nil {
			return nil, err
		}
		if onBase.Result == events.Red && v.Tip.Tree != v.Base.Tree {
			// What it fails for may have been mended since.
			onTip, err := v.try(ctx, trial{purpose: events.ForDone, commit: v.Tip.Commit, command: check.command})
			if err != nil {
				return nil, err
			}
			if onTip.Result == events.Green {
				return v.replay(ctx)
			}
		}
		if missing = lacksProgram(failure) && lacksProgram(onBase); onBase.Result == events.Red {
			defect += "\nIt fails on the base too."
		}
	case !check.isGate() && lacksProgram(failure):
		whole, err := v.try(ctx, v.candidate.command(events.ForCandidate, ""))
		if err != nil {
			return nil, err
		}
		missing = whole.Result == events.Green
	}
	if missing {
		return nil, &events.Fault{Kind: events.FaultMissingBinary, Message: strings.TrimSpace(
			"`" + failure.Command + "` needs a program that cannot be run here\n" + failure.Excerpt)}
	}
	return v.refuse(defect)
}

func lacksProgram(run events.CommandRun) bool {
	return run.Result == events.Red && proc.Result{End: proc.Exited, Code: run.Exit}.CouldNotStart()
}

// plainDefects returns what can be seen to be wrong without running anything.
func (v *verification) plainDefects(ctx context.Context) ([]string, error) {
	switch descends, err := v.Follows(ctx, v.Base.Commit, v.Candidate.Commit); {
	case err != nil:
		return nil, err
	case len(v.Saved.Leaks) > 0:
		return append([]string{evidence.LeakDefect(v.Saved.Leaks)}, v.Saved.Defects...), nil
	case len(v.Saved.Defects) > 0:
		return v.Saved.Defects, nil
	case !descends:
		return []string{"the work does not descend from its base " + v.Base.Commit.Short() + ": do not rewrite or leave the commits that you were given"}, nil
	case len(v.candidate.changes) == 0:
		return []string{"no commit changes anything: the story needs a change to the repository, other than to the board"}, nil
	case v.Saved.Rejected:
		return []string{"no commit changes anything since this work was rejected: mend what the rejection names, or ask a question"}, nil
	default:
		return v.candidate.textDefects(ctx, v.Saved.Conflicts)
	}
}

// firstRound runs, side by side, all that is sure to be needed.
func (v *verification) firstRound(ctx context.Context, base *subject) error {
	validation, err := v.candidate.trial(ctx, events.ForCandidate)
	if err != nil {
		return err
	}
	tip, err := v.tipOf(ctx, &v.policy, v.Candidate.Commit)
	if err != nil {
		return err
	}
	known := v.subject(events.ForCandidate, tip).anew()
	add := func(t trial) {
		check := &subject{trial: t, Tally: evidence.Tally{RedsNeeded: known.RedsNeeded}}
		if t.isGate() {
			check.Tally = known.Tally
		}
		v.checks = append(v.checks, check)
	}
	add(validation)
	for _, done := range v.policy.Done {
		if done.Command != "" {
			add(v.candidate.command(events.ForDone, done.Command))
		}
	}
	var purposes []events.Purpose
	if !v.evidence.Exempt {
		purposes = append(purposes, events.ForTestsOnBase)
	}
	if slices.ContainsFunc(v.candidate.tests, preexisting) {
		purposes = append(purposes, events.ForOldTests)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return v.ask(ctx, 0, v.checks...) })
	group.Go(func() error { return v.tryTests(ctx, purposes...) })
	if !v.FixesBase {
		group.Go(func() error { return v.prove(ctx, base) })
	}
	return group.Wait()
}

// tryTests makes trials of the candidate's tests, side by side, and adds them to the evidence.
func (v *verification) tryTests(ctx context.Context, purposes ...events.Purpose) (err error) {
	trials := make([]trial, len(purposes))
	for i, purpose := range purposes {
		if trials[i], err = v.candidate.trial(ctx, purpose); err != nil {
			return err
		}
	}
	return v.weigh(ctx, trials...)
}

func (v *verification) weigh(ctx context.Context, trials ...trial) error {
	runs, err := v.tryAll(ctx, trials)
	if err != nil {
		return err
	}
	flaky := ledger.Read(v.Ledger, (*projections.State).RecentlyFlaky)
	for i, run := range runs {
		// A hang counts against the work only if it reproduces. Where the gate is known to flake, so does a red count for it.
		if run.Result == events.CouldNotRun || flaky && run.Result == events.Red {
			v.runs = append(v.runs, run)
			if run, err = v.try(ctx, trials[i]); err != nil {
				return err
			}
		}
		v.runs, v.evidence.Trials[run.Purpose] = append(v.runs, run), run
	}
	return nil
}

// findRedCommit looks for an earlier commit at which the same tests build and fail.
func (v *verification) findRedCommit(ctx context.Context) error {
	trials, err := v.candidate.redCommits(ctx)
	v.evidence.Trials[events.ForRedCommit] = events.CommandRun{}
	for i := 0; err == nil && i < len(trials) && !v.evidence.Trials[events.ForRedCommit].ProvesFailure(); i++ {
		err = v.weigh(ctx, trials[i])
	}
	return err
}

// rule makes the trials that the handoff table asks for, until it accepts or refuses.
func (v *verification) rule(ctx context.Context) ([]events.Event, error) {
	for {
		var err error
		switch ruling := evidence.RuleOnHandoff(v.evidence); {
		case ruling.Need == events.ForRedCommit && v.predatesConfig:
			return v.replay(ctx)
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

func (v *verification) handOff(ctx context.Context, ground events.Ground) ([]events.Event, error) {
	protected, err := v.candidate.protected(ctx, v.Tip.Commit)
	if err != nil {
		return nil, err
	}
	h := events.Handoff{
		Commit: v.Candidate.Commit, Base: v.Base.Commit, Writes: pathsOf(v.candidate.changes, anyChange), Ground: ground,
		Tests: v.evidence.Tests, Protected: protected,
		ChangedTests: pathsOf(v.candidate.tests, preexisting), Runs: v.allRuns(),
	}
	if red := v.evidence.Trials[events.ForRedCommit]; red.ProvesFailure() {
		h.RedCommit = red.Commit
	}
	if ground == events.FailingFirst && v.policy.Gate.Build == "" {
		h.Caveats = append(h.Caveats, "gate.build is not set, so the red on the base may only mean that the tests do not build there")
	}
	if v.evidence.BuildIsBroken() {
		h.Caveats = append(h.Caveats, "gate.build fails even on the base itself, so the red on the base may only mean that the tests do not build there")
	}
	if lost := slices.DeleteFunc(slices.Clone(v.Saved.Conflicts), func(path string) bool { return path == "." || slices.Contains(h.Writes, path) }); len(lost) > 0 {
		h.Caveats = append(h.Caveats, "its change to "+wording.List(lost)+" conflicted with the base, and only the base's version remains")
	}
	if v.Candidate.TestWaived {
		h.Caveats = append(h.Caveats, "the worker found that no test could fail, and a person let the commit go on")
	}
	if old, tried := v.evidence.Trials[events.ForOldTests]; tried && old.Result != events.Green {
		h.Caveats = append(h.Caveats, "existing tests that it changes or deletes fail against it as they were")
	}
	return outcome(h)
}

func (v *verification) allRuns() (runs []events.CommandRun) {
	for _, check := range v.checks {
		runs = append(runs, check.runs...)
	}
	return append(runs, v.runs...)
}

func (v *verification) refuse(defects ...string) ([]events.Event, error) {
	return outcome(events.Refusal{Commit: v.Candidate.Commit, Defects: defects, Runs: v.allRuns()})
}

func failureDefect(run events.CommandRun) string {
	what := "`" + run.Command + "` fails at your last commit"
	switch {
	case run.Cause == events.CauseSetup:
		what = "the project's set-up fails at your last commit"
	case run.Cause != "":
		what = "`" + run.Command + "` ends in a " + string(run.Cause) + " at your last commit"
	case run.Purpose == events.ForDone:
		what = "the definition of done is not met: " + what
	}
	return strings.TrimSpace(what + "\n" + run.Excerpt)
}

// leaveBase deals with a pinned base that is not green by itself, which is no
// fault of the story's. If the tip is green the work moves there; if not, it waits.
func (v *verification) leaveBase(ctx context.Context) ([]events.Event, error) {
	tip := v.subject(events.ForBase, v.Tip).anew()
	if v.Tip.Tree != v.Base.Tree {
		if err := v.prove(ctx, tip); err != nil {
			return nil, err
		}
	}
	if !tip.Green() {
		return later("the base is not green by itself")
	}
	return v.replay(ctx)
}

func (v *verification) toTip() gitexec.Move {
	return move(v.Base.Commit, v.Candidate.Commit, v.Tip.Commit, v.Saved.Filtered)
}

// replay moves the work from a pinned base that it cannot stay on to the tip.
func (v *verification) replay(ctx context.Context) ([]events.Event, error) {
	head, err := v.filterFor(ctx, v.toTip())
	if err != nil {
		return nil, err
	}
	replayed, err := v.Repo.Replay(ctx, v.Base.Commit, head, v.Tip.Commit, v.mergeOptions())
	if err != nil {
		return nil, err
	}
	if len(replayed.Conflicts) > 0 {
		return []events.Event{
			events.New(events.Contest{Commit: v.Candidate.Commit, Base: v.Tip.Commit, Paths: replayed.Conflicts}),
			events.New(events.Interrupted{Reason: "it must leave its pinned base, and conflicts with the tip"}),
		}, nil
	}
	if err := v.Home(&v.policy).keep(ctx, gitexec.Branch(v.Branch), replayed.Head); err != nil {
		return nil, err
	}
	return outcome(events.Replayed{Base: v.Tip, Commit: replayed.Head, Branch: v.Branch, Filtered: true})
}
