package invariants

import "landfall/events"

// A releaseApproval is the checker's record of the approval to release.
type releaseApproval struct {
	// commit is the approved head, until its approval is used or becomes void.
	commit events.SHA
	// run is the fencing token of the promotion that used the last approval, and spent is the commit that it
	// promotes.
	run   events.Seq
	spent events.SHA
	// released is set once that promotion has succeeded.
	released bool
}

// seeRelease checks P8 for promotions: each uses up one approval, which must name the head that it promotes.
func (c *Checker) seeRelease(e events.Event) *Violation {
	approval := &c.release
	if approval.commit != c.tip {
		approval.commit = ""
	}
	switch d := e.Data.(type) {
	case events.Approval:
		if d.Gate != events.ReleaseApproval {
			break
		}
		approval.commit = events.SHA(d.Target)
		if approval.commit != c.tip {
			return violation(PromiseApproved, "the release approval names %s, but the head is %s", approval.commit.Short(), c.tip.Short())
		}
	case events.ReleaseCancelled, events.Gap:
		approval.commit = ""
	case events.PromotionIntent:
		approved := approval.commit
		*approval = releaseApproval{run: e.Run, spent: d.Commit}
		if approved != d.Commit || approved == "" {
			return violation(PromiseApproved, "%s is promoted without an approval that still holds for it", d.Commit.Short())
		}
	case events.StepIntent:
		if approval.run != e.Run {
			return violation(PromiseApproved, "the %s step runs outside an approved promotion", d.Step)
		}
	case events.Promoted:
		if approval.run != e.Run || approval.spent != d.Commit {
			return violation(PromiseApproved, "%s is released outside an approved promotion", d.Commit.Short())
		}
		approval.released = true
	case events.Tagged:
		if !approval.released || approval.spent != d.Commit {
			return violation(PromiseApproved, "%s is tagged, but is not the last release", d.Commit.Short())
		}
	}
	return nil
}
