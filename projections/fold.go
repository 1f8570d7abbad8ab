package projections

import (
	"cmp"
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

// A reducer applies one event to the state. Its methods are the transitions of
// the stories' state machine; the files fold_*.go group them by subject.
type reducer struct {
	state *State
	event events.Event
}

// Apply folds the next event of the log into the state. It assumes that the event passed Check when it was appended,
// but never panics on one that did not: such an event advances the head and is otherwise ignored.
func (s *State) Apply(e events.Event) {
	s.Head, s.Time = e.Head(), e.Time
	r, st := reducer{state: s, event: e}, s.Story(e.Story)
	if st != nil {
		st.Events, st.FirstOwnEvent = append(st.Events, e.Seq), cmp.Or(st.FirstOwnEvent, e.Seq)
		defer s.reindex(st)
	}
	var ended *RunningJob
	if job := s.Running[e.Job]; job != nil && endsJob(e.Data) {
		ended = job
		r.endJob(job, st)
	}
	r.applyToFleet()
	r.applyToTrain()
	r.applyPersonEvent(st)
	if st != nil {
		r.applyToStory(st)
	}
	for _, t := range s.subsystems() {
		t.apply(s, e, ended)
	}
}

func (r reducer) applyToFleet() {
	switch d := r.event.Data.(type) {
	case events.Opened:
		r.state.Log = d.Log
	case events.Gap:
		r.applyGap(d)
	case events.TranscriptsDropped:
		r.state.TranscriptDrops = append(r.state.TranscriptDrops, r.event.Seq)
	case events.Configured:
		r.configure(d.Policy)
	case events.Observed:
		r.observe(d)
	case events.Preflight:
		r.state.PreflightFailure = nil
		if d.Fault != nil {
			r.state.PreflightFailure = &Notice{Message: d.Fault.Message, Since: r.event.Time}
		}
	case events.Started:
		r.startJob(d)
	case events.GateResult:
		if !d.Reused {
			r.state.GateCache.record(r.event.Seq, d.CommandRun)
		}
		if d.Purpose == events.ForBase {
			r.state.Base.LastGateRun = r.event.Seq
		}
	case events.Handoff:
		r.state.GateCache.record(r.event.Seq, d.Runs...)
	case events.Refusal:
		r.state.GateCache.record(r.event.Seq, d.Runs...)
	case events.Flake:
		r.state.GateCache.recordFlake(d, r.event.Time)
	case events.BaseChecked:
		r.baseChecked(d)
	case events.Recheck:
		r.state.Base.Recheck, r.ensureJobKind(events.JobUpdateBoard).Retry = Retry{}, Retry{}
	}
}

func (r reducer) configure(p events.Policy) {
	old := r.state.Policy
	r.state.Policy = p
	if p.Base != old.Base || p.Remote != old.Remote || p.Board != old.Board {
		r.state.Base.NeedsRescan, r.state.Base.Seen = true, r.event.Seq
	}
	r.state.Base.Recheck = Retry{}
	r.updateDailyStop()
	otherRules := !sameHandoffRules(old, p)
	for _, st := range r.state.Stories {
		r.updateBudgetStop(st)
		if w := st.Work; otherRules && w != nil && w.Candidate.Handoff != 0 && !r.state.Train.isLanding(st.ID) {
			w.Candidate.HandoffStale = true
			if w.Phase == PhaseAccepted {
				r.accept(w)
			}
		}
		if st.Work != nil && r.state.needsApproval(st.Work) {
			st.Work.Independent = true
		}
		r.state.reindex(st)
	}
}

// sameHandoffRules reports whether two policies agree on the settings that only a handoff checks. These include every
// command, because the scripts that a command names are protected paths.
func sameHandoffRules(a, b events.Policy) bool {
	globs := func(g events.TestGate) [][]string { return [][]string{g.Protected, g.Tests, g.Untested, g.OnlyLabels} }
	return a.Gate.Runner == b.Gate.Runner && a.Gate.Report == b.Gate.Report && a.Merge.SignOff == b.Merge.SignOff &&
		slices.Equal(a.Done, b.Done) && slices.Equal(a.Commands(), b.Commands()) &&
		slices.EqualFunc(globs(a.Gate), globs(b.Gate), slices.Equal)
}

func (r reducer) baseChecked(d events.BaseChecked) {
	r.state.Base.GateHasPassed = r.state.Base.GateHasPassed || d.Green
	if d.Green {
		r.state.GateCache.NoHooks = d.NoHooks
	}
	if d.Base.Tree != r.state.Base.Tree {
		return
	}
	if d.Green {
		r.state.Base.Red, r.state.Base.Recheck = nil, Retry{}
		return
	}
	reason := events.ReasonBaseRed
	if d.Cause == events.CauseSetup {
		reason = events.ReasonSetupFailed
	}
	if r.state.Base.Red == nil || r.state.Base.Red.Reason != reason {
		r.state.Base.Red = newStop(r.event, reason, "")
		r.state.Base.Red.Message = wording.WithExcerpt(r.state.baseRedReason()+" at "+d.Base.Commit.Short()+
			"; work goes on once it is green, and a story labelled "+LabelFixesBase+" may fix it", d.Excerpt)
	}
	r.state.Base.Recheck.fail(r.event.Time, events.Fault{Kind: events.FaultGate})
}

// moveBase records a new tip. If the tree changed, a red base is checked again at once, without its back-off.
func (r reducer) moveBase(tip events.Tip) {
	r.state.Base.Seen = r.event.Seq
	if tip.Tree != r.state.Base.Tree {
		r.state.Base.Since, r.state.Base.Recheck = r.event.Time, Retry{}
	}
	r.state.Base.Tip = tip
}

// applyGap continues a log that has lost events. The lost events may have withdrawn an approval, so every approval
// has to be given again.
func (r reducer) applyGap(d events.Gap) {
	r.state.Log = d.Log
	for _, st := range r.state.Stories {
		if w := st.Work; w != nil && w.Candidate.Approved && !r.state.Train.isLanding(st.ID) {
			w.Candidate.Approved, w.Candidate.ApprovalRequested = false, false
			r.state.reindex(st)
		}
	}
}
