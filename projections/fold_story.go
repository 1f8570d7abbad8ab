package projections

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"landfall/events"
	"landfall/projections/wording"
)

func (f folder) applyToStory(st *Story) {
	switch d := f.event.Data.(type) {
	case events.Dispatch:
		f.dispatch(st, d)
	case events.StandingTask:
		if st.StandingTask != nil {
			st.StandingTask.Announced = true
		}
	case events.Contest:
		if st.Work != nil && st.Work.Candidate.Commit == d.Commit {
			f.applyContest(st, d)
		}
	}
}

func (f folder) dispatch(st *Story, d events.Dispatch) {
	if len(f.state.Waves) == 0 || f.state.Waves[len(f.state.Waves)-1].ID != f.event.Wave {
		f.state.Waves = append(f.state.Waves, &Wave{ID: f.event.Wave})
	}
	wave := len(f.state.Waves) - 1
	f.state.Waves[wave].Stories = append(f.state.Waves[wave].Stories, st.ID.Key())
	st.Since, st.LastWave = f.event.Time, f.event.Wave
	st.Work = &Work{
		Wave: wave, Began: f.event.Seq, Contract: d.Contract, Version: d.Contract.Digest(),
		Base: events.Tip{Commit: d.Base, Tree: d.Tree}, PinnedAt: f.event.Seq, AttemptsLeft: d.Attempts,
	}
	st.Work.enter(PhaseTurn, f.event)
	f.updateBudgetStop(st)
	if st.Saved.Version != st.Work.Version {
		st.Saved = SavedWork{Version: st.Work.Version}
	}
}

// applyOutcome moves a story on after the job that it was waiting for has ended.
func (f folder) applyOutcome(st *Story) {
	w := st.Work
	w.Step, st.Since = f.event.Seq, f.event.Time
	switch d := f.event.Data.(type) {
	case events.Receipt:
		f.applyReceipt(st, d)
	case events.Handoff:
		w.Candidate.Handoff, w.Candidate.Writes, w.Candidate.Protected = f.event.Seq, d.Writes, d.Protected
		w.Candidate.FirstHandoff, w.Candidate.HandoffStale = cmp.Or(w.Candidate.FirstHandoff, f.event.Seq), false
		w.enter(PhaseJudge, f.event)
		if w.Candidate.VerdictPassed {
			f.accept(w)
		}
	case events.Refusal:
		f.useAttempt(st, "refused: "+strings.Join(d.Defects, "; "))
	case events.Replayed:
		if w.Candidate.TestWaived {
			st.addStop(f.event, events.ReasonUnverifiable, fmt.Sprintf(
				"%s was approved without a test, and had to be replayed on the tip as %s, which needs its own approval",
				w.Candidate.Commit.Short(), d.Commit.Short()))
		}
		w.Base, w.PinnedAt, w.Candidate = d.Base, f.event.Seq, Candidate{Commit: d.Commit}
		st.Saved.Base, st.Saved.Head, st.Saved.Filtered = d.Base.Commit, d.Commit, d.Filtered
	case events.Verdict:
		if d.Verdict != events.Pass {
			st.Saved.Rejected = true
			f.useAttempt(st, "rejected: "+d.Reason)
			return
		}
		w.Candidate.VerdictPassed = true
		f.accept(w)
	}
}

// accept marks a candidate with a passing verdict as ready for a train. If the handoff rules have changed since its
// handoff, it is verified again first.
func (f folder) accept(w *Work) {
	if w.Candidate.HandoffStale {
		w.enter(PhaseVerify, f.event)
		return
	}
	w.enter(PhaseAccepted, f.event)
	w.Independent = w.Independent || f.state.needsApproval(w)
}

// save keeps a turn's work for the next one, even if the story has been withdrawn meanwhile.
func (st *Story) save(d events.Receipt) {
	saved := &st.Saved
	saved.Defects = d.Defects
	if len(d.Commits) == 0 {
		return
	}
	if len(d.Conflicts) > 0 {
		saved.BeforeConflicts = saved.Head
	}
	saved.Base, saved.Head, saved.Rejected = d.Base, d.Head, saved.Rejected && !d.Changed
	saved.Leaks, saved.Filtered = d.Leaks, d.Filtered
	saved.Conflicts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(saved.Conflicts, d.Conflicts))))
}

