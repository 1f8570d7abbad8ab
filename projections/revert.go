package projections

import (
	"fmt"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections/wording"
)

// revertWave takes the place of the wave's id in the names of a revert's branches, since a revert has no wave.
const revertWave events.WaveID = "revert"

// WaitRevert is the code of a release that waits for a revert to land.
const WaitRevert WaitCode = "revert-pending"

// A Revert is work that undoes a landing. It starts as a plain `git revert`, which only has to pass the gate. If that
// cannot land, a worker finishes it, and the result needs a handoff and a verdict like any other work.
type Revert struct {
	Landing events.SHA
	// Resolve is set if the revert may be handed to a worker, and ByWorker once it has been.
	Resolve, ByWorker bool
}

// IsPlainRevert reports whether the work is a plain `git revert`, which no agent has worked on.
func (w *Work) IsPlainRevert() bool { return w.Revert != nil && !w.Revert.ByWorker }

// EffectiveContract returns the contract that the worker and the judge are given: the story's own or, for a revert,
// one that asks for the landing to be undone.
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

// RevertRequest builds the event data that asks for the story's landing to be reverted.
func (st *Story) RevertRequest() events.RevertRequested {
	if st.Landing == nil {
		return events.RevertRequested{}
	}
	return events.RevertRequested{Landing: st.Landing.Commit, Resolve: true}
}

func (r reducer) requestRevert(st *Story, d events.RevertRequested) {
	st.removeStops(events.ReasonRevertFailed)
	st.Since, st.Saved = r.event.Time, SavedWork{}
	st.Work = &Work{
		Revert: &Revert{Landing: d.Landing, Resolve: d.Resolve}, Began: r.event.Seq, AttemptsLeft: r.state.Policy.Fleet.Attempts,
		Contract: st.Card().Contract, Candidate: Candidate{Commit: d.Landing},
	}
	st.Work.enter(PhaseAccepted, r.event)
}

// handToWorker sends a revert that git alone could not land to a worker, who finishes it on the tip.
func (r reducer) handToWorker(st *Story) {
	w := st.Work
	w.Revert.ByWorker, w.MoveToTip = true, true
	w.enter(PhaseTurn, r.event)
	r.updateBudgetStop(st)
}

// failRevert escalates a revert that cannot land. If a worker may finish it, an answer or a resume starts that
// worker. Only a cancellation gives the revert up.
func (r reducer) failRevert(st *Story, why string) {
	if w := st.Work; w.Revert.Resolve {
		st.addStop(r.event, events.ReasonRevertFailed, fmt.Sprintf(
			"answer or resume to have a worker finish the revert, or give it up with `landfall cancel %s`. The change stays on %s, since its revert cannot land: %s",
			wording.ShellQuote(st.ID), r.state.Policy.Base, why))
		w.AttemptsLeft = r.state.Policy.Fleet.Attempts
		r.handToWorker(st)
		return
	}
	st.Work = nil
	st.requireDoneStatus(r.event)
	st.addStop(r.event, events.ReasonRevertFailed, "the landing stays, because its revert cannot land: "+why)
}

// revertEnded reports whether the story waits for a person after a failed revert that no worker may finish.
func (st *Story) revertEnded() bool {
	return st.Work == nil && st.stopFor(events.ReasonRevertFailed) != nil
}

// checkRevertNotDropped refuses an answer or a resume that would silently give up a failed revert.
func (st *Story) checkRevertNotDropped() error {
	if !st.revertEnded() || st.stopFor(events.ReasonLostLanding) != nil {
		return nil
	}
	return errors.WithHintf(refusef("the revert of %s has failed, and its change is still there", st.ID),
		"have a worker finish it with `landfall revert %[1]s`, or give it up with `landfall cancel %[1]s`", wording.ShellQuote(st.ID))
}

// reverting reports whether a person has asked for the story's landing to be undone, and that has been neither done nor given up.
func (st *Story) reverting() bool { return st.Work != nil && st.Work.Revert != nil || st.revertEnded() }

// pendingRevert returns a story whose change is on the base although a person has asked for it to be undone, or nil.
func (s *State) pendingRevert() *Story {
	if i := slices.IndexFunc(s.liveStories(), (*Story).reverting); i >= 0 {
		return s.liveStories()[i]
	}
	return nil
}

// revertWait holds a release while any revert is pending.
func (s *State) revertWait() *Wait {
	st := s.pendingRevert()
	if st == nil {
		return nil
	}
	return waitf(WaitRevert, st.Since, "a release would ship %s, whose revert has not landed", st.ID)
}
