package projections

import (
	"slices"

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
func (r reducer) applyPersonEvent(st *Story) {
	switch d := r.event.Data.(type) {
	case events.Escalate:
		if stop := r.state.findStop(r.event.Story, d); stop != nil {
			stop.Announced = true
		}
	case events.Paused:
		if d.Stage != "" {
			r.state.PausedStages[d.Stage] = newStop(r.event, events.ReasonPaused, "the "+string(d.Stage)+" stage was paused by "+string(r.event.Actor))
		} else if st != nil {
			st.addStop(r.event, events.ReasonPaused, "paused by "+string(r.event.Actor))
		}
	case events.Resumed:
		if d.Stage != "" {
			r.resumeStage(d.Stage)
		} else if st != nil {
			r.resume(st)
		}
	default:
		if st != nil {
			r.applyPersonEventToStory(st)
		}
	}
}

func (r reducer) applyPersonEventToStory(st *Story) {
	switch d := r.event.Data.(type) {
	case events.Answer:
		r.answer(st, d)
	case events.Cancelled:
		st.Work, st.Cancelled, st.Since = nil, st.Landing == nil, r.event.Time
		if st.Landing != nil && st.stopFor(events.ReasonLostLanding) == nil {
			st.requireDoneStatus(r.event) // What was cancelled is a revert, so the landing stays.
		}
		st.Stops = slices.DeleteFunc(st.Stops, func(stop *Stop) bool { return stop.Reason != events.ReasonLostLanding })
	case events.RevertRequested:
		r.requestRevert(st, d)
	default:
		if st.Work != nil {
			r.applyPersonEventToCandidate(st)
		}
	}
}

func (r reducer) applyPersonEventToCandidate(st *Story) {
	c := &st.Work.Candidate
	switch d := r.event.Data.(type) {
	case events.ApprovalRequested:
		c.ApprovalRequested = true
	case events.Approval:
		st.Since = r.event.Time
		if d.Gate == events.UnverifiableApproval {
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
		r.useAttempt(st, "rejected by "+string(r.event.Actor)+": "+d.Reason)
	}
}

func (r reducer) answer(st *Story, d events.Answer) {
	stop := st.answerableStop(d.Stop)
	if stop == nil {
		if st.StandingTask != nil {
			st.StandingTask.Closed = true
		}
		return
	}
	st.removeStops(stop.Reason)
	st.Since, st.Saved.Rejected = r.event.Time, false
	switch {
	case stop.Reason == events.ReasonClarification:
		st.Clarified = events.DigestOf([]byte(stop.Message))
	case stop.Reason == events.ReasonUnverifiable && st.Work != nil:
		st.Work.enter(PhaseTurn, r.event)
	case stop.Reason == events.ReasonLostLanding && st.Landing != nil:
		st.Landing.LossAccepted = true
		st.requireDoneStatus(r.event)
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

func (r reducer) resume(st *Story) {
	if st.stopFor(events.ReasonLostLanding) != nil {
		st.Landing, st.Work, st.PendingStatus = nil, nil, nil
		if st.closedOnBoard() {
			st.PendingStatus = &PendingStatus{Status: events.StatusReady, Notice: Notice{Message: "its landing was lost", Since: r.event.Time}}
		}
	}
	st.removeStops(resumable...)
	st.Cancelled, st.Since = false, r.event.Time
	if w := st.Work; w != nil {
		w.AttemptsLeft, w.Retry, w.Contests = r.state.Policy.Fleet.Attempts, Retry{}, 0
	}
	if st.Landing == nil {
		r.updateClarificationStop(st)
	}
}

func (r reducer) resumeStage(stage events.Stage) {
	delete(r.state.PausedStages, stage)
	// The person may have raised the usage limit. If not, the next turn fails and records it again.
	clear(r.state.UsageLimits)
	if stage == events.Stage(events.Turns) && r.state.dailyStopExpired(r.event.Time) {
		r.state.Daily.Stop = nil
	}
	for kind, k := range r.state.JobKinds {
		if stageOf(kind) == stage {
			k.Retry, k.Streak = Retry{}, FaultStreak{}
		}
	}
	for _, st := range r.state.liveStories() {
		if st.Work != nil && st.Work.Phase != PhaseAccepted && r.state.JobOf(st).stage() == stage {
			st.Work.Retry = Retry{}
		}
	}
}
