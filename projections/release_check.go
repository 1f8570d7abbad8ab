package projections

import (
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections/wording"
)

func (r *Release) check(s *State, e events.Event) error {
	switch d := e.Data.(type) {
	case events.Approval:
		if d.Gate == events.ReleaseApproval {
			return r.checkApproval(s, d.Target)
		}
	case events.ReleaseCancelled:
		return r.checkCancel(d)
	case events.ReleaseVoided:
		if r.Voided == nil || r.VoidRecorded || *r.Voided != d {
			return refusef("no such approval has been voided")
		}
	case events.TagRequested:
		return r.checkTagRequest(d)
	case events.Tagged:
		return r.checkTagOutcome(s, e, d.Commit, d.Tag)
	case events.TagFailed:
		return r.checkTagOutcome(s, e, d.Commit, d.Tag)
	case events.PromotionIntent:
		return r.checkIntent(s, e, d)
	case events.StepIntent, events.StepResult, events.Promoted, events.PromotionFailed:
		if !r.promoting() || !s.fromPromotion(e) {
			return refusef("no promotion is under way")
		}
	}
	return nil
}

func (s *State) fromPromotion(e events.Event) bool {
	return s.Running[e.Job] != nil && s.Running[e.Job].Kind == events.JobPromote
}

// checkIntent enforces P8: only the head is promoted, and only while it is green and approved.
func (r *Release) checkIntent(s *State, e events.Event, d events.PromotionIntent) error {
	if !s.fromPromotion(e) || r.Approval == nil || r.Approval.Commit != d.Commit {
		return refusef("%s is not approved for release", d.Commit.Short())
	}
	if d.Tag != r.Approval.Tag {
		return refusef("%s was approved with another tag", d.Commit.Short())
	}
	if d.Branch != s.Policy.Release.Branch || d.Branch == s.Policy.Base {
		return refusef("%s is not the release branch", d.Branch)
	}
	for _, wait := range []*Wait{s.stageWait(events.StageRelease), s.stageWait(events.Stage(events.Applies)), s.promotionWait()} {
		if wait != nil {
			return refusef("%s", wait.Message)
		}
	}
	return nil
}

func (r *Release) checkApproval(s *State, target events.Target) error {
	head, base := s.Base.Commit, s.Policy.Base
	switch {
	case s.Policy.Release.Branch == base:
		return errors.WithHint(refusef("%s is both the base and the release branch", base), "set release.branch in landfall.toml, and start `landfall drive`")
	case r.promoting():
		return r.errPromoting()
	case r.tagIs(TagDue):
		return r.errTagDue()
	case head == "" || target != events.Target(head):
		return errors.WithHint(r.errNotHead(base, target), "see what is new with `landfall release status`, then approve "+head.Short())
	case r.Approval != nil:
		return errors.WithHint(refusef("%s is already approved for release", head.Short()),
			"`landfall drive` promotes it; withdraw the approval with `landfall release cancel`")
	case r.isReleased(s):
		return errors.WithHint(refusef("%s is already released", head.Short()), "there is more to release after the next commit to "+base)
	case s.pendingRevert() != nil:
		return errors.WithHintf(refusef("%s", s.revertWait().Message),
			"let `landfall drive` land the revert, or give it up with `landfall cancel %s`", wording.ShellQuote(s.pendingRevert().ID))
	case s.headIsRed():
		return errors.WithHint(refusef("%s fails the gate, so it cannot be released", head.Short()), "see why with `landfall logs --base`")
	default:
		return nil
	}
}

func (r *Release) isReleased(s *State) bool {
	return r.Last != nil && r.Last.Promoted && r.Last.Commit == s.Base.Commit && r.Last.Branch == s.Policy.Release.Branch
}

func (r *Release) errPromoting() error {
	return errors.WithHint(refusef("the promotion of %s has not ended", r.Last.Commit.Short()), "see how it stands with `landfall release status`")
}

// errNotHead returns the error for approving a commit that is not the head. It says what has landed since, if that is
// known.
func (r *Release) errNotHead(base string, target events.Target) error {
	if err := checkTargetLength(target, "a commit"); err != nil {
		return err
	}
	i := slices.IndexFunc(r.Heads, func(h BaseHead) bool { return ExpandTarget(string(target), h.Commit) == events.Target(h.Commit) })
	if i < 0 {
		return refusef("%s is not the head of %s", wording.FirstLine(string(target)), base)
	}
	var landed []events.StoryID
	for _, later := range r.Heads[i+1:] {
		landed = append(landed, later.Landed...)
	}
	what := "another commit came"
	if len(landed) > 0 {
		what = wording.List(landed) + " landed"
	}
	return refusef("%s is no longer the head of %s: %s after it", r.Heads[i].Commit.Short(), base, what)
}

func (r *Release) checkCancel(d events.ReleaseCancelled) error {
	switch {
	case r.promoting():
		return r.errPromoting()
	case d.Commit == "" || d != r.Cancellation():
		return errors.WithHint(refusef("no release is approved, and no promotion has failed"), "see how it stands with `landfall release status`")
	default:
		return nil
	}
}

// Cancellation returns the decision that withdraws the approval, or closes the escalation of the last promotion.
func (r *Release) Cancellation() events.ReleaseCancelled {
	switch {
	case r.Approval != nil:
		return events.ReleaseCancelled{Commit: r.Approval.Commit}
	case r.Stop != nil && r.tagIs(TagFailed):
		return events.ReleaseCancelled{Commit: r.Last.Commit, Tag: r.Last.Tag}
	case r.Stop != nil:
		return events.ReleaseCancelled{Commit: r.Last.Commit}
	default:
		return events.ReleaseCancelled{}
	}
}

// ReleaseApproval returns the approval of the base's head. If sha is given, it must name that head.
func (s *State) ReleaseApproval(sha string) events.Approval {
	return events.Approval{Gate: events.ReleaseApproval, Target: ExpandTarget(sha, s.Base.Commit)}
}
