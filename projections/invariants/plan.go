package invariants

import (
	"strings"

	"landfall/events"
)

// A paper is something other than a commit that waits for a decision: a plan's document, or a role's proposal.
type paper struct {
	gate    events.ApprovalGate
	subject string
}

func paperAt(gate events.ApprovalGate, subject string) paper {
	return paper{gate, strings.ToLower(subject)}
}

func wholePlan(plan events.PlanID) paper { return paperAt("", string(plan)) }

// papers is what the witness keeps of plans and proposals.
type papers struct {
	// written has the present digest of each paper, and approved the one whose approval still holds.
	written, approved map[paper]events.Digest
	// asking has the plans whose planner waits for an answer.
	asking map[paper]bool
	// edited has the last edit of each plan. A turn that began before it counts for nothing.
	edited map[paper]events.Seq
	// retroCancelled is the same for the retro.
	retroCancelled events.Seq
}

func newPapers() papers {
	return papers{
		written: map[paper]events.Digest{}, approved: map[paper]events.Digest{}, asking: map[paper]bool{}, edited: map[paper]events.Seq{},
	}
}

// see keeps P8 and P9 at the gates of planning and publishing.
func (p *papers) see(e events.Event) *Violation {
	switch d := e.Data.(type) {
	case events.PlanAsked:
		if !p.overtaken(e, d.Plan) {
			p.asking[wholePlan(d.Plan)] = true
		}
	case events.PlanAnswered:
		delete(p.asking, wholePlan(d.Plan))
	case events.PlanEdited:
		delete(p.asking, wholePlan(d.Plan))
		p.edited[wholePlan(d.Plan)] = e.Seq
		p.write(d.Plan, d.Document, d.Digest)
	case events.PlanDrafted:
		return p.seeDraft(e, d.Plan, d.Document, d.Digest)
	case events.PlanDecomposed:
		return p.seeDraft(e, d.Plan, events.DocumentStories, d.Digest())
	case events.StoriesIntent:
		return p.approve(paperAt(events.GateQueue, string(d.Plan)), d.Target)
	case events.StoriesCreated:
		if p.approved[paperAt(events.GateQueue, string(d.Plan))] == "" {
			return breach(PromiseApproved, "the stories of %s are created, and nobody asked for that", d.Plan)
		}
	case events.RetroCancelled:
		p.retroCancelled = e.Seq
	case events.RetroProposed:
		if e.Run < p.retroCancelled {
			break
		}
		for _, proposal := range d.Proposals {
			p.written[paperAt(events.GatePublish, string(proposal.Role))] = proposal.Digest()
		}
	case events.Approval:
		if d.Gate == events.GatePRD || d.Gate == events.GateDesign || d.Gate == events.GatePublish {
			return p.approve(paperAt(d.Gate, d.Subject), d.Target)
		}
	case events.AgentPublished:
		return p.seePublished(d)
	}
	return nil
}

func (p *papers) overtaken(e events.Event, plan events.PlanID) bool {
	return e.Run < p.edited[wholePlan(plan)]
}

// write takes a new version of a document, which voids the approval of the old one and all that came after it.
func (p *papers) write(plan events.PlanID, document events.Document, digest events.Digest) {
	void := false
	for _, each := range []events.Document{events.DocumentPRD, events.DocumentDesign, events.DocumentStories} {
		if void = void || each == document; void {
			delete(p.written, paperAt(each.Gate(), string(plan)))
			delete(p.approved, paperAt(each.Gate(), string(plan)))
		}
	}
	p.written[paperAt(document.Gate(), string(plan))] = digest
}

func (p *papers) seeDraft(e events.Event, plan events.PlanID, document events.Document, digest events.Digest) *Violation {
	if p.overtaken(e, plan) {
		return nil
	}
	p.write(plan, document, digest)
	if p.asking[wholePlan(plan)] {
		return breach(PromiseEscalation, "the planner goes on with %s, and its questions have no answer", plan)
	}
	before := events.GatePRD
	if document == events.DocumentStories {
		before = events.GateDesign
	}
	if document != events.DocumentPRD && p.approved[paperAt(before, string(plan))] == "" {
		return breach(PromiseApproved, "the planner goes on with %s past its %s gate, without an approval that still holds", plan, before)
	}
	return nil
}

func (p *papers) approve(at paper, target events.Target) *Violation {
	p.approved[at] = events.Digest(target)
	if now := p.written[at]; now == "" || now != events.Digest(target) {
		return breach(PromiseApproved, "the approval at the %s gate names %s, which is not what waits there", at.gate, events.Digest(target).Short())
	}
	return nil
}

func (p *papers) seePublished(d events.AgentPublished) *Violation {
	at := paperAt(events.GatePublish, string(d.Role))
	approved := p.approved[at]
	delete(p.approved, at)
	if approved == "" || approved != d.Proposal {
		return breach(PromiseApproved, "proposal %s for the %s is published without an approval", d.Proposal.Short(), d.Role)
	}
	return nil
}