func (f folder) applyReceipt(st *Story, d events.Receipt) {
	switch d.Ending {
	case events.EndInterrupted, events.EndFault, events.EndOverBudget:
		// The turn is run again, starting from the saved work, and uses no attempt.
	case events.EndStuck:
		st.addStop(f.event, events.ReasonStuck, "the worker was stopped: "+d.Detail+"; its work so far is on "+d.Branch)
	case events.EndFinished:
		f.finishTurn(st, d)
	default:
		if d.Fault == nil {
			f.useAttempt(st, "the turn "+string(d.Ending)+": "+d.Detail)
		}
	}
}

func (f folder) finishTurn(st *Story, d events.Receipt) {
	w := st.Work
	if d.Answer.Question != "" {
		w.Retry = Retry{}
		st.addStop(f.event, events.ReasonQuestion, d.Answer.Question)
		return
	}
	w.enter(PhaseVerify, f.event)
	w.Candidate = Candidate{Commit: d.Head}
	switch {
	case d.Answer.Untestable != "" && len(d.Commits) > 0 && !w.fixesBase() && !w.Contract.HasLabel(f.state.Policy.Gate.OnlyLabels...):
		st.addStop(f.event, events.ReasonUnverifiable, "the worker says that no test could fail: "+d.Answer.Untestable)
	case d.Answer.Untestable != "" && len(d.Commits) == 0:
		w.enter(PhaseTurn, f.event)
		st.addStop(f.event, events.ReasonQuestion, "the worker changed nothing, and says that no test could fail: "+d.Answer.Untestable)
	}
}

// useAttempt takes one attempt from the budget that st shares with its wave, and sends st back to its worker. If no
// attempt is left, it blocks st.
func (f folder) useAttempt(st *Story, why string) {
	for _, mate := range f.state.waveMates(st) {
		mate.Work.AttemptsLeft--
	}
	st.Since = f.event.Time
	st.Work.enter(PhaseTurn, f.event)
	switch {
	case st.Work.AttemptsLeft > 0:
	case st.Work.Revert != nil:
		f.failRevert(st, "no attempt is left: "+why)
	default:
		st.Work = nil
		st.addStop(f.event, events.ReasonBlocked, fmt.Sprintf("no attempt is left after attempt %d: %s", st.Attempts, why))
	}
}

// applyContest handles a candidate that cannot be merged onto the base. The work is redone on the tip, and uses no
// attempt.
func (f folder) applyContest(st *Story, d events.Contest) {
	w := st.Work
	conflict := "it conflicts with " + f.state.Policy.Base + " in " + wording.List(d.Paths)
	st.Since = f.event.Time
	switch {
	case w.IsPlainRevert() && w.Revert.Resolve:
		f.handToWorker(st)
		return
	case w.IsPlainRevert():
		f.failRevert(st, conflict)
		return
	case d.Rewritten:
		// Verification replays the commits on the tip, so no worker is needed.
		w.enter(PhaseVerify, f.event)
		w.Independent, w.Candidate = true, Candidate{Commit: d.Commit, TestWaived: w.Candidate.TestWaived}
		return
	}
	w.Contested = nil
	for _, path := range d.Paths {
		if slices.Contains(w.Candidate.Writes, path) {
			w.Contested = append(w.Contested, path)
		}
	}
	w.redoOnTip(f.event)
	f.countContest(st, conflict)
}

// redoOnTip sends the work back to its worker, to be redone on the current tip of the base.
func (w *Work) redoOnTip(e events.Event) {
	w.enter(PhaseTurn, e)
	w.Independent, w.MoveToTip = true, true
}

// countContest counts one more conflict, and pauses a story that has had too many in a row.
func (f folder) countContest(st *Story, why string) {
	w := st.Work
	w.Contests++
	if w.Contests >= f.state.Policy.Resilience.MaxConsecutiveFailures {
		st.addStop(f.event, events.ReasonPaused, fmt.Sprintf("paused after %d contests in a row: %s", w.Contests, why))
	}
}

// needsApproval reports whether an accepted candidate waits at the merge gate.
func (s *State) needsApproval(w *Work) bool {
	return w.Phase == PhaseAccepted && !w.IsPlainRevert() && !w.Candidate.Approved && s.approvalCause(w) != ""
}

// approvalCause says why a candidate needs a person's approval. It returns "" if it needs none.
func (s *State) approvalCause(w *Work) string {
	switch {
	case len(w.Candidate.Protected) > 0:
		return "it changes protected files: " + wording.List(w.Candidate.Protected)
	case s.Policy.Merge.RequireHumanApproval:
		return "merge.require_human_approval is on"
	case !s.Policy.Merge.Auto:
		return "merge.auto is off"
	default:
		return ""
	}
}
