package invariants

import (
	"strings"

	"landfall/events"
)

// A document identifies a text that needs approval: one of a plan's documents, or the proposed profile for a role.
type document struct {
	gate    events.ApprovalGate
	subject string
}

func documentAt(gate events.ApprovalGate, subject string) document {
	return document{gate, strings.ToLower(subject)}
}

func wholePlan(plan events.PlanID) document { return documentAt("", string(plan)) }

// documents is the checker's record of plans and proposals.
type documents struct {
	// written holds the current digest of each document, and approved the digest whose approval is still valid.
	written, approved map[document]events.Digest
	// asking has the plans whose planner waits for an answer.
	asking map[document]bool
	// edited holds the last edit of each plan. The outcome of a turn that began before it is ignored.
	edited map[document]events.Seq
	// retroCancelled is the last cancellation of a retro. The outcome of a retro that began before it is ignored.
	retroCancelled events.Seq
}

func newDocuments() documents {
	return documents{
		written: map[document]events.Digest{}, approved: map[document]events.Digest{}, asking: map[document]bool{}, edited: map[document]events.Seq{},
	}
}

// see checks P8 and P9 for the approvals of plans and profiles.
func (docs *documents) see(e events.Event) *Violation {
	switch d := e.Data.(type) {
	case events.PlanAsked:
		if !docs.superseded(e, d.Plan) {
			docs.asking[wholePlan(d.Plan)] = true
		}
	case events.PlanAnswered:
		delete(docs.asking, wholePlan(d.Plan))
	case events.PlanEdited:
		delete(docs.asking, wholePlan(d.Plan))
		docs.edited[wholePlan(d.Plan)] = e.Seq
		docs.write(d.Plan, d.Document, d.Digest)
	case events.PlanDrafted:
		return docs.seeDraft(e, d.Plan, d.Document, d.Digest)
	case events.PlanDecomposed:
		return docs.seeDraft(e, d.Plan, events.DocumentStories, d.Digest())
	case events.StoriesIntent:
		return docs.approve(documentAt(events.QueueApproval, string(d.Plan)), d.Target)
	case events.StoriesCreated:
		if docs.approved[documentAt(events.QueueApproval, string(d.Plan))] == "" {
			return violation(PromiseApproved, "the stories of %s are created, and nobody asked for that", d.Plan)
		}
	case events.RetroCancelled:
		docs.retroCancelled = e.Seq
	case events.RetroProposed:
		if e.Run < docs.retroCancelled {
			break
		}
		for _, proposal := range d.Proposals {
			docs.written[documentAt(events.PublishApproval, string(proposal.Role))] = proposal.Digest()
		}
	case events.Approval:
		if d.Gate == events.PRDApproval || d.Gate == events.DesignApproval || d.Gate == events.PublishApproval {
			return docs.approve(documentAt(d.Gate, d.Subject), d.Target)
		}
	case events.AgentPublished:
		return docs.seePublished(d)
	}
	return nil
}

func (docs *documents) superseded(e events.Event, plan events.PlanID) bool {
	return e.Run < docs.edited[wholePlan(plan)]
}

// write records a new version of a document. That voids the old version's approval, and every later document of the
// plan.
func (docs *documents) write(plan events.PlanID, document events.Document, digest events.Digest) {
	void := false
	for _, each := range []events.Document{events.DocumentPRD, events.DocumentDesign, events.DocumentStories} {
		void = void || each == document
		if void {
			delete(docs.written, documentAt(each.Gate(), string(plan)))
			delete(docs.approved, documentAt(each.Gate(), string(plan)))
		}
	}
	docs.written[documentAt(document.Gate(), string(plan))] = digest
}

func (docs *documents) seeDraft(e events.Event, plan events.PlanID, document events.Document, digest events.Digest) *Violation {
	if docs.superseded(e, plan) {
		return nil
	}
	docs.write(plan, document, digest)
	if docs.asking[wholePlan(plan)] {
		return violation(PromiseEscalation, "the planner goes on with %s, and its questions have no answer", plan)
	}
	before := events.PRDApproval
	if document == events.DocumentStories {
		before = events.DesignApproval
	}
	if document != events.DocumentPRD && docs.approved[documentAt(before, string(plan))] == "" {
		return violation(PromiseApproved, "the planner goes on with %s past its %s gate, without an approval that still holds", plan, before)
	}
	return nil
}

func (docs *documents) approve(at document, target events.Target) *Violation {
	docs.approved[at] = events.Digest(target)
	if now := docs.written[at]; now == "" || now != events.Digest(target) {
		return violation(PromiseApproved, "the approval at the %s gate names %s, which is not what waits there", at.gate, events.Digest(target).Short())
	}
	return nil
}

func (docs *documents) seePublished(d events.AgentPublished) *Violation {
	at := documentAt(events.PublishApproval, string(d.Role))
	approved := docs.approved[at]
	delete(docs.approved, at)
	if approved == "" || approved != d.Proposal {
		return violation(PromiseApproved, "proposal %s for the %s is published without an approval", d.Proposal.Short(), d.Role)
	}
	return nil
}
