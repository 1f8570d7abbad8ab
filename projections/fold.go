package projections

import (
	"cmp"
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

// Apply folds the next event of the log into the state. It trusts that the
// event passed Check when it was appended, but never panics on one that did
// not: what does not fit is recorded in the head and otherwise ignored.
func (s *State) Apply(e events.Event) {
	s.Head, s.Time = e.Head(), e.Time
	st := s.Story(e.Story)
	if st != nil {
		st.Events, st.FirstOwnEvent = append(st.Events, e.Seq), cmp.Or(st.FirstOwnEvent, e.Seq)
		defer s.touch(st)
	}
	var ended *RunningJob
	if run := s.Running[e.Job]; run != nil && endsRun(e.Data) {
		ended = run
		s.endRun(e, run, st)
	}
	s.applyToFleet(e)
	s.applyToTrain(e)
	s.applyDecision(e, st)
	if st != nil {
		s.applyToStory(e, st)
	}
	for _, t := range s.tracks() {
		t.apply(s, e, ended)
	}
}

func (s *State) applyToFleet(e events.Event) {
	switch d := e.Data.(type) {
	case events.Opened:
		s.Log = d.Log
	case events.Gap:
		s.bridgeGap(d)
	case events.Configured:
		s.configure(e, d.Policy)
	case events.Observed:
		s.observe(e, d)
	case events.Preflight:
		s.PreflightFailure = nil
		if d.Fault != nil {
			s.PreflightFailure = &Notice{Message: d.Fault.Message, Since: e.Time}
		}
	case events.Started:
		s.startRun(e, d)
	case events.GateResult:
		if !d.Reused {
			s.GateCache.record(e.Seq, d.CommandRun)
		}
		if d.Purpose == events.ForBase {
			s.Base.LastGateRun = e.Seq
		}
	case events.Handoff:
		s.GateCache.record(e.Seq, d.Runs...)
	case events.Refusal:
		s.GateCache.record(e.Seq, d.Runs...)
	case events.Flake:
		s.GateCache.LastFlake = e.Time
	case events.BaseChecked:
		s.baseChecked(e, d)
	case events.Recheck:
		s.Base.Recheck, s.kind(events.JobSettle).Retry = Retry{}, Retry{}
	}
}

func (s *State) configure(e events.Event, p events.Policy) {
	old := s.Policy
	s.Policy = p
	if p.Base != old.Base || p.Remote != old.Remote || p.Board != old.Board {
		s.Base.NeedsRescan, s.Base.Seen = true, e.Seq
	}
	s.Base.Recheck = Retry{}
	s.reviewDayBudget(e)
	otherRules := !sameHandoffRules(old, p)
	for _, st := range s.Stories {
		s.reviewBudget(e, st)
		if w := st.Work; otherRules && w != nil && w.Candidate.Handoff != 0 && !s.Train.landing(st.ID) {
			if w.Candidate.HandoffStale = true; w.Phase == PhaseAccepted {
				s.accept(e, w)
			}
		}
		if st.Work != nil && s.needsApproval(st.Work) {
			st.Work.Independent = true
		}
		s.touch(st)
	}
}

// sameHandoffRules compares what only a handoff checks. Any command is among it, since its scripts are protected.
func sameHandoffRules(a, b events.Policy) bool {
	globs := func(g events.TestGate) [][]string { return [][]string{g.Protected, g.Tests, g.Untested, g.OnlyLabels} }
	return slices.Equal(a.Done, b.Done) && slices.Equal(a.Commands(), b.Commands()) &&
		slices.EqualFunc(globs(a.Gate), globs(b.Gate), slices.Equal)
}

func (s *State) baseChecked(e events.Event, d events.BaseChecked) {
	s.Base.GateHasPassed = s.Base.GateHasPassed || d.Green
	if d.Base.Tree != s.Base.Tree {
		return
	}
	if d.Green {
		s.Base.Red, s.Base.Recheck = nil, Retry{}
		return
	}
	reason := events.ReasonBaseRed
	if d.Cause == events.CauseSetup {
		reason = events.ReasonSetupFailed
	}
	if s.Base.Red == nil || s.Base.Red.Reason != reason {
		s.Base.Red = newStop(e, reason, "")
		s.Base.Red.Message = wording.WithExcerpt(s.baseTrouble()+" at "+d.Base.Commit.Short()+
			"; work goes on once it is green, and a story labelled "+LabelFixesBase+" may mend it", d.Excerpt)
	}
	s.Base.Recheck.fail(e.Time, events.Fault{Kind: events.FaultGate})
}

// moveBase records a new tip. A change to the code is worth a new check at once.
func (s *State) moveBase(e events.Event, tip events.Tip) {
	s.Base.Seen = e.Seq
	if tip.Tree != s.Base.Tree {
		s.Base.Since, s.Base.Recheck = e.Time, Retry{}
	}
	s.Base.Tip = tip
}
