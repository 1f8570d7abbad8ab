package projections

import (
	"fmt"
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

func (t *Planning) apply(s *State, e events.Event, ended *RunningJob) {
	if ended != nil {
		if ended.stage() == events.StagePlan {
			reducer{state: s, event: e}.pauseWithoutUsage()
		}
		// If an edit has superseded the job, its tokens count against the budget but its outcome is ignored.
		if p, job := t.planOfJob(ended.ID); p != nil {
			p.endJob(s, e, job)
		}
		return
	}
	switch d := e.Data.(type) {
	case events.PlanStarted:
		p := &PlanState{ID: d.Plan, Title: wording.FirstLine(d.Objective), Events: []events.Seq{e.Seq}}
		p.begin(e, events.DocumentPRD)
		t.Plans = append(t.Plans, p)
	case events.Gap:
		for _, p := range t.Plans {
			p.SpansGap = !p.finished()
		}
	case events.Configured:
		for _, p := range t.Plans {
			if p.Phase == PlanVoting && len(p.Ballots) != len(d.Policy.Planner.Voters) {
				p.openVote(s, e)
			}
		}
	default:
		if id, named := planNamedBy(e); named {
			if p := t.find(id); p != nil {
				p.applyPersonEvent(s, e)
			}
		}
	}
}

// planNamedBy returns the plan that a decision, or the request for one, is about.
func planNamedBy(e events.Event) (id events.PlanID, named bool) {
	atGate := func(gate events.ApprovalGate, subject string) (events.PlanID, bool) {
		return events.PlanID(subject), e.Story == "" && (gate == events.PRDApproval || gate == events.DesignApproval || gate == events.QueueApproval)
	}
	switch d := e.Data.(type) {
	case events.ApprovalRequested:
		return atGate(d.Gate, d.Subject)
	case events.Approval:
		return atGate(d.Gate, d.Subject)
	case events.Rejection:
		return atGate(d.Gate, d.Subject)
	case events.PlanAnswered:
		return d.Plan, true
	case events.PlanEdited:
		return d.Plan, true
	case events.StoriesIntent:
		return d.Plan, true
	case events.StoriesCreated:
		return d.Plan, true
	case events.StoriesFound:
		return d.Plan, true
	case events.PlanCancelled:
		return d.Plan, true
	default:
		return "", false
	}
}

// pauseWithoutUsage pauses the plan stage if a budget is set and the turn reported no usage.
func (r reducer) pauseWithoutUsage() {
	turn := events.TurnOf(r.event.Data)
	if turn == nil || turn.Usage.Known() || r.state.Policy.Budget == (events.Budget{}) || r.state.PausedStages[events.StagePlan] != nil {
		return
	}
	if !turn.Ending.CutShort() {
		r.state.PausedStages[events.StagePlan] = newStop(r.event, events.ReasonUnknownUsage,
			fmt.Sprintf("the plan stage is paused: the %s reported no usage, so the budget cannot be enforced", turn.Role))
	}
}

func (p *PlanState) enter(e events.Event, phase PlanPhase) {
	p.Phase, p.Step, p.Since = phase, e.Seq, e.Time
	p.Stop, p.Questions, p.ApprovalRequested, p.Fault = nil, nil, false, ""
}

// begin has the planner start on a document.
func (p *PlanState) begin(e events.Event, document events.Document) {
	p.At, p.Round, p.LostVotes = document, 0, 0
	p.enter(e, PlanWriting)
}

func (p *PlanState) stop(e events.Event, reason events.Reason, headline string, items []string) {
	p.enter(e, PlanAwaitingAnswer)
	for i, item := range items {
		headline += fmt.Sprintf("\n%d. %s", i+1, item)
	}
	p.Stop = newStop(e, reason, headline)
}

func (p *PlanState) endJob(s *State, e events.Event, job planJob) {
	p.Events = append(p.Events, e.Seq)
	if turn := events.TurnOf(e.Data); turn != nil {
		p.Tokens += turn.Usage.Tokens()
	}
	if job.voter > 0 {
		p.applyVote(s, e, &p.Ballots[job.voter-1])
		return
	}
	switch d := e.Data.(type) {
	case events.PlanAsked:
		p.stop(e, events.ReasonQuestion, "the planner has "+wording.Count(len(d.Questions), "question")+":", d.Questions)
		p.Questions = d.Questions
	case events.PlanDrafted:
		p.setDocument(s, e, d.Draft)
	case events.PlanDecomposed:
		p.Breakdown, p.Size = DocumentVersion{Digest: d.Digest(), Event: e.Seq, Author: e.Actor}, len(d.Stories)
		p.enter(e, PlanAwaitingApproval)
	default:
		p.Step = e.Seq
		if fault := faultOf(e.Data); fault != nil && fault.Kind == events.FaultNoVerdict {
			p.Fault = wording.FirstLine(fault.Message)
		}
		return
	}
	p.Round++
}

// setDocument records a new version of a document. That voids the old version's approval, and every later document
// (P8).
func (p *PlanState) setDocument(s *State, e events.Event, d events.Draft) {
	p.At, p.Breakdown, p.Size = d.Document, DocumentVersion{}, 0
	*p.version(d.Document) = DocumentVersion{Digest: d.Digest, Event: e.Seq, Author: e.Actor}
	if d.Document == events.DocumentDesign {
		p.openVote(s, e)
		return
	}
	p.Design, p.Ballots = DocumentVersion{}, nil
	p.enter(e, PlanAwaitingApproval)
}

func (p *PlanState) openVote(s *State, e events.Event) {
	p.Ballots = slices.Repeat([]Ballot{{Step: e.Seq}}, len(s.Policy.Planner.Voters))
	p.enter(e, PlanVoting)
}

// applyVote ends one voter's job. The votes are counted only when all have been cast, so that every objection is
// collected.
func (p *PlanState) applyVote(s *State, e events.Event, ballot *Ballot) {
	ballot.Step = e.Seq
	if d, voted := e.Data.(events.Vote); voted {
		ballot.Vote, ballot.Objection, ballot.Bridge = d.Vote, d.Objection, d.Turn.Bridge
	}
	if len(p.jobs()) > 0 {
		return
	}
	rules, objections := s.Policy.Planner, p.objections()
	if len(p.Ballots)-len(objections) >= rules.Quorum {
		p.enter(e, PlanAwaitingApproval)
		return
	}
	p.LostVotes++
	after := "after " + wording.Count(p.LostVotes, "cycle")
	if p.Design.Author != events.ActorLandfall {
		after = "as edited" // A person edited this design, and the planner may not rewrite it unless asked.
	} else if p.LostVotes < rules.MaxCycles {
		p.enter(e, PlanWriting)
		return
	}
	p.stop(e, events.ReasonNoConsensus, fmt.Sprintf("no consensus on the design %s: %s, and %d are needed. These objections remain:",
		after, p.voteSummary(), rules.Quorum), objections)
}

func (p *PlanState) applyPersonEvent(s *State, e events.Event) {
	switch d := e.Data.(type) {
	case events.ApprovalRequested:
		p.ApprovalRequested = true
		return
	case events.Approval:
		p.version(p.At).ApprovedBy = e.Actor
		if p.At == events.DocumentPRD {
			p.begin(e, events.DocumentDesign)
		} else {
			p.begin(e, events.DocumentStories)
		}
	case events.Rejection, events.PlanAnswered:
		p.LostVotes = 0
		p.enter(e, PlanWriting)
	case events.PlanEdited:
		p.LostVotes = 0
		p.setDocument(s, e, d.Draft)
	case events.StoriesIntent:
		p.Intent, p.Stories, p.Breakdown.ApprovedBy = e.Seq, d.Stories, e.Actor
		p.enter(e, PlanCreating)
	case events.StoriesCreated:
		p.Stories = d.Stories
		p.enter(e, PlanCreated)
	case events.StoriesFound:
		// The stories may have been written from a breakdown that was lost, so discard the one in the log.
		p.At, p.Stories, p.Breakdown, p.Size, p.Intent = events.DocumentStories, d.Stories, DocumentVersion{}, 0, 0
		p.enter(e, PlanCreated)
	case events.PlanCancelled:
		p.enter(e, PlanCancelled)
	}
	p.Events = append(p.Events, e.Seq)
}
