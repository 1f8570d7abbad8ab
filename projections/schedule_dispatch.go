package projections

import (
	"slices"
	"strings"
	"time"

	"landfall/events"
	"landfall/projections/wording"
)

// workPerSlot bounds the stories in flight, as a multiple of the turn and review slots. Work that gets far ahead of
// integration goes stale while it waits.
const workPerSlot = 4

// dispatchable reports whether the story itself is ready to start. dispatchWait and freeSlots may still hold it back.
func (s *State) dispatchable(st *Story) bool {
	card := st.Card()
	return st.Work == nil && st.Landing == nil && st.PendingStatus == nil && len(st.Stops) == 0 && !st.Cancelled &&
		len(st.Cards) == 1 && card.Status == events.StatusReady && len(card.Defects) == 0 &&
		!slices.ContainsFunc(card.DependsOn, s.dependencyUnmet)
}

func (s *State) dependencyUnmet(dependency events.StoryID) bool {
	st := s.Story(dependency)
	return st == nil || !st.done()
}

// defectWait says what is wrong with a story's file, if anything is.
func (s *State) defectWait(st *Story) *Wait {
	card := st.Card()
	defect := func(format string, args ...any) *Wait {
		return waitf(WaitDefect, st.Since, format, args...).withCommand(s.editCommand(card))
	}
	if len(st.Cards) > 1 {
		return defect("%s and %s have the same id", card.Path, st.Cards[1].Path)
	}
	if len(card.Defects) > 0 {
		return defect("%s", strings.Join(card.Defects, "; "))
	}
	for _, id := range card.DependsOn {
		switch other := s.Story(id); {
		case !s.dependencyUnmet(id):
		case other == nil || len(other.Cards) == 0:
			return defect("%s depends on %s, which is not on the board", card.Path, id)
		case s.graph().cycle[st] != 0 && s.graph().cycle[st] == s.graph().cycle[other]:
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
		if s.dependencyUnmet(id) {
			unmet = append(unmet, id)
		}
	}
	if len(unmet) > 0 {
		return waitf(WaitDependency, st.Since, "waits for %s", wording.List(unmet))
	}
	return nil
}

// dispatchWait says why a dispatchable story may not start now, apart from a lack of slots. The argument others lists
// the stories that claim areas.
func (sc scheduler) dispatchWait(st *Story, others []*Story) *Wait {
	fixesBase := st.Card().HasLabel(LabelFixesBase)
	if wait := sc.turnWait(fixesBase); wait != nil {
		return wait
	}
	if job := sc.state.runningJobOf(st); job != nil {
		return st.stoppingWait(job)
	}
	if fixesBase && sc.state.Base.Red != nil {
		return nil // Ignore claims: a story that holds one cannot finish until this story has fixed the base.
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

// claimants returns the live stories that claim areas. A story whose dependency has been reopened is left out,
// because its claim could block the dependency that it waits for.
func (s *State) claimants() (claimants []*Story) {
	for _, st := range s.liveStories() {
		if st.Work != nil && st.Work.Revert == nil && len(st.Work.Contract.Areas) > 0 && !slices.ContainsFunc(st.Card().DependsOn, s.dependencyUnmet) {
			claimants = append(claimants, st)
		}
	}
	return claimants
}

// turnWait says why no worker agent may start a turn now, or returns nil.
func (sc scheduler) turnWait(fixesBase bool) *Wait {
	if wait := sc.state.stageWait(events.Stage(events.Turns)); wait != nil {
		return wait
	}
	switch {
	case sc.state.Base.NeedsRescan || sc.state.Base.Commit == "":
		return waitf(WaitBaseUnknown, sc.state.Time, "the board has not been read yet")
	case sc.state.Base.Red != nil && !fixesBase:
		return sc.state.baseRedWait()
	case sc.state.Base.Red == nil && !sc.state.Base.GateHasPassed:
		return waitf(WaitBaseUnknown, sc.state.Base.Since, "the gate has yet to pass on %s", sc.state.Policy.Base)
	case sc.state.PreflightFailure != nil:
		return waitf(WaitPreflight, sc.state.PreflightFailure.Since, "%s", sc.state.PreflightFailure.Message)
	default:
		return sc.spendWait(sc.state.Policy.Worker.Bridge)
	}
}

// spendWait says why no agent may run on a bridge now: the daily budget is spent, or the bridge is at its usage
// limit.
func (sc scheduler) spendWait(bridge events.Bridge) *Wait {
	if stop := sc.state.Daily.Stop; stop != nil {
		return waitf(WaitCode(stop.Reason), stop.Since, "the day's token budget is spent")
	}
	if limit := sc.state.UsageLimits[bridge]; sc.now.Before(limit.Until) {
		return waitf(WaitUsageLimit, limit.Since, "%s is at its usage limit until %s: %s",
			bridge, limit.Until.UTC().Format("2006-01-02 15:04:05 UTC"), limit.Message).withUntil(limit.Until)
	}
	return nil
}

// anyUsageLimit reports whether any bridge is at its usage limit.
func (s *State) anyUsageLimit(now time.Time) bool {
	for _, limit := range s.UsageLimits {
		if now.Before(limit.Until) {
			return true
		}
	}
	return false
}

func (s *State) stageWait(stage events.Stage) *Wait {
	if stop := s.PausedStages[stage]; stop != nil {
		return waitf(WaitStagePaused, stop.Since, "the %s stage is paused", stage).withCommand(resumeStageCommand(stage))
	}
	return nil
}

func (s *State) baseRedWait() *Wait {
	return waitf(WaitCode(s.Base.Red.Reason), s.Base.Red.Since, "%s", s.baseRedReason())
}

// baseRedReason describes a red base. It must be called only while Base.Red is set.
func (s *State) baseRedReason() string {
	if s.Base.Red.Reason == events.ReasonSetupFailed {
		return "gate.setup fails, so the tests cannot run on " + s.Policy.Base
	}
	return s.Policy.Base + " fails the gate by itself"
}

// freeSlots returns how many more stories may be dispatched. If none may, it also returns the ceiling that is
// reached.
func (sc scheduler) freeSlots(jobs []neededJob) (int, *Wait) {
	turns := sc.state.runningIn(events.Turns)
	for _, needed := range jobs {
		if needed.Lane == events.Turns && needed.wait == nil && sc.state.Running[needed.ID] == nil {
			turns++
		}
	}
	if turns >= sc.state.Policy.Fleet.Turns {
		return 0, waitf(WaitCeiling, time.Time{}, "all %d turn slots are taken (fleet.turns)", sc.state.Policy.Fleet.Turns)
	}
	most := workPerSlot * (sc.state.Policy.Fleet.Turns + sc.state.Policy.Fleet.Reviews)
	inFlight := 0
	for _, st := range sc.state.liveStories() {
		if st.Work != nil && len(st.Stops) == 0 && !sc.state.needsApproval(st.Work) && sc.state.Base.Red == nil {
			inFlight++
		}
	}
	if inFlight >= most {
		return 0, waitf(WaitCeiling, time.Time{}, "%d stories are already on their way to %s", inFlight, sc.state.Policy.Base)
	}
	return min(sc.state.Policy.Fleet.Turns-turns, most-inFlight), nil
}
