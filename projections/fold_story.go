package projections

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"landfall/events"
	"landfall/projections/wording"
)

func (s *State) applyToStory(e events.Event, st *Story) {
	switch d := e.Data.(type) {
	case events.Dispatch:
		s.dispatch(e, st, d)
	case events.StandingTask:
		if st.StandingTask != nil {
			st.StandingTask.Announced = true
		}
	case events.Contest:
		if st.Work != nil && st.Work.Candidate.Commit == d.Commit {
			s.contest(e, st, d)
		}
	}
}

func (s *State) dispatch(e events.Event, st *Story, d events.Dispatch) {
	if len(s.Waves) == 0 || s.Waves[len(s.Waves)-1].ID != e.Wave {
		s.Waves = append(s.Waves, &Wave{ID: e.Wave})
	}
	wave := len(s.Waves) - 1
	s.Waves[wave].Stories = append(s.Waves[wave].Stories, st.ID.Key())
	st.Since, st.LastWave = e.Time, e.Wave
	st.Work = &Work{
		Wave: wave, Began: e.Seq, Contract: d.Contract, Version: d.Contract.Digest(),
		Base: events.Tip{Commit: d.Base, Tree: d.Tree}, PinnedAt: e.Seq, AttemptsLeft: d.Attempts,
	}
	st.Work.enter(PhaseTurn, e)
	s.reviewBudget(e, st)
	if st.Saved.Version != st.Work.Version {
		st.Saved = SavedWork{Version: st.Work.Version}
	}
}

// advance folds the outcome of the job that the story was waiting for.
func (s *State) advance(e events.Event, st *Story) {
	w := st.Work
	w.Step, st.Since = e.Seq, e.Time
	switch d := e.Data.(type) {
	case events.Receipt:
		s.receive(e, st, d)
	case events.Handoff:
		w.Candidate.Handoff, w.Candidate.Writes, w.Candidate.Protected = e.Seq, d.Writes, d.Protected
		w.Candidate.FirstHandoff, w.Candidate.HandoffStale = cmp.Or(w.Candidate.FirstHandoff, e.Seq), false
		if w.enter(PhaseJudge, e); w.Candidate.VerdictPassed {
			s.accept(e, w)
		}
	case events.Refusal:
		s.charge(e, st, "refused: "+strings.Join(d.Defects, "; "))
	case events.Replayed:
		if w.Candidate.TestWaived {
			st.raise(e, events.ReasonUnverifiable, fmt.Sprintf(
				"%s was approved without a test, and had to be replayed on the tip as %s, which needs its own approval",
				w.Candidate.Commit.Short(), d.Commit.Short()))
		}
		w.Base, w.PinnedAt, w.Candidate = d.Base, e.Seq, Candidate{Commit: d.Commit}
		st.Saved.Base, st.Saved.Head, st.Saved.Filtered = d.Base.Commit, d.Commit, d.Filtered
	case events.Verdict:
		if d.Verdict != events.Pass {
			st.Saved.Rejected = true
			s.charge(e, st, "rejected: "+d.Reason)
			return
		}
		w.Candidate.VerdictPassed = true
		s.accept(e, w)
	}
}

// accept lets a candidate with a passing verdict go on, once its handoff is one under the rules in force.
func (s *State) accept(e events.Event, w *Work) {
	if w.Candidate.HandoffStale {
		w.enter(PhaseVerify, e)
		return
	}
	w.enter(PhaseAccepted, e)
	w.Independent = w.Independent || s.needsApproval(w)
}

// save keeps a turn's work for the next one, even if the story has been withdrawn meanwhile.
func (st *Story) save(d events.Receipt) {
	saved := &st.Saved
	if saved.Defects = d.Defects; len(d.Commits) == 0 {
		return
	}
	if len(d.Conflicts) > 0 {
		saved.BeforeConflicts = saved.Head
	}
	saved.Base, saved.Head, saved.Rejected = d.Base, d.Head, saved.Rejected && !d.Changed
	saved.Leaks, saved.Filtered = d.Leaks, d.Filtered
	saved.Conflicts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(saved.Conflicts, d.Conflicts))))
}

