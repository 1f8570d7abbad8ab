package projections

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"landfall/events"
	"landfall/projections/evidence"
	"landfall/projections/wording"
)

func (r reducer) applyToStory(st *Story) {
	switch d := r.event.Data.(type) {
	case events.Dispatch:
		r.dispatch(st, d)
	case events.StandingTask:
		if st.StandingTask != nil {
			st.StandingTask.Announced = true
		}
	case events.Contest:
		if st.Work != nil && st.Work.Candidate.Commit == d.Commit {
			r.applyContest(st, d)
		}
	}
}

func (r reducer) dispatch(st *Story, d events.Dispatch) {
	if len(r.state.Waves) == 0 || r.state.Waves[len(r.state.Waves)-1].ID != r.event.Wave {
		r.state.Waves = append(r.state.Waves, &Wave{ID: r.event.Wave})
	}
	wave := len(r.state.Waves) - 1
	r.state.Waves[wave].Stories = append(r.state.Waves[wave].Stories, st.ID.Key())
	st.Since, st.LastWave = r.event.Time, r.event.Wave
	st.Work = &Work{
		Wave: wave, Began: r.event.Seq, Contract: d.Contract, Version: d.Contract.Digest(),
		Base: events.Tip{Commit: d.Base, Tree: d.Tree}, PinnedAt: r.event.Seq, AttemptsLeft: d.Attempts,
	}
	st.Work.enter(PhaseTurn, r.event)
	r.updateBudgetStop(st)
	if st.Saved.Version != st.Work.Version {
		st.Saved = SavedWork{Version: st.Work.Version}
	}
}

// applyOutcome moves a story on after the job that it was waiting for has ended.
func (r reducer) applyOutcome(st *Story) {
	w := st.Work
	w.Step, st.Since = r.event.Seq, r.event.Time
	switch d := r.event.Data.(type) {
	case events.Receipt:
		r.applyReceipt(st, d)
	case events.Handoff:
		w.Candidate.Handoff, w.Candidate.Writes, w.Candidate.Protected = r.event.Seq, d.Writes, d.Protected
		w.Candidate.Accounted, w.Candidate.Message = d.Accounted, d.Message
		w.Candidate.noteLostTests(d.Lost)
		w.Candidate.FirstHandoff, w.Candidate.HandoffStale = cmp.Or(w.Candidate.FirstHandoff, r.event.Seq), false
		w.enter(PhaseJudge, r.event)
		if w.Candidate.VerdictPassed {
			r.accept(w)
		}
	case events.Refusal:
		r.useAttempt(st, "refused: "+strings.Join(d.Defects, "; "))
	case events.Replayed:
		if w.Candidate.TestWaived {
			st.addStop(r.event, events.ReasonUnverifiable, fmt.Sprintf(
				"%s was approved without a test, and had to be replayed on the tip as %s, which needs its own approval",
				w.Candidate.Commit.Short(), d.Commit.Short()))
		}
		w.Base, w.PinnedAt, w.Candidate = d.Base, r.event.Seq, Candidate{Commit: d.Commit}
		st.Saved.Base, st.Saved.Head, st.Saved.Filtered = d.Base.Commit, d.Commit, d.Filtered
	case events.Verdict:
		if d.Verdict != events.Pass {
			st.Saved.Rejected = true
			r.useAttempt(st, "rejected: "+d.Reason)
			return
		}
		w.Candidate.VerdictPassed = true
		r.accept(w)
	}
}

// noteLostTests makes the candidate wait for a person if it loses tests. An approval that was given without knowing of
// them does not count.
func (c *Candidate) noteLostTests(lost events.LostTests) {
	known := c.LostTests
	if c.LostTests = evidence.DescribeLost(lost); c.LostTests != "" && c.LostTests != known {
		c.Approved, c.ApprovalRequested = false, false
	}
}

// accept marks a candidate with a passing verdict as ready for a train. If the handoff rules have changed since its
// handoff, it is verified again first.
func (r reducer) accept(w *Work) {
	if w.Candidate.HandoffStale {
		w.enter(PhaseVerify, r.event)
		return
	}
	w.enter(PhaseAccepted, r.event)
	w.Independent = w.Independent || r.state.needsApproval(w)
}

