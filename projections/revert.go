package projections

import (
	"fmt"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections/wording"
)

// revertWave stands in the names of a revert's branches, where those of a story have its wave.
const revertWave events.WaveID = "revert"

// WaitRevert is the wait of a release for a revert.
const WaitRevert WaitCode = "revert-pending"

// A Revert is the undoing of a landing. It starts as git's own revert, which needs no proof but the gate.
// If that cannot land, a worker finishes it, and that work needs what any work needs.
type Revert struct {
	Landing events.SHA
	// Resolve is set if a worker may be given it, and ByWorker once one has been.
	Resolve, ByWorker bool
}

// IsPlainRevert reports whether the work is a revert that no agent has had a hand in.
func (w *Work) IsPlainRevert() bool { return w.Revert != nil && !w.Revert.ByWorker }

// EffectiveContract returns what the work's worker and judge are asked for.
func (w *Work) EffectiveContract() events.Contract {
	if w.Revert == nil {
		return w.Contract
	}
	landing := w.Revert.Landing
	return events.Contract{
		Title: "Revert: " + w.Contract.Title,
		Goal: fmt.Sprintf("A person has asked for commit %s, which landed this story, to be undone. Git's own revert cannot land as it is. "+
			"Finish that revert. If later work cannot do without the change, ask a question.", landing),
		Criteria: []string{fmt.Sprintf("All that `git diff %[1]s^ %[1]s` changed is undone, its tests too, and what later commits changed is kept.", landing.Short())},
	}
}

// RevertRequest returns the decision that has the story's landing undone.
func (st *Story) RevertRequest() events.RevertRequested {
	if st.Landing == nil {
		return events.RevertRequested{}
	}
	return events.RevertRequested{Landing: st.Landing.Commit, Resolve: true}
}

func (s *State) requestRevert(e events.Event, st *Story, d events.RevertRequested) {
	st.lift(events.ReasonRevertFailed)
	st.Since, st.Saved = e.Time, SavedWork{}
	st.Work = &Work{
		Revert: &Revert{Landing: d.Landing, Resolve: d.Resolve}, Began: e.Seq, AttemptsLeft: s.Policy.Fleet.Attempts,
		Contract: st.Card().Contract, Candidate: Candidate{Commit: d.Landing},
	}
	st.Work.enter(PhaseAccepted, e)
}

// handToWorker has a worker finish, on the tip, a revert that git alone could not land.
func (s *State) handToWorker(e events.Event, st *Story) {
	w := st.Work
	w.Revert.ByWorker, w.MoveToTip = true, true
	w.enter(PhaseTurn, e)
	s.reviewBudget(e, st)
}

// failRevert stops a revert for a person. An answer or a resumption sends it to a worker, and only a cancellation gives it up.
func (s *State) failRevert(e events.Event, st *Story, why string) {
	if w := st.Work; w.Revert.Resolve {
		st.raise(e, events.ReasonRevertFailed, fmt.Sprintf(
			"answer or resume to have a worker finish the revert, or give it up with `landfall cancel %s`. The change stays on %s, since its revert cannot land: %s",
			wording.ShellQuote(st.ID), s.Policy.Base, why))
		w.AttemptsLeft = s.Policy.Fleet.Attempts
		s.handToWorker(e, st)
		return
	}
	st.Work = nil
	st.oweDone(e)
	st.raise(e, events.ReasonRevertFailed, "the landing stays, because its revert cannot land: "+why)
}

// revertEnded reports whether the story waits for a person after a revert that no worker may take up.
func (st *Story) revertEnded() bool {
	return st.Work == nil && st.stop(events.ReasonRevertFailed) != nil
}

// checkRevertNotDropped refuses a decision that would give a revert up without saying so.
func (st *Story) checkRevertNotDropped() error {
	if !st.revertEnded() || st.stop(events.ReasonLostLanding) != nil {
		return nil
	}
	return errors.WithHintf(refusef("the revert of %s has failed, and its change is still there", st.ID),
		"have a worker finish it with `landfall revert %[1]s`, or give it up with `landfall cancel %[1]s`", wording.ShellQuote(st.ID))
}

// reverting reports whether a person has asked for the story's landing to be undone, and that has been neither done nor given up.
func (st *Story) reverting() bool { return st.Work != nil && st.Work.Revert != nil || st.revertEnded() }

// pendingRevert returns a story whose change is on the base although a person has asked for it to be undone, or nil.
func (s *State) pendingRevert() *Story {
	if i := slices.IndexFunc(s.live(), (*Story).reverting); i >= 0 {
		return s.live()[i]
	}
	return nil
}

// revertWait holds a release that would ship such a change.
func (s *State) revertWait() *Wait {
	st := s.pendingRevert()
	if st == nil {
		return nil
	}
	return waitf(WaitRevert, st.Since, "a release would ship %s, whose revert has not landed", st.ID)
}