func (s *State) receive(e events.Event, st *Story, d events.Receipt) {
	switch d.Ending {
	case events.EndInterrupted, events.EndFault, events.EndOverBudget:
		// The same turn is taken up again, from what was saved.
	case events.EndStuck:
		st.raise(e, events.ReasonStuck, "the worker was stopped: "+d.Detail+"; its work so far is on "+d.Branch)
	case events.EndFinished:
		s.finishTurn(e, st, d)
	default:
		if d.Fault == nil {
			s.charge(e, st, "the turn "+string(d.Ending)+": "+d.Detail)
		}
	}
}

func (s *State) finishTurn(e events.Event, st *Story, d events.Receipt) {
	w := st.Work
	if d.Answer.Question != "" {
		w.Retry = Retry{}
		st.raise(e, events.ReasonQuestion, d.Answer.Question)
		return
	}
	w.enter(PhaseVerify, e)
	w.Candidate = Candidate{Commit: d.Head}
	switch {
	case d.Answer.Untestable != "" && len(d.Commits) > 0 && !w.mendsBase() && !w.Contract.HasLabel(s.Policy.Gate.OnlyLabels...):
		st.raise(e, events.ReasonUnverifiable, "the worker says that no test could fail: "+d.Answer.Untestable)
	case d.Answer.Untestable != "" && len(d.Commits) == 0:
		w.enter(PhaseTurn, e)
		st.raise(e, events.ReasonQuestion, "the worker changed nothing, and says that no test could fail: "+d.Answer.Untestable)
	}
}

// charge spends one attempt of the budget that st shares, and blocks st if none is left.
func (s *State) charge(e events.Event, st *Story, why string) {
	for _, mate := range s.mates(st) {
		mate.Work.AttemptsLeft--
	}
	st.Since = e.Time
	st.Work.enter(PhaseTurn, e)
	switch {
	case st.Work.AttemptsLeft > 0:
	case st.Work.Revert != nil:
		s.failRevert(e, st, "no attempt is left: "+why)
	default:
		st.Work = nil
		st.raise(e, events.ReasonBlocked, fmt.Sprintf("no attempt is left after attempt %d: %s", st.Attempts, why))
	}
}

// contest sends a story round again on the tip, at no cost in attempts.
func (s *State) contest(e events.Event, st *Story, d events.Contest) {
	w := st.Work
	conflict := "it conflicts with " + s.Policy.Base + " in " + wording.List(d.Paths)
	st.Since = e.Time
	switch {
	case w.IsPlainRevert() && w.Revert.Resolve:
		s.handToWorker(e, st)
		return
	case w.IsPlainRevert():
		s.failRevert(e, st, conflict)
		return
	case d.Rewritten:
		// Its verification replays it on the tip, which needs no worker.
		w.enter(PhaseVerify, e)
		w.Independent, w.Candidate = true, Candidate{Commit: d.Commit, TestWaived: w.Candidate.TestWaived}
		return
	}
	w.Contested = nil
	for _, path := range d.Paths {
		if slices.Contains(w.Candidate.Writes, path) {
			w.Contested = append(w.Contested, path)
		}
	}
	w.goRound(e)
	s.countContest(e, st, conflict)
}

// goRound sends the work back to its worker, on the tip.
func (w *Work) goRound(e events.Event) {
	w.enter(PhaseTurn, e)
	w.Independent, w.MoveToTip = true, true
}

// countContest pauses a story that has had too many contests in a row.
func (s *State) countContest(e events.Event, st *Story, why string) {
	w := st.Work
	w.Contests++
	if w.Contests >= s.Policy.Resilience.MaxConsecutiveFailures {
		st.raise(e, events.ReasonPaused, fmt.Sprintf("paused after %d contests in a row: %s", w.Contests, why))
	}
}

// needsApproval reports whether an accepted candidate waits at the merge gate.
func (s *State) needsApproval(w *Work) bool {
	return w.Phase == PhaseAccepted && !w.IsPlainRevert() && !w.Candidate.Approved && s.approvalCause(w) != ""
}

// approvalCause says why a candidate needs a person, or nothing if it does not.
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
