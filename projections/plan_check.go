package projections

import (
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections/wording"
)

func (t *Planning) check(s *State, e events.Event) error {
	if d, starts := e.Data.(events.PlanStarted); starts {
		if d.Plan != t.NextID() {
			return errors.WithHint(refusef("%s is not the next plan: another has just been started", d.Plan), "run this again")
		}
		return checkShortText("the objective", d.Objective)
	}
	if endsJob(e.Data) {
		if p, job := t.planOfJob(e.Job); p != nil {
			return p.checkOutcome(e, job)
		}
		return nil
	}
	id, named := planNamedBy(e)
	if !named {
		return nil
	}
	p := t.find(id)
	if p == nil {
		return unknownPlan(id)
	}
	return p.checkPersonEvent(s, e)
}

func unknownPlan(id events.PlanID) error {
	return errors.WithHint(refusef("there is no plan %s", id), "list the plans with `landfall plan show`, or begin one with `landfall plan start`")
}

// checkOutcome refuses an outcome that is not what the job was asked to produce.
func (p *PlanState) checkOutcome(e events.Event, job planJob) error {
	planner := job.voter == 0
	var fits bool
	var err error
	switch d := e.Data.(type) {
	case events.PlanAsked:
		fits, err = planner && d.Plan == p.ID, CheckQuestions(d.Questions)
	case events.PlanDrafted:
		fits, err = planner && d.Plan == p.ID && d.Document == p.At, CheckDraft(d.Draft)
	case events.PlanDecomposed:
		fits = planner && d.Plan == p.ID && p.At == events.DocumentStories && slices.Equal(d.Objections, p.objections())
		err = CheckBreakdown(d.Breakdown)
	case events.Vote:
		fits, err = !planner && d.Plan == p.ID && d.Voter == job.voter && d.Design == p.Design.Digest, CheckVote(d.VoterAnswer)
	case events.Failure, events.Interrupted:
		fits = true
	}
	if !fits {
		return refusef("job %s was not asked for this %s", job.ID, e.Type())
	}
	return err
}

func (p *PlanState) checkPersonEvent(s *State, e events.Event) error {
	switch d := e.Data.(type) {
	case events.ApprovalRequested:
		if p.ApprovalRequested {
			return refusef("%s has nothing to ask approval for", p.ID)
		}
		return p.checkApprovalTarget(s, e, d.Gate, d.Target, PlanAwaitingApproval)
	case events.Approval:
		if d.Gate == events.QueueApproval {
			return refusef("a plan's stories are not approved: they are created with `landfall plan decompose --create`")
		}
		return p.checkApprovalTarget(s, e, d.Gate, d.Target, PlanAwaitingApproval)
	case events.Rejection:
		if err := checkShortText("the reason", d.Reason); err != nil {
			return err
		}
		if p.Stop != nil && p.Stop.Reason == events.ReasonNoConsensus {
			return p.checkApprovalTarget(s, e, d.Gate, d.Target, PlanAwaitingAnswer)
		}
		return p.checkApprovalTarget(s, e, d.Gate, d.Target, PlanAwaitingApproval)
	case events.PlanAnswered:
		return p.checkAnswer(s, e, d)
	case events.PlanEdited:
		return p.checkEdit(s, e, d)
	case events.StoriesIntent:
		return p.checkIntent(s, e, d)
	case events.StoriesCreated:
		return p.require(s, e, p.Phase == PlanCreating, "has no stories that are being created")
	case events.StoriesFound:
		return p.require(s, e, p.SpansGap && !p.finished() && len(d.Stories) > 0, "has no stories to recover after a restore")
	default:
		return p.require(s, e, p.open() || p.storiesUntouched(s), "cannot be cancelled")
	}
}

// require returns an error unless fits is true. The error states what the plan is doing, and hints at the command
// that it waits for.
func (p *PlanState) require(s *State, e events.Event, fits bool, otherwise string) error {
	if fits {
		return nil
	}
	stands, hint := "it is "+string(p.Phase), fmt.Sprintf("see it with `landfall plan show %s`", p.ID)
	if wait := p.wait(s, e.Time); wait != nil {
		stands = wording.FirstLine(wait.Message)
		if wait.Command != "" {
			hint = "it waits for `" + wait.Command + "`"
		}
	}
	return errors.WithHint(refusef("%s %s: %s", p.ID, otherwise, stands), hint)
}

