package projections

import (
	"cmp"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections/wording"
)

// MaxGuidance bounds, in bytes, a person's answer or reason for a story, so that it fits in the worker's retry brief.
const MaxGuidance = 16 << 10

func checkGuidance(name, text string) error {
	return errors.WithHint(checkText(name, text, MaxGuidance), "commit the detail to a file of the repository, and name that file")
}

// checkPersonEvent checks the events that record a person's decision, and those that ask for one.
func (v validator) checkPersonEvent(st *Story) error {
	switch d := v.event.Data.(type) {
	case events.Escalate:
		if stop := v.state.findStop(v.event.Story, d); stop == nil || stop.Announced {
			return refusef("there is no such stop to announce")
		}
	case events.Paused:
		if st == nil {
			return checkStage(d.Stage, v.state.PausedStages[d.Stage] == nil, "is already paused")
		}
	case events.Resumed:
		if st == nil {
			held := d.Stage == events.Stage(events.Turns) && v.state.dailyStopExpired(v.event.Time) || v.state.anyUsageLimit(v.event.Time)
			return checkStage(d.Stage, v.state.PausedStages[d.Stage] != nil || held, "is not paused")
		}
	}
	if st == nil {
		return nil
	}
	return v.checkPersonEventOnStory(st)
}

func checkStage(stage events.Stage, fit bool, otherwise string) error {
	if !slices.Contains(events.Stages(), stage) {
		return errors.WithHint(refusef("there is no stage %q", stage), "the stages are "+wording.List(events.Stages()))
	}
	if !fit {
		return errors.WithHint(refusef("the %s stage %s", stage, otherwise), "see what waits with `landfall status`")
	}
	return nil
}

func (v validator) checkPersonEventOnStory(st *Story) error {
	switch d := v.event.Data.(type) {
	case events.StandingTask:
		return v.require(st, st.hasOpenTask() && !st.StandingTask.Announced, "has no standing task to file")
	case events.ApprovalRequested:
		w := st.Work
		due := w != nil && v.state.needsApproval(w) && !w.Candidate.ApprovalRequested && d.Target == events.Target(w.Candidate.Commit)
		return v.require(st, due, "has nothing to ask approval for")
	case events.Approval:
		return v.checkApprovalTarget(st, d.Gate, d.Target)
	case events.Rejection:
		if blank(d.Reason) {
			return errors.WithHint(refusef("a rejection needs a reason"), "say in --reason what the worker should change")
		}
		if err := checkGuidance("the reason", d.Reason); err != nil || v.mayReject(st, d.Target) {
			return err
		}
		return v.checkApprovalTarget(st, d.Gate, d.Target)
	case events.Answer:
		if blank(d.Text) {
			return errors.WithHint(refusef("the answer is empty"), "put it after the story's id, in quotes")
		}
		return cmp.Or(checkGuidance("the answer", d.Text), st.checkRevertNotDropped(),
			v.require(st, st.answerableStop(d.Stop) != nil || st.hasOpenTask() && st.StandingTask.Seq == d.Stop, "has no such open question"))
	case events.Cancelled:
		return v.requireNotLanding(st, !st.Cancelled && (st.Work != nil || st.revertEnded() || st.Landing == nil && !st.done()), "cannot be cancelled")
	case events.Paused:
		return v.requireNotLanding(st, st.stopFor(events.ReasonPaused) == nil && !st.Cancelled && !st.done(), "cannot be paused")
	case events.Resumed:
		stopped := slices.ContainsFunc(st.Stops, func(stop *Stop) bool { return slices.Contains(resumable, stop.Reason) })
		return cmp.Or(st.checkRevertNotDropped(), v.require(st, stopped || st.Cancelled, "has nothing to resume"))
	case events.RevertRequested:
		if st.Landing != nil && st.Landing.LossAccepted {
			return errors.WithHint(refusef("%s no longer holds %s, the landing of %s", v.state.Policy.Base, st.Landing.Commit.Short(), st.ID),
				"undo the commits that hold its change with `git revert`, and set the story back to draft")
		}
		return v.require(st, st.done() && st.Landing != nil && st.Landing.Commit == d.Landing, "has no landing to revert")
	default:
		return nil
	}
}

// require returns an error unless fits is true. The error states the story's current state, and hints at the command
// that it waits for.
func (v validator) require(st *Story, fits bool, otherwise string) error {
	if fits {
		return nil
	}
	view := v.state.statusBuilder(v.event.Time).storyView(st)
	stands, hint := string(view.State), "see its history with `landfall story show "+wording.ShellQuote(st.ID)+"`"
	if view.Reason != nil {
		stands += " (" + view.Reason.Message + ")"
		if view.Reason.Command != "" {
			hint = "it waits for `" + view.Reason.Command + "`"
		}
	}
	return errors.WithHint(refusef("%s %s: it is %s", st.ID, otherwise, stands), hint)
}

// requireNotLanding is like require, but also refuses once the swap that lands the story has begun.
func (v validator) requireNotLanding(st *Story, fits bool, otherwise string) error {
	if v.state.Train.isLanding(st.ID) {
		return errors.WithHint(refusef("%s %s: it is landing at this moment", st.ID, otherwise),
			"once it has landed, undo it with `landfall revert "+wording.ShellQuote(st.ID)+"`")
	}
	return v.require(st, fits, otherwise)
}

// checkApprovalTarget enforces P8: an approval or a rejection must name both the gate and the exact commit that waits
// there.
func (v validator) checkApprovalTarget(st *Story, gate events.ApprovalGate, target events.Target) error {
	if st.Work != nil && st.Work.Candidate.Approved && target == events.Target(st.Work.Candidate.Commit) {
		return errors.WithHint(refusef("%s of %s is already approved", st.Work.Candidate.Commit.Short(), st.ID),
			"it lands with the next train of `landfall drive`; withdraw it with `landfall cancel "+wording.ShellQuote(st.ID)+"`")
	}
	if waiting := v.state.pendingApproval(st); waiting == "" || waiting != gate {
		return v.require(st, false, "is not waiting for approval")
	}
	if commit := st.Work.Candidate.Commit; target != events.Target(commit) {
		if err := checkTargetLength(target, "a commit"); err != nil {
			return err
		}
		return errors.WithHint(refusef("%s is not the candidate of %s: %s is", target, st.ID, commit.Short()),
			"see what is new with `landfall story show "+wording.ShellQuote(st.ID)+"`, then `"+st.approveCommand()+"`")
	}
	return nil
}

// Answer builds the event data that answers the story's oldest open question or, if it has none, its standing task.
func (st *Story) Answer(text string) events.Answer {
	for _, stop := range st.Stops {
		if slices.Contains(answerable, stop.Reason) {
			return events.Answer{Stop: stop.Seq, Question: stop.Message, Text: text}
		}
	}
	if st.hasOpenTask() {
		return events.Answer{Stop: st.StandingTask.Seq, Question: st.taskWait().Message, Text: text}
	}
	return events.Answer{Text: text}
}
