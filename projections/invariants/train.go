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

func (p *Checker) gateHistoryOf(run events.CommandRun) *gateHistory {
	return p.trees[fingerprintOf(string(run.Key), string(run.Tree), run.Command)]
}

func (p *Checker) seeGateRun(seq events.Seq, run events.CommandRun) {
	a := p.gateHistoryOf(run)
	if a == nil {
		a = &gateHistory{older: len(p.trees)}
		p.trees[fingerprintOf(string(run.Key), string(run.Tree), run.Command)] = a
	}
	switch {
	case run.Result == events.Green:
		a.greens, a.streak = append(a.greens, seq), a.streak+1
	case run.Failed() || run.Cause == events.CauseMissing:
		a.failed, a.streak = true, 0
	}
}

func (p *Checker) seeTrain(e events.Event) *Violation {
	for _, run := range events.RunsOf(e.Data) {
		if run.Key != "" {
			p.seeGateRun(e.Seq, run)
		}
	}
	switch d := e.Data.(type) {
	case events.GateResult:
		if d.Reused {
			return p.checkReuse(d)
		}
	case events.TrainGated:
		if d.Blame != nil {
			p.story(d.Blame.Story).cannotLand()
		}
	case events.SwapIntent:
		p.intent = &d
		return cmp.Or(p.checkMove(d.From, d.To), p.checkCars(d.Cars))
	case events.FollowIntent:
		return p.checkMove(d.From, d.To)
	case events.SwapLost:
		p.intent = nil
		if d.Blamed {
			p.story(e.Story).cannotLand()
		}
	case events.Swapped:
		return p.seeSwap(d)
	case events.Applied:
		return p.story(e.Story).seeRecord(events.Car{Commit: d.Commit, Candidate: d.Candidate})
	case events.Reverted:
		return p.story(e.Story).seeRecord(events.Car{Commit: d.Commit, Candidate: d.Landing, Revert: true})
	}
	return nil
}

func (p *Checker) checkReuse(d events.GateResult) *Violation {
	if p.policy.Gate.AlwaysRerun {
		return violation(PromiseGated, "a result is reused although gate.always_rerun is on")
	}
	if a := p.gateHistoryOf(d.CommandRun); a == nil || !slices.Contains(a.greens, d.From) {
		return violation(PromiseGated, "the result for %s is reused from event %d, which holds no green run of that tree with those settings",
			d.Commit.Short(), d.From)
	}
	return nil
}

// checkMove checks P1 for a move of the base, whether it lands a train or follows the trunk.
func (p *Checker) checkMove(from events.SHA, to events.Tip) *Violation {
	a := p.gateHistoryOf(events.CommandRun{Key: p.policy.GateKey(to.Tree), Tree: to.Tree, Command: p.policy.Gate.Command})
	switch {
	case from != p.tip:
		return violation(PromiseGated, "the swap is from %s, but the base was last seen at %s", from.Short(), p.tip.Short())
	case a == nil || a.streak == 0:
		return violation(PromiseGated, "the tree of %s is not green under the gate's present settings", to.Commit.Short())
	// The fleet remembers a bounded number of trees, so a failure that is older than those does not count.
	case a.failed && a.streak == 1 && len(p.trees)-a.older <= rememberedTrees:
		return violation(PromiseGated, "the tree of %s has both failed and passed, and has had no further green", to.Commit.Short())
	default:
		return nil
	}
}

func (p *Checker) checkCars(cars []events.Car) *Violation {
	seen := map[*storyRecord]bool{}
	for _, car := range cars {
		a := p.story(car.Story)
		if seen[a] {
			return violation(PromiseLandsOnce, "%s is in the train twice", a.id)
		}
		seen[a] = true
		if b := a.checkRequested(car); b != nil {
			return b
		}
		if commit := car.Merged(); commit != "" {
			if b := a.checkProof(commit, p.policy.Merge); b != nil {
				return b
			}
		}
		if b := a.checkNotStopped("lands"); b != nil {
			return b
		}
	}
	return nil
}

// checkRequested checks that the board asks for this landing, or that a person asked for this revert.
func (a *storyRecord) checkRequested(car events.Car) *Violation {
	switch {
	case car.Revert && (a.landing != car.Candidate || a.revert != car.Candidate):
		return violation(PromiseLandsOnce, "nobody asked for %s of %s to be reverted", car.Candidate.Short(), a.id)
	case car.Revert:
		return nil
	case car.Candidate == "":
		return violation(PromiseLandsOnce, "%s lands with no commit", a.id)
	case a.landing != "":
		return violation(PromiseLandsOnce, "%s has already landed as %s", a.id, a.landing.Short())
	case a.cancelled:
		return violation(PromiseLandsOnce, "%s lands although it was cancelled", a.id)
	case a.dispatch == 0:
		return violation(PromiseLandsOnce, "%s lands although no version of it that is on the board was dispatched", a.id)
	default:
		return nil
	}
}

// checkProof checks that a worker's commit has its handoff, its passing verdict and any approval that it needs.
func (a *storyRecord) checkProof(commit events.SHA, merge events.Merge) *Violation {
	switch {
	case a.proof.handoff != commit:
		return violation(PromiseLandsOnce, "%s lands %s, which has no handoff", a.id, commit.Short())
	case a.proof.passed != commit:
		return violation(PromiseLandsOnce, "%s lands %s, which has no passing verdict", a.id, commit.Short())
	case a.proof.approved != commit && (a.proof.protected || merge.RequireHumanApproval || !merge.Auto):
		return violation(PromiseApproved, "%s lands %s, which needs an approval and has none", a.id, commit.Short())
	default:
		return nil
	}
}

func (p *Checker) seeSwap(d events.Swapped) *Violation {
	intent := p.intent
	if intent == nil || intent.Train != d.Train {
		return violation(PromiseGated, "train %s moved the base without announcing it", d.Train)
	}
	p.tip, p.intent = intent.To.Commit, nil
	for _, car := range intent.Cars {
		a := p.story(car.Story)
		a.swapped, a.landing, a.lossAccepted, a.revert = &car, car.Commit, false, ""
		if car.Revert {
			a.landing = ""
		}
		a.dispatch, a.proof, a.statusPending = 0, proof{}, car.BoardError != ""
		if car.Card != nil && !a.statusPending {
			for _, file := range slices.Clone(a.files) {
				p.removeFile(file.path)
			}
			p.addFile(*car.Card)
		}
	}
	return nil
}

// seeRecord checks that an applied or reverted event matches the swap that it reports.
func (a *storyRecord) seeRecord(said events.Car) *Violation {
	car := a.swapped
	a.swapped, a.stops = nil, nil
	if car == nil || car.Commit != said.Commit || car.Candidate != said.Candidate || car.Revert != said.Revert {
		return violation(PromiseLandsOnce, "%s is recorded for %s, but no swap is waiting for that record", said.Commit.Short(), a.id)
	}
	return nil
}
