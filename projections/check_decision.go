package projections

import (
	"cmp"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections/wording"
)

// MaxGuidance bounds, in bytes, an answer or a reason that a person gives for a story, so that its worker's brief holds it.
const MaxGuidance = 16 << 10

func checkGuidance(name, text string) error {
	return errors.WithHint(checkText(name, text, MaxGuidance), "commit the detail to a file of the repository, and name that file")
}

// checkDecision checks what a person decides, and the announcements that ask for it.
func (s *State) checkDecision(e events.Event, st *Story) error {
	switch d := e.Data.(type) {
	case events.Escalate:
		if stop := s.findStop(e.Story, d); stop == nil || stop.Announced {
			return refusef("there is no such stop to announce")
		}
	case events.Paused:
		if st == nil {
			return s.checkStage(d.Stage, s.PausedStages[d.Stage] == nil, "is already paused")
		}
	case events.Resumed:
		if st == nil {
			held := d.Stage == events.Stage(events.Turns) && s.dayIsOver(e.Time) || s.limited(e.Time)
			return s.checkStage(d.Stage, s.PausedStages[d.Stage] != nil || held, "is not paused")
		}
	}
	if st == nil {
		return nil
	}
	return s.checkStoryDecision(e, st)
}

func (s *State) checkStage(stage events.Stage, fit bool, otherwise string) error {
	if !slices.Contains(events.Stages(), stage) {
		return errors.WithHint(refusef("there is no stage %q", stage), "the stages are "+wording.List(events.Stages()))
	}
	if !fit {
		return errors.WithHint(refusef("the %s stage %s", stage, otherwise), "see what waits with `landfall status`")
	}
	return nil
}

func (s *State) checkStoryDecision(e events.Event, st *Story) error {
	switch d := e.Data.(type) {
	case events.StandingTask:
		return s.require(e, st, st.openTask() && !st.StandingTask.Announced, "has no standing task to file")
	case events.ApprovalRequested:
		w := st.Work
		return s.require(e, st, w != nil && s.needsApproval(w) && !w.Candidate.ApprovalRequested && d.Target == events.Target(w.Candidate.Commit),
			"has nothing to ask approval for")
	case events.Approval:
		return s.checkGate(e, st, d.Gate, d.Target)
	case events.Rejection:
		if blank(d.Reason) {
			return errors.WithHint(refusef("a rejection needs a reason"), "say in --reason what the worker should change")
		}
		if err := checkGuidance("the reason", d.Reason); err != nil || s.mayReject(st, d.Target) {
			return err
		}
		return s.checkGate(e, st, d.Gate, d.Target)
	case events.Answer:
		if blank(d.Text) {
			return errors.WithHint(refusef("the answer is empty"), "put it after the story's id, in quotes")
		}
		return cmp.Or(checkGuidance("the answer", d.Text), st.checkRevertNotDropped(),
			s.require(e, st, st.question(d.Stop) != nil || st.openTask() && st.StandingTask.Seq == d.Stop, "has no such open question"))
	case events.Cancelled:
		return s.requireStill(e, st, !st.Cancelled && (st.Work != nil || st.revertEnded() || st.Landing == nil && !st.done()), "cannot be cancelled")
	case events.Paused:
		return s.requireStill(e, st, st.stop(events.ReasonPaused) == nil && !st.Cancelled && !st.done(), "cannot be paused")
	case events.Resumed:
		stopped := slices.ContainsFunc(st.Stops, func(stop *Stop) bool { return slices.Contains(resumable, stop.Reason) })
		return cmp.Or(st.checkRevertNotDropped(), s.require(e, st, stopped || st.Cancelled, "has nothing that resume would end"))
	case events.RevertRequested:
		if st.Landing != nil && st.Landing.LossAccepted {
			return errors.WithHint(refusef("%s no longer holds %s, the landing of %s", s.Policy.Base, st.Landing.Commit.Short(), st.ID),
				"undo the commits that hold its change with `git revert`, and set the story back to draft")
		}
		return s.require(e, st, st.done() && st.Landing != nil && st.Landing.Commit == d.Landing, "has no landing to revert")
	default:
		return nil
	}
}

