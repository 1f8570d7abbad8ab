package projections

import (
	"cmp"
	"fmt"
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

// A remote that forbids a push does not say whether it objects to the push or to one story's
// commits, such as for a file that is too large. So the stories of such a train take turns to go
// alone, and one is blamed if the remote turns it down again after it has taken another landing.

// PushRefusal is set on a candidate once the remote has turned down a train that held it.
type PushRefusal struct {
	// Seq is the last such refusal, and Words what the remote said.
	Seq     events.Seq
	Message string
	// Alone is set if it has been turned down by itself since the last landing.
	Alone bool
	// OthersLanded is set once the remote has taken a landing without it.
	OthersLanded bool
}

func (w *Work) wasForbidden() bool { return w != nil && w.Candidate.PushRefusal.Seq != 0 }

// queuedAt orders the stories that wait for a train. One that was turned down goes to the back.
func (w *Work) queuedAt() events.Seq { return max(w.Step, w.Candidate.PushRefusal.Seq) }

// loseSwap folds a swap that did not take place.
func (s *State) loseSwap(e events.Event, d events.SwapLost) {
	t := s.Train
	t.Intent = nil
	if !d.Blamed && (d.Fault == nil || d.Fault.Kind != events.FaultForbidden) {
		return
	}
	t.PushRefused = true
	for _, car := range t.Cars {
		st := s.carried(car)
		if st == nil {
			continue
		}
		w, f := st.Work, &st.Work.Candidate.PushRefusal
		f.Seq, f.Message, f.Alone = e.Seq, d.Reason, len(t.Cars) == 1
		w.Independent = w.Independent || f.Alone
		if d.Blamed && w.IsPlainRevert() {
			s.failRevert(e, st, d.Reason)
		} else if d.Blamed {
			s.charge(e, st, d.Reason)
		}
	}
	if d.Blamed {
		s.endTrain(e)
	}
}

// overtake notes that the remote has taken a landing.
func (s *State) overtake() {
	for _, st := range s.live() {
		if st.Work.wasForbidden() {
			st.Work.Candidate.PushRefusal.Alone, st.Work.Candidate.PushRefusal.OthersLanded = false, true
		}
	}
}

// loneCar returns the story of a train that has no other.
func (s *State) loneCar() *Story {
	if s.Train == nil || len(s.Train.Cars) != 1 {
		return nil
	}
	return s.carried(s.Train.Cars[0])
}

// PushRefusalSuspect returns the story that is to blame if the remote forbids the swap of the train, if there is one.
func (s *State) PushRefusalSuspect() events.StoryID {
	if st := s.loneCar(); st != nil && st.Work.Candidate.PushRefusal.OthersLanded {
		return st.ID
	}
	return ""
}

// givesWay reports whether a train that was turned down is to make room for one of other stories.
func (s *State) givesWay() bool {
	return s.Train.PushRefused && slices.ContainsFunc(s.cleared(), func(st *Story) bool { return st != s.loneCar() })
}

// hasUntried reports whether a story waits that the remote has yet to turn down by itself. It sits out no back-off of the others.
func (s *State) hasUntried() bool {
	return slices.ContainsFunc(s.cleared(), func(st *Story) bool { return !st.Work.Candidate.PushRefusal.Alone })
}

// mayReject reports whether a person may send back a candidate that waits at no gate, because the remote has turned it down.
func (s *State) mayReject(st *Story, target events.Target) bool {
	return st.Work.wasForbidden() && !st.Work.IsPlainRevert() && !s.Train.landing(st.ID) && target == events.Target(st.Work.Candidate.Commit)
}

// RejectionOf returns the rejection of the story's waiting candidate. If sha is given, it must name that candidate.
func (s *State) RejectionOf(st *Story, sha, reason string) events.Rejection {
	waiting := s.ApprovalOf(st, sha)
	return events.Rejection{Gate: cmp.Or(waiting.Gate, events.GateMerge), Target: waiting.Target, Reason: reason}
}

// forbiddenAdvice names the story that the remote last turned down by itself, and the way out if that is the cause.
func (s *State) forbiddenAdvice() string {
	st := s.loneCar()
	if st == nil || !st.Work.wasForbidden() || st.Work.IsPlainRevert() {
		return ""
	}
	return fmt.Sprintf("%s\nThe push was to land %s. If the remote objects to its commits, send it back with `landfall reject --reason \"…\" %s`",
		st.Work.Candidate.PushRefusal.Message, st.ID, wording.ShellQuote(st.ID))
}

// StoryWorkingOn returns the live story whose turn is to fill that branch, or whose last turn ended at that commit.
func (s *State) StoryWorkingOn(branch string, commit events.SHA) events.StoryID {
	for _, st := range s.live() {
		if run := s.runOf(st); st.Work != nil && st.Saved.Head == commit || run != nil && run.Branch == branch {
			return st.ID
		}
	}
	return ""
}