// save keeps a turn's work for the next one, even if the story has been withdrawn meanwhile.
func (st *Story) save(d events.Receipt, worker events.Agent) {
	saved := &st.Saved
	saved.Defects = d.Defects
	if proposed := d.Answer.CommitMessage; proposed != "" && proposed != saved.Message {
		saved.Message, saved.Rejected = proposed, false
	}
	if agent := agentOf(d.Turn, worker); d.Changed && !slices.Contains(saved.Agents, agent) {
		saved.Agents = append(slices.Clip(saved.Agents), agent)
	}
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

// agentOf returns who ran a turn. Its model is the one that wrote most, since agent programs use small ones on the side.
func agentOf(turn events.Turn, configured events.Agent) AgentName {
	agent := AgentName{Bridge: turn.Bridge, Model: configured.Model}
	if turn.Usage.Known() {
		most := slices.MaxFunc(turn.Usage, func(a, b events.ModelUsage) int { return cmp.Compare(a.OutputTokens, b.OutputTokens) })
		if most.Model != events.UnnamedModel {
			agent.Model = most.Model
		}
	}
	return agent
}

func (r reducer) applyReceipt(st *Story, d events.Receipt) {
	switch d.Ending {
	case events.EndInterrupted, events.EndFault, events.EndOverBudget:
		// The turn is run again, starting from the saved work, and uses no attempt.
	case events.EndStuck:
		st.addStop(r.event, events.ReasonStuck, "the worker was stopped: "+d.Detail+"; its work so far is on "+d.Branch)
	case events.EndFinished:
		r.finishTurn(st, d)
	default:
		if d.Fault == nil {
			r.useAttempt(st, "the turn "+string(d.Ending)+": "+d.Detail)
		}
	}
}

func (r reducer) finishTurn(st *Story, d events.Receipt) {
	w := st.Work
	if d.Answer.Question != "" {
		w.Retry = Retry{}
		st.addStop(r.event, events.ReasonQuestion, d.Answer.Question)
		return
	}
	w.enter(PhaseVerify, r.event)
	w.Candidate = Candidate{Commit: d.Head}
	switch {
	case d.Answer.Untestable != "" && len(d.Commits) > 0 && !w.fixesBase() && !w.Contract.HasLabel(r.state.Policy.Gate.OnlyLabels...):
		st.addStop(r.event, events.ReasonUnverifiable, "the worker says that no test could fail: "+d.Answer.Untestable)
	case d.Answer.Untestable != "" && len(d.Commits) == 0:
		w.enter(PhaseTurn, r.event)
		st.addStop(r.event, events.ReasonQuestion, "the worker changed nothing, and says that no test could fail: "+d.Answer.Untestable)
	}
}

// useAttempt takes one attempt from the budget that st shares with its wave, and sends st back to its worker. If no
// attempt is left, it blocks st.
func (r reducer) useAttempt(st *Story, why string) {
	for _, mate := range r.state.waveMates(st) {
		mate.Work.AttemptsLeft--
	}
	st.Since = r.event.Time
	st.Work.enter(PhaseTurn, r.event)
	switch {
	case st.Work.AttemptsLeft > 0:
	case st.Work.Revert != nil:
		r.failRevert(st, "no attempt is left: "+why)
	default:
		st.Work = nil
		st.addStop(r.event, events.ReasonBlocked, fmt.Sprintf("no attempt is left after attempt %d: %s", st.Attempts, why))
	}
}

// applyContest handles a candidate that cannot be merged onto the base. The work is redone on the tip, and uses no
// attempt.
func (r reducer) applyContest(st *Story, d events.Contest) {
	w := st.Work
	conflict := cmp.Or(d.Refused, "it conflicts with "+r.state.Policy.Base+" in "+wording.List(d.Paths))
	st.Since = r.event.Time
	switch {
	case w.IsPlainRevert() && w.Revert.Resolve:
		r.handToWorker(st)
		return
	case w.IsPlainRevert():
		r.failRevert(st, conflict)
		return
	case d.Rewritten:
		// Verification replays the commits on the tip, so no worker is needed.
		w.enter(PhaseVerify, r.event)
		w.Independent, w.Candidate = true, Candidate{Commit: d.Commit, TestWaived: w.Candidate.TestWaived}
		return
	}
	w.Contested = nil
	for _, path := range d.Paths {
		if slices.Contains(w.Candidate.Writes, path) {
			w.Contested = append(w.Contested, path)
		}
	}
	w.redoOnTip(r.event)
	r.countContest(st, conflict)
}

// redoOnTip sends the work back to its worker, to be redone on the current tip of the base.
func (w *Work) redoOnTip(e events.Event) {
	w.enter(PhaseTurn, e)
	w.Independent, w.MoveToTip = true, true
}

// countContest counts one more conflict, and pauses a story that has had too many in a row.
func (r reducer) countContest(st *Story, why string) {
	w := st.Work
	w.Contests++
	if w.Contests >= r.state.Policy.Resilience.MaxConsecutiveFailures {
		st.addStop(r.event, events.ReasonPaused, fmt.Sprintf("paused after %d conflicts in a row: %s", w.Contests, why))
	}
}
