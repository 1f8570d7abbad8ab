package projections

import (
	"fmt"
	"time"

	"landfall/events"
)

// Actions is the result of Decide: what should happen next.
type Actions struct {
	// Events are to be appended, in order.
	Events []events.Event
	// Jobs should be on their queues. Jobs that are already running are not listed.
	Jobs []Job
	// WakeAt is when Decide would give another result even if no event is appended. It is zero if there is no such
	// time.
	WakeAt time.Time
	// Idle is set if nothing runs and nothing could start.
	Idle bool
}

// Decide returns what should happen next. It is pure: the same state and time give the same actions.
func Decide(s *State, now time.Time) Actions {
	actions := Actions{Events: s.dueEvents()}
	sc := s.scheduler(now)
	jobs := sc.neededJobs()
	reviews := s.runningIn(events.Reviews)
	for _, needed := range jobs {
		if needed.wait == nil && needed.Kind == events.JobIntegrate {
			needed.wait = sc.batchingWait()
		}
		switch {
		case s.Running[needed.ID] != nil:
		case needed.wait != nil:
			actions.wakeFor(needed.wait)
		case needed.Kind == events.JobVerify && reviews >= s.Policy.Fleet.Reviews:
			// A queue is first in, first out. Verifications stay off it until a slot is
			// free, so that a judge never waits behind a backlog of them.
		default:
			actions.Jobs = append(actions.Jobs, needed.Job)
			if needed.Lane == events.Reviews {
				reviews++
			}
		}
	}
	// Record a swapped train's landings before dispatching: they may unblock stories that are more urgent than any
	// that is ready now.
	if s.Train == nil || !s.Train.Swapped {
		sc.addDispatches(&actions, jobs)
	}
	actions.Idle = len(actions.Events) == 0 && len(actions.Jobs) == 0 && len(s.Running) == 0
	return actions
}

func (a *Actions) wakeFor(wait *Wait) {
	if !wait.Until.IsZero() && (a.WakeAt.IsZero() || wait.Until.Before(a.WakeAt)) {
		a.WakeAt = wait.Until
	}
}

// dueEvents returns the events that need no job, because they only record or announce something that is already true.
func (s *State) dueEvents() (due []events.Event) {
	if t := s.Train; t != nil && t.Swapped {
		for _, car := range t.Cars {
			if car.Revert {
				due = append(due, events.About(car.Story, events.Reverted{Commit: car.Commit, Landing: car.Candidate, Train: t.ID}))
			} else {
				due = append(due, events.About(car.Story, events.Applied{Commit: car.Commit, Candidate: car.Candidate, Train: t.ID}))
			}
		}
	}
	for _, a := range s.stops() {
		if !a.stop.Announced {
			due = append(due, events.About(a.Story, events.Escalate{
				Reason: a.stop.Reason, Message: a.Message, Command: a.Command, Stop: a.stop.Seq, Stage: a.Stage, Subject: a.Subject,
			}))
		}
	}
	for _, st := range s.liveStories() {
		if st.hasOpenTask() && !st.StandingTask.Announced {
			due = append(due, events.About(st.ID, events.StandingTask{Commit: st.StandingTask.Commit}))
		}
		if w := st.Work; s.pendingApproval(st) == events.MergeApproval && !w.Candidate.ApprovalRequested {
			due = append(due, events.About(st.ID, events.ApprovalRequested{
				Gate: events.MergeApproval, Target: events.Target(w.Candidate.Commit),
				Message: s.approvalCause(w), Command: st.approveCommand(),
			}))
		}
	}
	for _, t := range s.subsystems() {
		due = append(due, t.dueEvents(s)...)
	}
	return due
}

// addDispatches starts waves while turn slots are free. A wave is filled even
// if only some of its turns can start at once.
func (sc scheduler) addDispatches(actions *Actions, jobs []neededJob) {
	room, _ := sc.freeSlots(jobs)
	if room == 0 || len(sc.state.graph().queue) == 0 {
		return
	}
	if wait := sc.turnWait(true); wait != nil {
		actions.wakeFor(wait)
		return
	}
	claimants := sc.state.claimants()
	waves, space := len(sc.state.Waves), 0
	for _, st := range sc.state.graph().queue {
		card := st.Card()
		// A fixes-base story gets a wave of its own. Otherwise it would wait at the wave's barrier for stories that
		// the red base holds back.
		alone := card.HasLabel(LabelFixesBase)
		if room <= 0 && (space == 0 || alone) {
			return
		}
		if sc.dispatchWait(st, claimants) != nil {
			continue
		}
		if space == 0 || alone {
			waves, space = waves+1, sc.state.Policy.Fleet.MaxWaveSize
		}
		room, space = room-1, space-1
		if alone {
			space = 0
		}
		if len(card.Areas) > 0 {
			claimants = append(claimants, st)
		}
		actions.Events = append(actions.Events, events.Event{Story: st.ID, Wave: sc.state.newWaveID(waves), Data: events.Dispatch{
			Base: sc.state.Base.Commit, Tree: sc.state.Base.Tree, Contract: card.Contract, Attempts: sc.state.Policy.Fleet.Attempts,
		}})
	}
}

// newWaveID names the nth wave. The name includes the start of the log's id, so that its branches cannot collide with
// those of another log in the same repository.
func (s *State) newWaveID(n int) events.WaveID {
	return events.WaveID(fmt.Sprintf("w%d-%s", n, s.logPrefix()))
}

func (s *State) logPrefix() string { return s.Log[:min(len(s.Log), 4)] }
