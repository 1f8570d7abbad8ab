package invariants

import "landfall/events"

// A consent is what the witness keeps of the release gate.
type consent struct {
	// commit is the head whose approval is neither spent nor void.
	commit events.SHA
	// run is the run that spent the last approval, and spent the commit that it was for.
	run   events.Seq
	spent events.SHA
}

// seeRelease keeps P8 for promotions: each spends one approval, of the very head that it promotes.
func (p *Checker) seeRelease(e events.Event) *Violation {
	c := &p.release
	if c.commit != p.tip {
		c.commit = ""
	}
	switch d := e.Data.(type) {
	case events.Approval:
		if d.Gate != events.GateRelease {
			break
		}
		if c.commit = events.SHA(d.Target); c.commit != p.tip {
			return breach(PromiseApproved, "the release approval names %s, but the head is %s", c.commit.Short(), p.tip.Short())
		}
	case events.ReleaseCancelled, events.Gap:
		c.commit = ""
	case events.PromotionIntent:
		approved := c.commit
		*c = consent{run: e.Run, spent: d.Commit}
		if approved != d.Commit || approved == "" {
			return breach(PromiseApproved, "%s is promoted without an approval that still holds for it", d.Commit.Short())
		}
	case events.StepIntent:
		if c.run != e.Run {
			return breach(PromiseApproved, "the %s step runs outside an approved promotion", d.Step)
		}
	case events.Promoted:
		if c.run != e.Run || c.spent != d.Commit {
			return breach(PromiseApproved, "%s is released outside an approved promotion", d.Commit.Short())
		}
	}
	return nil
}
