package projections

import (
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

func (t *Retro) apply(_ *State, e events.Event, ended *RunningJob) {
	t.noteTrouble(e)
	switch d := e.Data.(type) {
	case events.RetroRequested:
		t.Evidence, t.Since, t.Fault = d.Evidence, e.Time, ""
	case events.Failure:
		if ended != nil && ended.Kind == events.JobRetro && d.Kind == events.FaultNoVerdict {
			t.Fault = wording.FirstLine(d.Message)
		}
	case events.RetroCancelled:
		t.Evidence, t.Cancelled = nil, e.Seq
	case events.RetroProposed:
		if e.Run < t.Cancelled {
			return
		}
		t.Evidence = nil
		for _, p := range d.Proposals {
			t.propose(e, p)
		}
	default:
		if role, _, needs := proposalNamedBy(e); needs != "" && t.open(role) != nil {
			t.applyToProposal(e, t.open(role))
		}
	}
}

// proposalNamedBy returns the proposal that an event is about, and the state that it must be in.
func proposalNamedBy(e events.Event) (role events.Role, target events.Target, needs ProposalState) {
	atGate := func(gate events.ApprovalGate, subject string, target events.Target) (events.Role, events.Target, ProposalState) {
		if gate != events.PublishApproval || e.Story != "" {
			return "", "", ""
		}
		return events.Role(subject), target, ProposalWaiting
	}
	switch d := e.Data.(type) {
	case events.ApprovalRequested:
		return atGate(d.Gate, d.Subject, d.Target)
	case events.Approval:
		return atGate(d.Gate, d.Subject, d.Target)
	case events.Rejection:
		return atGate(d.Gate, d.Subject, d.Target)
	case events.AgentPublished:
		return d.Role, events.Target(d.Proposal), ProposalApproved
	case events.ProposalLapsed:
		return d.Role, events.Target(d.Proposal), ProposalApproved
	default:
		return "", "", ""
	}
}

func (t *Retro) propose(e events.Event, p events.Proposal) {
	for _, old := range t.Proposals {
		if old.Role == p.Role && old.State == ProposalWaiting {
			old.State, old.Since = ProposalSuperseded, e.Time
		}
	}
	t.Proposals = append(t.Proposals, &ProposalView{
		Role: p.Role, Digest: p.Digest(), State: ProposalWaiting, Since: e.Time,
		Replaces: p.Replaces, Summary: wording.FirstLine(p.Reason), Cites: p.Cites, Event: e.Seq,
	})
}

func (t *Retro) applyToProposal(e events.Event, v *ProposalView) {
	switch e.Data.(type) {
	case events.ApprovalRequested:
		v.ApprovalRequested = true
		return
	case events.Approval:
		v.State, v.Approval = ProposalApproved, e.Seq
	case events.Rejection:
		v.State = ProposalRejected
	case events.ProposalLapsed:
		v.State, v.Lapsed = ProposalSuperseded, true
	case events.AgentPublished:
		v.State = ProposalPublished
		t.Troubles = slices.DeleteFunc(t.Troubles, func(trouble Trouble) bool { return slices.Contains(v.Cites, trouble.Event) })
	}
	v.Since = e.Time
}
