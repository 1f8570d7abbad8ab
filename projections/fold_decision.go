package projections

import (
	"slices"
	"time"

	"landfall/events"
)

// The stops that each decision lifts. A budget stop is in neither list.
var (
	answerable = []events.Reason{
		events.ReasonQuestion, events.ReasonClarification, events.ReasonUnverifiable, events.ReasonStuck,
		events.ReasonUnknownUsage, events.ReasonLostLanding, events.ReasonRevertFailed,
	}
	resumable = []events.Reason{
		events.ReasonBlocked, events.ReasonPaused, events.ReasonStuck,
		events.ReasonUnknownUsage, events.ReasonLostLanding, events.ReasonRevertFailed,
	}
)

// applyDecision folds what people decide, and the announcements that ask them to.
func (s *State) applyDecision(e events.Event, st *Story) {
	switch d := e.Data.(type) {
	case events.Escalate:
		if stop := s.findStop(e.Story, d); stop != nil {
			stop.Announced = true
		}
	case events.Paused:
		if d.Stage != "" {
			s.PausedStages[d.Stage] = newStop(e, events.ReasonPaused, "the "+string(d.Stage)+" stage was paused by "+string(e.Actor))
		} else if st != nil {
			st.raise(e, events.ReasonPaused, "paused by "+string(e.Actor))
		}
	case events.Resumed:
		if d.Stage != "" {
			s.resumeStage(e, d.Stage)
		} else if st != nil {
			s.resume(e, st)
		}
	default:
		if st != nil {
			s.decideStory(e, st)
		}
	}
}

func (s *State) decideStory(e events.Event, st *Story) {
	switch d := e.Data.(type) {
	case events.Answer:
		s.answer(e, st, d)
	case events.Cancelled:
		st.Work, st.Cancelled, st.Since = nil, st.Landing == nil, e.Time
		if st.Landing != nil && st.stop(events.ReasonLostLanding) == nil {
			st.oweDone(e) // It was a revert that was cancelled.
		}
		st.Stops = slices.DeleteFunc(st.Stops, func(stop *Stop) bool { return stop.Reason != events.ReasonLostLanding })
	case events.RevertRequested:
		s.requestRevert(e, st, d)
	default:
		if st.Work != nil {
			s.decideCandidate(e, st)
		}
	}
}

func (s *State) decideCandidate(e events.Event, st *Story) {
	c := &st.Work.Candidate
	switch d := e.Data.(type) {
	case events.ApprovalRequested:
		c.ApprovalRequested = true
	case events.Approval:
		st.Since = e.Time
		if d.Gate == events.GateUnverifiable {
			c.TestWaived, st.Saved.Rejected = true, false
			st.lift(events.ReasonUnverifiable)
		} else {
			c.Approved = true
		}
	case events.Rejection:
		st.lift(events.ReasonUnverifiable)
		st.Saved.Rejected = !st.Work.wasForbidden() // The remote may take the same files in other commits.
		s.charge(e, st, "rejected by "+string(e.Actor)+": "+d.Reason)
	}
}

func (s *State) answer(e events.Event, st *Story, d events.Answer) {
	stop := st.question(d.Stop)
	if stop == nil {
		if st.StandingTask != nil {
			st.StandingTask.Closed = true
		}
		return
	}
	st.lift(stop.Reason)
	st.Since, st.Saved.Rejected = e.Time, false
	switch {
	case stop.Reason == events.ReasonClarification:
		st.Clarified = events.DigestOf([]byte(stop.Message))
	case stop.Reason == events.ReasonUnverifiable && st.Work != nil:
		st.Work.enter(PhaseTurn, e)
	case stop.Reason == events.ReasonLostLanding && st.Landing != nil:
		st.Landing.LossAccepted = true
		st.oweDone(e)
	}
}

// question returns the answerable stop that the event seq raised.
func (st *Story) question(seq events.Seq) *Stop {
	for _, stop := range st.Stops {
		if stop.Seq == seq && slices.Contains(answerable, stop.Reason) {
			return stop
		}
	}
	return nil
}

func (s *State) resume(e events.Event, st *Story) {
	if st.stop(events.ReasonLostLanding) != nil {
		st.Landing, st.Work, st.PendingStatus = nil, nil, nil
		if st.closed() {
			st.PendingStatus = &PendingStatus{Status: events.StatusReady, Notice: Notice{Message: "its landing was lost", Since: e.Time}}
		}
	}
	st.lift(resumable...)
	st.Cancelled, st.Since = false, e.Time
	if w := st.Work; w != nil {
		w.AttemptsLeft, w.Retry, w.Contests = s.Policy.Fleet.Attempts, Retry{}, 0
	}
	if st.Landing == nil {
		s.reviewQuestions(e, st)
	}
}

func (s *State) resumeStage(e events.Event, stage events.Stage) {
	delete(s.PausedStages, stage)
	clear(s.UsageLimits) // The person may have raised the limit. If not, one refused turn says so.
	if stage == events.Stage(events.Turns) && s.dayIsOver(e.Time) {
		s.Daily.Stop = nil
	}
	for kind, k := range s.JobKinds {
		if stageOf(kind) == stage {
			k.Retry, k.Streak = Retry{}, FaultStreak{}
		}
	}
	for _, st := range s.live() {
		if st.Work != nil && st.Work.Phase != PhaseAccepted && s.JobOf(st).stage() == stage {
			st.Work.Retry = Retry{}
		}
	}
}

// dayIsOver reports whether the day's budget stopped the fleet on an earlier day.
func (s *State) dayIsOver(now time.Time) bool {
	return s.Daily.Stop != nil && s.Daily.StopDate < dateOf(now)
}
