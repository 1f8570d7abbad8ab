package projections

import (
	"cmp"
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

// A folder applies one event to the state. Its methods are the transitions of
// the stories' state machine; the files fold_*.go group them by subject.
type folder struct {
	state *State
	event events.Event
}

// Apply folds the next event of the log into the state. It assumes that the event passed Check when it was appended,
// but never panics on one that did not: such an event advances the head and is otherwise ignored.
func (s *State) Apply(e events.Event) {
	s.Head, s.Time = e.Head(), e.Time
	f, st := folder{state: s, event: e}, s.Story(e.Story)
	if st != nil {
		st.Events, st.FirstOwnEvent = append(st.Events, e.Seq), cmp.Or(st.FirstOwnEvent, e.Seq)
		defer s.reindex(st)
	}
	var ended *RunningJob
	if run := s.Running[e.Job]; run != nil && endsJob(e.Data) {
		ended = run
		f.endJob(run, st)
	}
	f.applyToFleet()
	f.applyToTrain()
	f.applyPersonEvent(st)
	if st != nil {
		f.applyToStory(st)
	}
	for _, t := range s.subsystems() {
		t.apply(s, e, ended)
	}
}

func (f folder) applyToFleet() {
	switch d := f.event.Data.(type) {
	case events.Opened:
		f.state.Log = d.Log
	case events.Gap:
		f.applyGap(d)
	case events.Configured:
		f.configure(d.Policy)
	case events.Observed:
		f.observe(d)
	case events.Preflight:
		f.state.PreflightFailure = nil
		if d.Fault != nil {
			f.state.PreflightFailure = &Notice{Message: d.Fault.Message, Since: f.event.Time}
		}
	case events.Started:
		f.startJob(d)
	case events.GateResult:
		if !d.Reused {
			f.state.GateCache.record(f.event.Seq, d.CommandRun)
		}
		if d.Purpose == events.ForBase {
			f.state.Base.LastGateRun = f.event.Seq
		}
	case events.Handoff:
		f.state.GateCache.record(f.event.Seq, d.Runs...)
	case events.Refusal:
		f.state.GateCache.record(f.event.Seq, d.Runs...)
	case events.Flake:
		f.state.GateCache.LastFlake = f.event.Time
	case events.BaseChecked:
		f.baseChecked(d)
	case events.Recheck:
		f.state.Base.Recheck, f.ensureJobKind(events.JobSettle).Retry = Retry{}, Retry{}
	}
}

func (f folder) configure(p events.Policy) {
	old := f.state.Policy
	f.state.Policy = p
	if p.Base != old.Base || p.Remote != old.Remote || p.Board != old.Board {
		f.state.Base.NeedsRescan, f.state.Base.Seen = true, f.event.Seq
	}
	f.state.Base.Recheck = Retry{}
	f.updateDailyStop()
	otherRules := !sameHandoffRules(old, p)
	for _, st := range f.state.Stories {
		f.updateBudgetStop(st)
		if w := st.Work; otherRules && w != nil && w.Candidate.Handoff != 0 && !f.state.Train.isLanding(st.ID) {
			w.Candidate.HandoffStale = true
			if w.Phase == PhaseAccepted {
				f.accept(w)
			}
		}
		if st.Work != nil && f.state.needsApproval(st.Work) {
			st.Work.Independent = true
		}
		f.state.reindex(st)
	}
}

// sameHandoffRules reports whether two policies agree on the settings that only a handoff checks. These include every
// command, because the scripts that a command names are protected paths.
func sameHandoffRules(a, b events.Policy) bool {
	globs := func(g events.TestGate) [][]string { return [][]string{g.Protected, g.Tests, g.Untested, g.OnlyLabels} }
	return slices.Equal(a.Done, b.Done) && slices.Equal(a.Commands(), b.Commands()) &&
		slices.EqualFunc(globs(a.Gate), globs(b.Gate), slices.Equal)
}

func (f folder) baseChecked(d events.BaseChecked) {
	f.state.Base.GateHasPassed = f.state.Base.GateHasPassed || d.Green
	if d.Base.Tree != f.state.Base.Tree {
		return
	}
	if d.Green {
		f.state.Base.Red, f.state.Base.Recheck = nil, Retry{}
		return
	}
	reason := events.ReasonBaseRed
	if d.Cause == events.CauseSetup {
		reason = events.ReasonSetupFailed
	}
	if f.state.Base.Red == nil || f.state.Base.Red.Reason != reason {
		f.state.Base.Red = newStop(f.event, reason, "")
		f.state.Base.Red.Message = wording.WithExcerpt(f.state.baseRedReason()+" at "+d.Base.Commit.Short()+
			"; work goes on once it is green, and a story labelled "+LabelFixesBase+" may mend it", d.Excerpt)
	}
	f.state.Base.Recheck.fail(f.event.Time, events.Fault{Kind: events.FaultGate})
}

// moveBase records a new tip. If the tree changed, a red base is checked again at once, without its back-off.
func (f folder) moveBase(tip events.Tip) {
	f.state.Base.Seen = f.event.Seq
	if tip.Tree != f.state.Base.Tree {
		f.state.Base.Since, f.state.Base.Recheck = f.event.Time, Retry{}
	}
	f.state.Base.Tip = tip
}
