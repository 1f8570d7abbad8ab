package projections

import (
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections/wording"
)

// CheckProposals returns an error if a retro's proposals are not fit for a person to review. evidence lists the
// events that the retro was shown.
func CheckProposals(proposals []events.Proposal, evidence []events.Seq) error {
	for i, p := range proposals {
		if !slices.Contains(ImprovableRoles(), p.Role) || slices.ContainsFunc(proposals[:i], func(q events.Proposal) bool { return q.Role == p.Role }) {
			return refusef("there may be one proposal each for %s, and no other", wording.List(ImprovableRoles()))
		}
		if err := errors.CombineErrors(checkText("the profile", p.Profile, MaxProfile), checkShortText("the reason", p.Reason)); err != nil {
			return err
		}
		if len(p.Cites) == 0 {
			return refusef("the proposal for the %s cites no event", p.Role)
		}
		for _, seq := range p.Cites {
			if !slices.Contains(evidence, seq) {
				return refusef("the proposal for the %s cites event %d, which is not among the evidence", p.Role, seq)
			}
		}
	}
	return nil
}

func (t *Retro) check(s *State, e events.Event) error {
	switch d := e.Data.(type) {
	case events.RetroRequested:
		if len(t.Evidence) > 0 {
			return errors.WithHint(refusef("a retro is already under way"), "wait for it with `landfall retro`, or give it up with `landfall retro cancel`")
		}
		known := func(seq events.Seq) bool {
			return slices.ContainsFunc(t.Troubles, func(trouble Trouble) bool { return trouble.Event == seq })
		}
		if len(d.Evidence) == 0 || slices.ContainsFunc(d.Evidence, func(seq events.Seq) bool { return !known(seq) }) {
			return refusef("a retro needs events that record failures as its evidence")
		}
	case events.RetroCancelled:
		if len(t.Evidence) == 0 {
			return errors.WithHint(refusef("no retro is under way"), "turn a proposal down with `landfall agent reject`")
		}
	case events.RetroProposed:
		if e.Job != s.fleetJob(events.JobRetro).ID {
			return refusef("job %s is not the retro's job", e.Job)
		}
		if e.Run > t.Cancelled {
			return CheckProposals(d.Proposals, t.Evidence)
		}
	}
	return t.checkProposalEvent(e)
}

// checkProposalEvent enforces P8: a decision must name the exact proposal that is waiting.
func (t *Retro) checkProposalEvent(e events.Event) error {
	role, target, needs := proposalNamedBy(e)
	if needs == "" {
		return nil
	}
	v, err := t.OpenProposal(role)
	if err != nil {
		return err
	}
	if err := v.CheckTarget(target); err != nil {
		return err
	}
	if _, lapses := e.Data.(events.ProposalLapsed); lapses {
		return nil // A proposal can lapse whether it is approved or still waiting.
	}
	if _, asks := e.Data.(events.ApprovalRequested); v.State != needs || asks && v.ApprovalRequested {
		return errors.WithHintf(refusef("proposal %s for the %s is %s", v.Digest.Short(), role, v.State), "finish it with `%s`", v.Command())
	}
	if d, rejects := e.Data.(events.Rejection); rejects {
		return checkShortText("the reason", d.Reason)
	}
	return nil
}

// CheckTarget refuses a target that is not this proposal.
func (v ProposalView) CheckTarget(target events.Target) error {
	if target == events.Target(v.Digest) {
		return nil
	}
	if err := checkTargetLength(target, "a proposal"); err != nil {
		return err
	}
	return errors.WithHintf(refusef("%s is not the proposal for the %s: %s is", events.Digest(target).Short(), v.Role, v.Digest.Short()),
		"read it with `landfall agent show %s`", v.Role)
}
