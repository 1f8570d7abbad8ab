package projections

import (
	"slices"
	"time"

	"landfall/events"
)

// The reasons of the stops that an answer and a resume remove. A budget stop is in neither list: only a higher budget
// removes it.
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

// applyPersonEvent applies the events that record a person's decision, and those that ask for one.
func (f folder) applyPersonEvent(st *Story) {
	switch d := f.event.Data.(type) {
	case events.Escalate:
		if stop := f.state.findStop(f.event.Story, d); stop != nil {
			stop.Announced = true
		}
	case events.Paused:
		if d.Stage != "" {
			f.state.PausedStages[d.Stage] = newStop(f.event, events.ReasonPaused, "the "+string(d.Stage)+" stage was paused by "+string(f.event.Actor))
		} else if st != nil {
			st.addStop(f.event, events.ReasonPaused, "paused by "+string(f.event.Actor))
		}
	case events.Resumed:
		if d.Stage != "" {
			f.resumeStage(d.Stage)
		} else if st != nil {
			f.resume(st)
		}
	default:
		if st != nil {
			f.applyPersonEventToStory(st)
		}
	}
}

func (f folder) applyPersonEventToStory(st *Story) {
	switch d := f.event.Data.(type) {
	case events.Answer:
		f.answer(st, d)
	case events.Cancelled:
		st.Work, st.Cancelled, st.Since = nil, st.Landing == nil, f.event.Time
		if st.Landing != nil && st.stopFor(events.ReasonLostLanding) == nil {
			st.requireDoneStatus(f.event) // What was cancelled is a revert, so the landing stays.
		}
		st.Stops = slices.DeleteFunc(st.Stops, func(stop *Stop) bool { return stop.Reason != events.ReasonLostLanding })
	case events.RevertRequested:
		f.requestRevert(st, d)
	default:
		if st.Work != nil {
			f.applyPersonEventToCandidate(st)
		}
	}
}

func (f folder) applyPersonEventToCandidate(st *Story) {
	c := &st.Work.Candidate
	switch d := f.event.Data.(type) {
	case events.ApprovalRequested:
		c.ApprovalRequested = true
	case events.Approval:
		st.Since = f.event.Time
		if d.Gate == events.GateUnverifiable {
			c.TestWaived, st.Saved.Rejected = true, false
			st.removeStops(events.ReasonUnverifiable)
		} else {
			c.Approved = true
		}
	case events.Rejection:
		st.removeStops(events.ReasonUnverifiable)
		// After a refused push the same files may be submitted again, because the remote may accept them in other
		// commits.
		st.Saved.Rejected = !st.Work.pushWasRefused()
		f.useAttempt(st, "rejected by "+string(f.event.Actor)+": "+d.Reason)
	}
}

func (f folder) answer(st *Story, d events.Answer) {
	stop := st.answerableStop(d.Stop)
	if stop == nil {
		if st.StandingTask != nil {
			st.StandingTask.Closed = true
		}
		return
	}
	st.removeStops(stop.Reason)
	st.Since, st.Saved.Rejected = f.event.Time, false
	switch {
	case stop.Reason == events.ReasonClarification:
		st.Clarified = events.DigestOf([]byte(stop.Message))
	case stop.Reason == events.ReasonUnverifiable && st.Work != nil:
		st.Work.enter(PhaseTurn, f.event)
	case stop.Reason == events.ReasonLostLanding && st.Landing != nil:
		st.Landing.LossAccepted = true
		st.requireDoneStatus(f.event)
	}
}

// answerableStop returns the stop that the event seq raised, if an answer can remove it. Otherwise it returns nil.
func (st *Story) answerableStop(seq events.Seq) *Stop {
	for _, stop := range st.Stops {
		if stop.Seq == seq && slices.Contains(answerable, stop.Reason) {
			return stop
		}
	}
	return nil
}

func (f folder) resume(st *Story) {
	if st.stopFor(events.ReasonLostLanding) != nil {
		st.Landing, st.Work, st.PendingStatus = nil, nil, nil
		if st.closedOnBoard() {
			st.PendingStatus = &PendingStatus{Status: events.StatusReady, Notice: Notice{Message: "its landing was lost", Since: f.event.Time}}
		}
	}
	st.removeStops(resumable...)
	st.Cancelled, st.Since = false, f.event.Time
	if w := st.Work; w != nil {
		w.AttemptsLeft, w.Retry, w.Contests = f.state.Policy.Fleet.Attempts, Retry{}, 0
	}
	if st.Landing == nil {
		f.updateClarificationStop(st)
	}
}

func (f folder) resumeStage(stage events.Stage) {
	delete(f.state.PausedStages, stage)
	// The person may have raised the usage limit. If not, the next turn fails and records it again.
	clear(f.state.UsageLimits)
	if stage == events.Stage(events.Turns) && f.state.dailyStopExpired(f.event.Time) {
		f.state.Daily.Stop = nil
	}
	for kind, k := range f.state.JobKinds {
		if stageOf(kind) == stage {
			k.Retry, k.Streak = Retry{}, FaultStreak{}
		}
	}
	for _, st := range f.state.liveStories() {
		if st.Work != nil && st.Work.Phase != PhaseAccepted && f.state.JobOf(st).stage() == stage {
			st.Work.Retry = Retry{}
		}
	}
}

// dailyStopExpired reports whether the daily budget's stop was raised on an earlier day, so that a person may resume.
func (s *State) dailyStopExpired(now time.Time) bool {
	return s.Daily.Stop != nil && s.Daily.StopDate < dateOf(now)
}
