package jobs

import (
	"context"
	"slices"
	"strings"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
	"landfall/projections/evidence"
	"landfall/projections/wording"
)

// This file has the ways in which a verification ends: a handoff, a refusal, or a move to the tip of the base.

// handOff accepts the candidate, with the caveats that come from its history.
func (v *verification) handOff(h events.Handoff) ([]events.Event, error) {
	h.Runs, h.Message = v.allRuns(), v.message
	if lost := slices.DeleteFunc(slices.Clone(v.work.Saved.Conflicts), func(path string) bool { return path == "." || slices.Contains(h.Writes, path) }); len(lost) > 0 {
		h.Caveats = append(h.Caveats, "its change to "+wording.List(lost)+" conflicted with the base, and only the base's version remains")
	}
	if v.work.Candidate.TestWaived {
		h.Caveats = append(h.Caveats, "the worker found that no test could fail, and a person let the commit go on")
	}
	return outcome(h)
}

func (v *verification) allRuns() (runs []events.CommandRun) {
	for _, check := range v.checks {
		for _, run := range check.runs {
			runs = append(runs, run.CommandRun)
		}
	}
	if v.proof != nil {
		runs = append(runs, v.proof.Runs...)
	}
	return runs
}

func (v *verification) refuse(defects ...string) ([]events.Event, error) {
	return outcome(events.Refusal{Commit: v.work.Candidate.Commit, Defects: defects, Runs: v.allRuns()})
}

// refuseFailedCheck refuses a candidate for a check that it fails. A green base shows only that the gate can run here.
// Any other command may be failing for lack of a program on this machine, which no worker can fix, so that is ruled out first.
func (v *verification) refuseFailedCheck(ctx context.Context, check *treeUnderTest) ([]events.Event, error) {
	if !check.trial.IsGate() && v.configChanged {
		return v.replayOnTip(ctx)
	}
	failure := check.lastFailure()
	defect, programMissing := evidence.CheckDefect(failure), false
	switch {
	case check.trial.Purpose == events.ForDone:
		onBase, err := v.job.RunTrial(ctx, v.doneOn(v.work.Base, check))
		if err != nil {
			return nil, err
		}
		if onBase.Result == events.Red && v.work.Tip.Tree != v.work.Base.Tree {
			// The base may have been fixed since.
			onTip, err := v.job.RunTrial(ctx, v.doneOn(v.work.Tip, check))
			if err != nil {
				return nil, err
			}
			if onTip.Result == events.Green {
				return v.replayOnTip(ctx)
			}
		}
		programMissing = couldNotStart(failure) && couldNotStart(onBase.CommandRun)
		if onBase.Result == events.Red {
			defect += "\nIt fails on the base too."
		}
	case !check.trial.IsGate() && couldNotStart(failure):
		whole, err := v.job.RunTrial(ctx, v.candidate.Command(events.ForCandidate, ""))
		if err != nil {
			return nil, err
		}
		programMissing = whole.Result == events.Green
	}
	if programMissing {
		return nil, &events.Fault{Kind: events.FaultMissingBinary, Message: strings.TrimSpace(
			"`" + failure.Command + "` needs a program that cannot be run here\n" + failure.Excerpt)}
	}
	return v.refuse(defect)
}

func couldNotStart(run events.CommandRun) bool {
	return run.Result == events.Red && proc.Result{End: proc.Exited, Code: run.Exit}.CouldNotStart()
}

// leaveRedBase deals with a pinned base that fails the gate by itself, which is not the
// story's fault. If the tip is green, the work moves there. If not, it waits.
func (v *verification) leaveRedBase(ctx context.Context) ([]events.Event, error) {
	tip := v.job.underTest(events.ForBase, v.work.Tip).fresh()
	if v.work.Tip.Tree != v.work.Base.Tree {
		if err := v.job.runUntilSettled(ctx, tip); err != nil {
			return nil, err
		}
	}
	if !tip.tally.Green() {
		return retryLater("the base is not green by itself")
	}
	return v.replayOnTip(ctx)
}

func (v *verification) moveToTip() gitexec.Move {
	return gitexec.Move{Base: v.work.Base.Commit, Head: v.work.Candidate.Commit, Onto: v.work.Tip.Commit, Unfiltered: !v.work.Saved.Filtered}
}

// replayOnTip rebases the work from a pinned base that it cannot stay on onto the tip.
func (v *verification) replayOnTip(ctx context.Context) ([]events.Event, error) {
	a := v.work
	head, err := applyNewFilters(ctx, v.env, v.moveToTip())
	if err != nil {
		return nil, err
	}
	replayed, err := v.env.repo.Replay(ctx, a.Base.Commit, head, a.Tip.Commit, v.env.machine.MergeOptions(sandbox.Gate))
	if err != nil {
		return nil, err
	}
	if len(replayed.Conflicts) > 0 {
		return []events.Event{
			events.New(events.Contest{Commit: a.Candidate.Commit, Base: a.Tip.Commit, Paths: replayed.Conflicts}),
			events.New(events.Interrupted{Reason: "it must leave its pinned base, and conflicts with the tip"}),
		}, nil
	}
	if err := v.env.refs.Pin(ctx, gitexec.Branch(a.Branch), replayed.Head); err != nil {
		return nil, err
	}
	return outcome(events.Replayed{Base: a.Tip, Commit: replayed.Head, Branch: a.Branch, Filtered: true})
}
