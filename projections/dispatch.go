package projections

import (
	"slices"
	"strings"
	"time"

	"landfall/events"
	"landfall/projections/wording"
)

// workPerSlot bounds the stories in flight, as a multiple of the turn and review
// slots. Work that runs far ahead of the funnel only grows stale.
const workPerSlot = 4

// dispatchable reports whether the story itself is fit to start. The fleet may still hold it.
func (s *State) dispatchable(st *Story) bool {
	card := st.Card()
	return st.Work == nil && st.Landing == nil && st.PendingStatus == nil && len(st.Stops) == 0 && !st.Cancelled &&
		len(st.Cards) == 1 && card.Status == events.StatusReady && len(card.Defects) == 0 &&
		!slices.ContainsFunc(card.DependsOn, s.unmet)
}

func (s *State) unmet(dependency events.StoryID) bool {
	st := s.Story(dependency)
	return st == nil || !st.done()
}

// defectWait says what is wrong with a story's file, if anything is.
func (s *State) defectWait(st *Story) *Wait {
	card := st.Card()
	defect := func(format string, args ...any) *Wait {
		return waitf(WaitDefect, st.Since, format, args...).do(s.editCommand(card))
	}
	if len(st.Cards) > 1 {
		return defect("%s and %s have the same id", card.Path, st.Cards[1].Path)
	}
	if len(card.Defects) > 0 {
		return defect("%s", strings.Join(card.Defects, "; "))
	}
	for _, id := range card.DependsOn {
		switch other := s.Story(id); {
		case !s.unmet(id):
		case other == nil || len(other.Cards) == 0:
			return defect("%s depends on %s, which is not on the board", card.Path, id)
		case s.graph().circle[st] != 0 && s.graph().circle[st] == s.graph().circle[other]:
			return defect("%s has a circular dependency through %s", card.Path, id)
		}
	}
	return nil
}

// cardWait says why the board holds a story back: a defect, or a dependency that is not done.
func (s *State) cardWait(st *Story) *Wait {
	if wait := s.defectWait(st); wait != nil {
		return wait
	}
	var unmet []events.StoryID
	for _, id := range st.Card().DependsOn {
		if s.unmet(id) {
			unmet = append(unmet, id)
		}
	}
	if len(unmet) > 0 {
		return waitf(WaitDependency, st.Since, "waits for %s", wording.List(unmet))
	}
	return nil
}

// dispatchWait says why a dispatchable story may not start now, slots aside.
// Others are the stories whose areas are claimed.
func (s *State) dispatchWait(st *Story, others []*Story, now time.Time) *Wait {
	mends := st.Card().HasLabel(LabelFixesBase)
	if wait := s.turnWait(mends, now); wait != nil {
		return wait
	}
	if run := s.runOf(st); run != nil {
		return st.stoppingWait(run)
	}
	if mends && s.Base.Red != nil {
		return nil // Whoever holds the claim cannot finish until this story has.
	}
	for _, other := range others {
		if area, shared := sharedArea(other.areas(), st.Card().Areas); shared {
			return waitf(WaitClaim, latest(st.Since, other.Since), "%s has claimed %s", other.ID, area)
		}
	}
	return nil
}

// areas returns what the story claims, or would claim if it were dispatched.
func (st *Story) areas() []string {
	if st.Work != nil {
		return st.Work.Contract.Areas
	}
	return st.Card().Areas
}

// claimants returns the live stories whose claims hold. That of a story whose dependency
// has been reopened does not, for it could keep out the very story that it waits for.
func (s *State) claimants() (claimants []*Story) {
	for _, st := range s.live() {
		if st.Work != nil && st.Work.Revert == nil && len(st.Work.Contract.Areas) > 0 && !slices.ContainsFunc(st.Card().DependsOn, s.unmet) {
			claimants = append(claimants, st)
		}
	}
	return claimants
}

// turnWait says why the fleet buys no worker's turn now.
func (s *State) turnWait(mendsBase bool, now time.Time) *Wait {
	if wait := s.stageWait(events.Stage(events.Turns)); wait != nil {
		return wait
	}
	switch {
	case s.Base.NeedsRescan || s.Base.Commit == "":
		return waitf(WaitBaseUnknown, s.Time, "the board has not been read yet")
	case s.Base.Red != nil && !mendsBase:
		return s.baseRedWait()
	case s.Base.Red == nil && !s.Base.GateHasPassed:
		return waitf(WaitBaseUnknown, s.Base.Since, "the gate has yet to pass on %s", s.Policy.Base)
	case s.PreflightFailure != nil:
		return waitf(WaitPreflight, s.PreflightFailure.Since, "%s", s.PreflightFailure.Message)
	default:
		return s.spendWait(s.Policy.Worker.Bridge, now)
	}
}

// spendWait says why no turn may be bought on a bridge now.
func (s *State) spendWait(bridge events.Bridge, now time.Time) *Wait {
	if stop := s.Daily.Stop; stop != nil {
		return waitf(WaitCode(stop.Reason), stop.Since, "the day's token budget is spent")
	}
	if limit := s.UsageLimits[bridge]; now.Before(limit.Until) {
		return waitf(WaitUsageLimit, limit.Since, "%s is at its usage limit until %s: %s",
			bridge, limit.Until.UTC().Format("2006-01-02 15:04:05 UTC"), limit.Message).until(limit.Until)
	}
	return nil
}

// limited reports whether any bridge is at its usage limit.
func (s *State) limited(now time.Time) bool {
	for _, limit := range s.UsageLimits {
		if now.Before(limit.Until) {
			return true
		}
	}
	return false
}

func (s *State) stageWait(stage events.Stage) *Wait {
	if stop := s.PausedStages[stage]; stop != nil {
		return waitf(WaitStagePaused, stop.Since, "the %s stage is paused", stage).do(resumeStageCommand(stage))
	}
	return nil
}

func (s *State) baseRedWait() *Wait {
	return waitf(WaitCode(s.Base.Red.Reason), s.Base.Red.Since, "%s", s.baseTrouble())
}

// baseTrouble says why the base holds the fleet.
func (s *State) baseTrouble() string {
	if s.Base.Red.Reason == events.ReasonSetupFailed {
		return "gate.setup fails, so the tests cannot run on " + s.Policy.Base
	}
	return s.Policy.Base + " is red by itself"
}

// room returns how many more stories may start, or the ceiling that is reached.
func (s *State) room(offers []offer) (int, *Wait) {
	turns := s.running(events.Turns)
	for _, o := range offers {
		if o.Lane == events.Turns && o.wait == nil && s.Running[o.ID] == nil {
			turns++
		}
	}
	if turns >= s.Policy.Fleet.Turns {
		return 0, waitf(WaitCeiling, time.Time{}, "all %d turn slots are taken (fleet.turns)", s.Policy.Fleet.Turns)
	}
	most := workPerSlot * (s.Policy.Fleet.Turns + s.Policy.Fleet.Reviews)
	inFlight := 0
	for _, st := range s.live() {
		if st.Work != nil && len(st.Stops) == 0 && !s.needsApproval(st.Work) && s.Base.Red == nil {
			inFlight++
		}
	}
	if inFlight >= most {
		return 0, waitf(WaitCeiling, time.Time{}, "%d stories are already on their way to %s", inFlight, s.Policy.Base)
	}
	return min(s.Policy.Fleet.Turns-turns, most-inFlight), nil
}