// require refuses a decision that does not fit the story, and says where the story stands.
func (s *State) require(e events.Event, st *Story, fits bool, otherwise string) error {
	if fits {
		return nil
	}
	view := s.view(st, s.surroundings(e.Time))
	stands, hint := string(view.State), "see its history with `landfall story show "+wording.ShellQuote(st.ID)+"`"
	if view.Reason != nil {
		stands += " (" + view.Reason.Message + ")"
		if view.Reason.Command != "" {
			hint = "it waits for `" + view.Reason.Command + "`"
		}
	}
	return errors.WithHint(refusef("%s %s: it is %s", st.ID, otherwise, stands), hint)
}

// requireStill is require for a decision that would come too late once the swap has begun.
func (s *State) requireStill(e events.Event, st *Story, fits bool, otherwise string) error {
	if s.Train.landing(st.ID) {
		return errors.WithHint(refusef("%s %s: it is landing at this moment", st.ID, otherwise),
			"once it has landed, undo it with `landfall revert "+wording.ShellQuote(st.ID)+"`")
	}
	return s.require(e, st, fits, otherwise)
}

// gateOf returns the gate at which a story's candidate waits, if it waits at one.
func (s *State) gateOf(st *Story) events.ApprovalGate {
	switch {
	case st.Work == nil:
		return ""
	case st.stop(events.ReasonUnverifiable) != nil:
		return events.GateUnverifiable
	case s.needsApproval(st.Work) && !s.Train.landing(st.ID):
		return events.GateMerge
	default:
		return ""
	}
}

// checkGate keeps P8: a decision counts only for the very commit that waits at that very gate.
func (s *State) checkGate(e events.Event, st *Story, gate events.ApprovalGate, target events.Target) error {
	if st.Work != nil && st.Work.Candidate.Approved && target == events.Target(st.Work.Candidate.Commit) {
		return errors.WithHint(refusef("%s of %s is already approved", st.Work.Candidate.Commit.Short(), st.ID),
			"it lands with the next train of `landfall drive`; withdraw it with `landfall cancel "+wording.ShellQuote(st.ID)+"`")
	}
	if waiting := s.gateOf(st); waiting == "" || waiting != gate {
		return s.require(e, st, false, "is not waiting for approval")
	}
	if commit := st.Work.Candidate.Commit; target != events.Target(commit) {
		if err := checkLength(target, "a commit"); err != nil {
			return err
		}
		return errors.WithHint(refusef("%s is not the candidate of %s: %s is", target, st.ID, commit.Short()),
			"see what is new with `landfall story show "+wording.ShellQuote(st.ID)+"`, then `"+st.approveCommand()+"`")
	}
	return nil
}

func (s *State) unknownStory(id events.StoryID) error {
	return errors.WithHint(refusef("there is no story %s on the board", id),
		"list the stories with `landfall status`; a new one counts once it is committed to "+s.Policy.Base)
}

// FindStory returns the story with that id, or an error for the person who named it.
func (s *State) FindStory(id events.StoryID) (*Story, error) {
	if st := s.Story(id); st != nil {
		return st, nil
	}
	return nil, s.unknownStory(id)
}

// ApprovalOf returns the approval of the story's waiting candidate. If sha is given, it must name that candidate.
func (s *State) ApprovalOf(st *Story, sha string) events.Approval {
	var waiting events.SHA
	if st.Work != nil {
		waiting = st.Work.Candidate.Commit
	}
	return events.Approval{Gate: s.gateOf(st), Target: ExpandTarget(sha, waiting)}
}

// Answer returns the answer to the story's oldest open question or, failing one, to its standing task.
func (st *Story) Answer(text string) events.Answer {
	for _, stop := range st.Stops {
		if slices.Contains(answerable, stop.Reason) {
			return events.Answer{Stop: stop.Seq, Question: stop.Message, Text: text}
		}
	}
	if st.openTask() {
		return events.Answer{Stop: st.StandingTask.Seq, Question: st.taskWait().Message, Text: text}
	}
	return events.Answer{Text: text}
}
