package invariants

import (
	"cmp"
	"slices"

	"landfall/events"
)

// rememberedTrees is how many trees the fleet must remember the gate results of.
const rememberedTrees = 4096

// answers is what the gate has said of one tree under one set of settings.
type answers struct {
	// greens are the events that hold its green runs, and streak counts those since it last failed.
	greens []events.Seq
	streak int
	failed bool
	// older counts the trees that were gated before this one first was.
	older int
}

func (p *Checker) answersOf(run events.CommandRun) *answers {
	return p.trees[fingerprintOf(string(run.Key), string(run.Tree), run.Command)]
}

func (p *Checker) seeGateRun(seq events.Seq, run events.CommandRun) {
	a := p.answersOf(run)
	if a == nil {
		a = &answers{older: len(p.trees)}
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
			p.account(d.Blame.Story).cannotLand()
		}
	case events.SwapIntent:
		p.intent = &d
		return cmp.Or(p.checkMove(d.From, d.To), p.checkCars(d.Cars))
	case events.FollowIntent:
		return p.checkMove(d.From, d.To)
	case events.SwapLost:
		if p.intent = nil; d.Blamed {
			p.account(e.Story).cannotLand()
		}
	case events.Swapped:
		return p.seeSwap(d)
	case events.Applied:
		return p.account(e.Story).seeRecord(events.Car{Commit: d.Commit, Candidate: d.Candidate})
	case events.Reverted:
		return p.account(e.Story).seeRecord(events.Car{Commit: d.Commit, Candidate: d.Landing, Revert: true})
	}
	return nil
}

func (p *Checker) checkReuse(d events.GateResult) *Violation {
	if p.policy.Gate.AlwaysRerun {
		return breach(PromiseGated, "a result is reused although gate.always_rerun is on")
	}
	if a := p.answersOf(d.CommandRun); a == nil || !slices.Contains(a.greens, d.From) {
		return breach(PromiseGated, "the result for %s is reused from event %d, which holds no green run of that tree with those settings",
			d.Commit.Short(), d.From)
	}
	return nil
}

// checkMove keeps P1 for a move of the base, whether it lands a train or follows the trunk.
func (p *Checker) checkMove(from events.SHA, to events.Tip) *Violation {
	a := p.answersOf(events.CommandRun{Key: p.policy.GateKey(to.Tree), Tree: to.Tree, Command: p.policy.Gate.Command})
	switch {
	case from != p.tip:
		return breach(PromiseGated, "the swap is from %s, but the base was last seen at %s", from.Short(), p.tip.Short())
	case a == nil || a.streak == 0:
		return breach(PromiseGated, "the tree of %s is not green under the gate's present settings", to.Commit.Short())
	// The fleet remembers a bounded number of trees, and cannot be held to a failure from before those.
	case a.failed && a.streak == 1 && len(p.trees)-a.older <= rememberedTrees:
		return breach(PromiseGated, "the tree of %s has both failed and passed, and has had no further green", to.Commit.Short())
	default:
		return nil
	}
}

func (p *Checker) checkCars(cars []events.Car) *Violation {
	seen := map[*account]bool{}
	for _, car := range cars {
		a := p.account(car.Story)
		if seen[a] {
			return breach(PromiseLandsOnce, "%s is in the train twice", a.id)
		}
		seen[a] = true
		if b := a.checkAsked(car); b != nil {
			return b
		}
		if commit := car.Merged(); commit != "" {
			if b := a.checkProof(commit, p.policy.Merge); b != nil {
				return b
			}
		}
		if b := a.checkMoving("lands"); b != nil {
			return b
		}
	}
	return nil
}

// checkAsked holds a car to what the board, or a person, has asked for.
func (a *account) checkAsked(car events.Car) *Violation {
	switch {
	case car.Revert && (a.landing != car.Candidate || a.revert != car.Candidate):
		return breach(PromiseLandsOnce, "nobody asked for %s of %s to be reverted", car.Candidate.Short(), a.id)
	case car.Revert:
		return nil
	case car.Candidate == "":
		return breach(PromiseLandsOnce, "%s lands with no commit", a.id)
	case a.landing != "":
		return breach(PromiseLandsOnce, "%s has already landed as %s", a.id, a.landing.Short())
	case a.cancelled:
		return breach(PromiseLandsOnce, "%s lands although it was cancelled", a.id)
	case a.dispatch == 0:
		return breach(PromiseLandsOnce, "%s lands although no version of it that is on the board was dispatched", a.id)
	default:
		return nil
	}
}

// checkProof holds a worker's commit to its handoff, its verdict and its approval.
func (a *account) checkProof(commit events.SHA, merge events.Merge) *Violation {
	switch {
	case a.proof.handoff != commit:
		return breach(PromiseLandsOnce, "%s lands %s, which has no handoff", a.id, commit.Short())
	case a.proof.passed != commit:
		return breach(PromiseLandsOnce, "%s lands %s, which has no passing verdict", a.id, commit.Short())
	case a.proof.approved != commit && (a.proof.protected || merge.RequireHumanApproval || !merge.Auto):
		return breach(PromiseApproved, "%s lands %s, which needs an approval and has none", a.id, commit.Short())
	default:
		return nil
	}
}

func (p *Checker) seeSwap(d events.Swapped) *Violation {
	intent := p.intent
	if intent == nil || intent.Train != d.Train {
		return breach(PromiseGated, "train %s moved the base without announcing it", d.Train)
	}
	p.tip, p.intent = intent.To.Commit, nil
	for _, car := range intent.Cars {
		a := p.account(car.Story)
		a.swapped, a.landing, a.excused, a.revert = &car, car.Commit, false, ""
		if car.Revert {
			a.landing = ""
		}
		a.dispatch, a.proof, a.owed = 0, proof{}, car.BoardError != ""
		if car.Card != nil && !a.owed {
			for _, file := range slices.Clone(a.files) {
				p.unfile(file.path)
			}
			p.file(*car.Card)
		}
	}
	return nil
}

// seeRecord matches a delivery record, or that of a revert, with the swap that it reports.
func (a *account) seeRecord(said events.Car) *Violation {
	car := a.swapped
	a.swapped, a.stops = nil, nil
	if car == nil || car.Commit != said.Commit || car.Candidate != said.Candidate || car.Revert != said.Revert {
		return breach(PromiseLandsOnce, "%s is recorded for %s, but no swap is waiting for that record", said.Commit.Short(), a.id)
	}
	return nil
}
