package projections

import (
	"fmt"
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

// A remote that refuses a push does not say whether it objects to the push as such, or to one story's commits, for
// example because a file is too large. So each story of a refused train is tried in a train of its own. A story is
// blamed if the remote refuses it again after accepting another landing.

// PushRefusal is set on a candidate once the remote has refused a train that contained it.
type PushRefusal struct {
	// Seq is the event of the last such refusal, and Message what the remote said.
	Seq     events.Seq
	Message string
	// Alone is set if the candidate has been refused in a train of its own since the last landing.
	Alone bool
	// OthersLanded is set once the remote has accepted a landing without this candidate.
	OthersLanded bool
}

func (w *Work) pushWasRefused() bool { return w != nil && w.Candidate.PushRefusal.Seq != 0 }

// applySwapLost folds a swap that did not take place.
func (r reducer) applySwapLost(d events.SwapLost) {
	t := r.state.Train
	t.Intent = nil
	if !d.Blamed && (d.Fault == nil || d.Fault.Kind != events.FaultForbidden) {
		return
	}
	t.PushRefused = true
	for _, car := range t.Cars {
		st := r.state.storyOfCar(car)
		if st == nil {
			continue
		}
		w, refusal := st.Work, &st.Work.Candidate.PushRefusal
		refusal.Seq, refusal.Message, refusal.Alone = r.event.Seq, d.Reason, len(t.Cars) == 1
		w.Independent = w.Independent || refusal.Alone
		if d.Blamed && w.IsPlainRevert() {
			r.failRevert(st, d.Reason)
		} else if d.Blamed {
			r.useAttempt(st, d.Reason)
		}
	}
	if d.Blamed {
		r.endTrain()
	}
}

// noteAcceptedPush records, on each refused candidate, that the remote has since accepted a landing.
func (r reducer) noteAcceptedPush() {
	for _, st := range r.state.liveStories() {
		if st.Work.pushWasRefused() {
			st.Work.Candidate.PushRefusal.Alone, st.Work.Candidate.PushRefusal.OthersLanded = false, true
		}
	}
}

// onlyStoryInTrain returns the train's story if it has exactly one, and otherwise nil.
func (s *State) onlyStoryInTrain() *Story {
	if s.Train == nil || len(s.Train.Cars) != 1 {
		return nil
	}
	return s.storyOfCar(s.Train.Cars[0])
}

// PushRefusalSuspect returns the story to blame if the remote refuses the current train, or "" if no story could be
// blamed yet.
func (s *State) PushRefusalSuspect() events.StoryID {
	if st := s.onlyStoryInTrain(); st != nil && st.Work.Candidate.PushRefusal.OthersLanded {
		return st.ID
	}
	return ""
}

// shouldYieldTrain reports whether a refused train should be given up, so that other stories can be tried.
func (s *State) shouldYieldTrain() bool {
	return s.Train.PushRefused && slices.ContainsFunc(s.landable(), func(st *Story) bool { return st != s.onlyStoryInTrain() })
}

// anyUntriedAlone reports whether a story is waiting that the remote has not yet refused in a train of its own. Such
// a story does not wait for the back-off that the others caused.
func (s *State) anyUntriedAlone() bool {
	return slices.ContainsFunc(s.landable(), func(st *Story) bool { return !st.Work.Candidate.PushRefusal.Alone })
}

// mayReject reports whether a person may reject a candidate that waits for no approval. That is allowed once the
// remote has refused it, or its checks are overdue.
func (v validator) mayReject(st *Story, target events.Target) bool {
	stuck := st.Work.pushWasRefused() || v.state.Forge.overdueWait(v.state, st) != nil
	return stuck && !st.Work.IsPlainRevert() && !v.state.Train.isLanding(st.ID) && target == events.Target(st.Work.Candidate.Commit)
}

// pushRefusalAdvice names the story that the remote last refused in a train of its own, and says how to reject it. It
// returns "" if there is none.
func (s *State) pushRefusalAdvice() string {
	st := s.onlyStoryInTrain()
	if st == nil || !st.Work.pushWasRefused() || st.Work.IsPlainRevert() {
		return ""
	}
	return fmt.Sprintf("%s\nThe push was to land %s. If the remote objects to its commits, send it back with `landfall reject --reason \"…\" %s`",
		st.Work.Candidate.PushRefusal.Message, st.ID, wording.ShellQuote(st.ID))
}
