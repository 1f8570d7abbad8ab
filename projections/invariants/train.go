package invariants

import (
	"cmp"
	"slices"

	"landfall/events"
)

// rememberedTrees is how many trees' gate results the fleet must remember.
const rememberedTrees = 4096

// gateHistory is the gate's results for one tree under one set of settings.
type gateHistory struct {
	// greens are the events that hold its green runs, and streak counts those since it last failed.
	greens []events.Seq
	streak int
	failed bool
	// older counts the trees that were gated before this one first was.
	older int
}

func (c *Checker) gateHistoryOf(run events.CommandRun) *gateHistory {
	return c.trees[fingerprintOf(string(run.Key), string(run.Tree), run.Command)]
}

func (c *Checker) seeGateRun(seq events.Seq, run events.CommandRun) {
	history := c.gateHistoryOf(run)
	if history == nil {
		history = &gateHistory{older: len(c.trees)}
		c.trees[fingerprintOf(string(run.Key), string(run.Tree), run.Command)] = history
	}
	switch {
	case run.Result == events.Green:
		history.greens, history.streak = append(history.greens, seq), history.streak+1
	case run.Failed() || run.Cause == events.CauseMissing:
		history.failed, history.streak = true, 0
	}
}

func (c *Checker) seeTrain(e events.Event) *Violation {
	for _, run := range events.RunsOf(e.Data) {
		if run.Key != "" {
			c.seeGateRun(e.Seq, run)
		}
	}
	switch d := e.Data.(type) {
	case events.GateResult:
		if d.Reused {
			return c.checkReuse(d)
		}
	case events.TrainGated:
		if d.Blame != nil {
			c.story(d.Blame.Story).cannotLand()
		}
		if d.Hold != nil && c.story(d.Hold.Story).proof.handoff == d.Hold.Commit {
			held := &c.story(d.Hold.Story).proof
			held.needsPerson, held.approved = true, ""
		}
	case events.SwapIntent:
		c.intent = &d
		return cmp.Or(c.checkMove(d.From, d.To), c.checkCars(d.Cars))
	case events.FollowIntent:
		return c.checkMove(d.From, d.To)
	case events.SwapLost:
		c.intent = nil
		if d.Blamed {
			c.story(e.Story).cannotLand()
		}
	case events.Swapped:
		return c.seeSwap(d)
	case events.Applied:
		return c.story(e.Story).seeRecord(events.Car{Commit: d.Commit, Candidate: d.Candidate})
	case events.Reverted:
		return c.story(e.Story).seeRecord(events.Car{Commit: d.Commit, Candidate: d.Landing, Revert: true})
	}
	return nil
}

func (c *Checker) checkReuse(d events.GateResult) *Violation {
	if c.policy.Gate.AlwaysRerun {
		return violation(PromiseGated, "a result is reused although gate.always_rerun is on")
	}
	if history := c.gateHistoryOf(d.CommandRun); history == nil || !slices.Contains(history.greens, d.From) {
		return violation(PromiseGated, "the result for %s is reused from event %d, which holds no green run of that tree with those settings",
			d.Commit.Short(), d.From)
	}
	return nil
}

// checkMove checks P1 for a move of the base, whether it lands a train or follows the trunk.
func (c *Checker) checkMove(from events.SHA, to events.Tip) *Violation {
	history := c.gateHistoryOf(events.CommandRun{Key: c.policy.GateKey(to.Tree), Tree: to.Tree, Command: c.policy.Gate.Command})
	switch {
	case from != c.tip:
		return violation(PromiseGated, "the swap is from %s, but the base was last seen at %s", from.Short(), c.tip.Short())
	case history == nil || history.streak == 0:
		return violation(PromiseGated, "the tree of %s is not green under the gate's present settings", to.Commit.Short())
	// The fleet remembers a bounded number of trees, so a failure that is older than those does not count.
	case history.failed && history.streak == 1 && len(c.trees)-history.older <= rememberedTrees:
		return violation(PromiseGated, "the tree of %s has both failed and passed, and has had no further green", to.Commit.Short())
	default:
		return nil
	}
}

func (c *Checker) checkCars(cars []events.Car) *Violation {
	seen := map[*storyRecord]bool{}
	for _, car := range cars {
		st := c.story(car.Story)
		if seen[st] {
			return violation(PromiseLandsOnce, "%s is in the train twice", st.id)
		}
		seen[st] = true
		if v := st.checkRequested(car); v != nil {
			return v
		}
		if commit := car.Merged(); commit != "" {
			if v := st.checkProof(commit, c.policy.Merge); v != nil {
				return v
			}
		}
		if v := st.checkNotStopped("lands"); v != nil {
			return v
		}
	}
	return nil
}

// checkRequested checks that the board asks for this landing, or that a person asked for this revert.
func (st *storyRecord) checkRequested(car events.Car) *Violation {
	switch {
	case car.Revert && (st.landing != car.Candidate || st.revert != car.Candidate):
		return violation(PromiseLandsOnce, "nobody asked for %s of %s to be reverted", car.Candidate.Short(), st.id)
	case car.Revert:
		return nil
	case car.Candidate == "":
		return violation(PromiseLandsOnce, "%s lands with no commit", st.id)
	case st.landing != "":
		return violation(PromiseLandsOnce, "%s has already landed as %s", st.id, st.landing.Short())
	case st.cancelled:
		return violation(PromiseLandsOnce, "%s lands although it was cancelled", st.id)
	case st.dispatch == 0:
		return violation(PromiseLandsOnce, "%s lands although no version of it that is on the board was dispatched", st.id)
	default:
		return nil
	}
}

// checkProof checks that a worker's commit has its handoff, its passing verdict and any approval that it needs.
func (st *storyRecord) checkProof(commit events.SHA, merge events.Merge) *Violation {
	switch {
	case st.proof.handoff != commit:
		return violation(PromiseLandsOnce, "%s lands %s, which has no handoff", st.id, commit.Short())
	case st.proof.passed != commit:
		return violation(PromiseLandsOnce, "%s lands %s, which has no passing verdict", st.id, commit.Short())
	case st.proof.approved != commit && (st.proof.needsPerson || merge.RequireHumanApproval || !merge.Auto):
		return violation(PromiseApproved, "%s lands %s, which needs an approval and has none", st.id, commit.Short())
	default:
		return nil
	}
}

func (c *Checker) seeSwap(d events.Swapped) *Violation {
	intent := c.intent
	if intent == nil || intent.Train != d.Train {
		return violation(PromiseGated, "train %s moved the base without announcing it", d.Train)
	}
	c.tip, c.intent = intent.To.Commit, nil
	for _, car := range intent.Cars {
		st := c.story(car.Story)
		st.swapped, st.landing, st.lossAccepted, st.revert = &car, car.Commit, false, ""
		if car.Revert {
			st.landing = ""
		}
		st.dispatch, st.proof, st.statusPending = 0, proof{}, car.BoardError != ""
		if car.Card != nil && !st.statusPending {
			for _, file := range slices.Clone(st.files) {
				c.removeFile(file.path)
			}
			c.addFile(*car.Card)
		}
	}
	return nil
}

// seeRecord checks that an applied or reverted event matches the swap that it reports.
func (st *storyRecord) seeRecord(said events.Car) *Violation {
	car := st.swapped
	st.swapped, st.stops = nil, nil
	if car == nil || car.Commit != said.Commit || car.Candidate != said.Candidate || car.Revert != said.Revert {
		return violation(PromiseLandsOnce, "%s is recorded for %s, but no swap is waiting for that record", said.Commit.Short(), st.id)
	}
	return nil
}