// checkApprovalTarget enforces P8: a decision must name both the gate and the exact version of the document that
// waits there.
func (p *PlanState) checkApprovalTarget(s *State, e events.Event, gate events.ApprovalGate, target events.Target, phase PlanPhase) error {
	document := events.Document(gate)
	if gate == events.QueueApproval {
		document = events.DocumentStories
	}
	name, v := DocumentName(document), p.version(document)
	if v.ApprovedBy != "" && target == events.Target(v.Digest) {
		return p.require(s, e, false, fmt.Sprintf("already has its %s approved, by %s", name, v.ApprovedBy))
	}
	if err := p.require(s, e, p.Phase == phase && p.At == document, "has no "+name+" that waits for a decision"); err != nil {
		return err
	}
	return p.checkVersion(document, target)
}

func (p *PlanState) checkVersion(document events.Document, target events.Target) error {
	if err := checkTargetLength(target, "a version"); err != nil {
		return err
	}
	if now := p.version(document).Digest; target != events.Target(now) {
		return errors.WithHintf(refusef("%s is not the %s of %s: %s is", events.Digest(target).Short(), DocumentName(document), p.ID, now.Short()),
			"read the new one with `landfall plan show %s`", p.ID)
	}
	return nil
}

func (p *PlanState) checkAnswer(s *State, e events.Event, d events.PlanAnswered) error {
	if err := p.require(s, e, p.Stop != nil && p.Stop.Seq == d.Stop, "has no such open question"); err != nil {
		return err
	}
	if n := len(d.Answers); n != 1 && (n == 0 || n != len(p.Questions)) {
		return errors.WithHint(refusef("%s has %s, and this is %s", p.ID, wording.Count(max(len(p.Questions), 1), "question"), wording.Count(n, "answer")),
			"give one answer for each, or one for them all, each in quotes")
	}
	for _, answer := range d.Answers {
		if err := checkShortText("the answer", answer); err != nil {
			return err
		}
	}
	return nil
}

// CheckEditable returns an error if any edit of that version of a document would be refused. Call it before a person
// spends time on the edit.
func (s *State) CheckEditable(id events.PlanID, document events.Document, replaces events.Target, now time.Time) error {
	p := s.Planning.find(id)
	if p == nil {
		return unknownPlan(id)
	}
	editable := p.open() && p.version(document).Digest != ""
	if err := p.require(s, events.Event{Time: now}, editable, "has no "+DocumentName(document)+" that can be edited"); err != nil {
		return err
	}
	return p.checkVersion(document, replaces)
}

func (p *PlanState) checkEdit(s *State, e events.Event, d events.PlanEdited) error {
	if err := s.CheckEditable(p.ID, d.Document, d.Replaces, e.Time); err != nil {
		return err
	}
	if d.Digest == p.version(d.Document).Digest {
		return refusef("the %s of %s is unchanged", DocumentName(d.Document), p.ID)
	}
	return CheckDraft(d.Draft)
}

// checkIntent ensures that a plan's stories are written once. A second intent must name the first, which it replaces.
func (p *PlanState) checkIntent(s *State, e events.Event, d events.StoriesIntent) error {
	var err error
	if p.Phase == PlanCreating && d.Replaces == p.Intent {
		err = p.checkVersion(events.DocumentStories, d.Target)
	} else {
		err = p.checkApprovalTarget(s, e, events.QueueApproval, d.Target, PlanAwaitingApproval)
	}
	if err != nil {
		return err
	}
	if len(d.Stories) != p.Size || s.AnyIDTaken(d.Stories) {
		return refusef("%s are not %d free ids", wording.List(d.Stories), p.Size)
	}
	return nil
}

// AnyIDTaken reports whether a story has, or has had, one of the ids.
func (s *State) AnyIDTaken(ids []events.StoryID) bool {
	return slices.ContainsFunc(ids, func(id events.StoryID) bool { return s.Story(id) != nil })
}
