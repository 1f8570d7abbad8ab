package projections

import (
	"fmt"
	"time"

	"landfall/events"
)

// A Actions is what should happen next.
type Actions struct {
	// Events are to be appended, in order.
	Events []events.Event
	// Jobs are to be on their queues. Those that are running are not among them.
	Jobs []Job
	// WakeAt is when the plan changes if no event comes first. It is zero if it never does.
	WakeAt time.Time
	// Idle is set if nothing runs and nothing could start.
	Idle bool
}

// Decide returns what should happen next. It is pure: the same state and time give the same plan.
func Decide(s *State, now time.Time) Actions {
	plan := Actions{Events: s.records()}
	offers := s.offers(now)
	reviews := s.running(events.Reviews)
	for _, o := range offers {
		if o.wait == nil && o.Kind == events.JobIntegrate {
			o.wait = s.lingerWait(now)
		}
		switch {
		case s.Running[o.ID] != nil:
		case o.wait != nil:
			plan.wakeFor(o.wait)
		case o.Kind == events.JobVerify && reviews >= s.Policy.Fleet.Reviews:
			// A queue is first in, first out. Verifications stay off it until a slot is
			// free, so that a judge never waits behind a backlog of them.
		default:
			plan.Jobs = append(plan.Jobs, o.Job)
			if o.Lane == events.Reviews {
				reviews++
			}
		}
	}
	// A train's deliveries come first: they may free stories that are more urgent than any in the queue.
	if s.Train == nil || !s.Train.Swapped {
		s.planDispatches(&plan, offers, now)
	}
	plan.Idle = len(plan.Events) == 0 && len(plan.Jobs) == 0 && len(s.Running) == 0
	return plan
}

func (p *Actions) wakeFor(wait *Wait) {
	if !wait.Until.IsZero() && (p.WakeAt.IsZero() || wait.Until.Before(p.WakeAt)) {
		p.WakeAt = wait.Until
	}
}

// records returns the events that only write down, or announce, what is already so.
func (s *State) records() (due []events.Event) {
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
	for _, st := range s.live() {
		if st.openTask() && !st.StandingTask.Announced {
			due = append(due, events.About(st.ID, events.StandingTask{Commit: st.StandingTask.Commit}))
		}
		if w := st.Work; s.gateOf(st) == events.GateMerge && !w.Candidate.ApprovalRequested {
			due = append(due, events.About(st.ID, events.ApprovalRequested{
				Gate: events.GateMerge, Target: events.Target(w.Candidate.Commit),
				Message: s.approvalCause(w), Command: st.approveCommand(),
			}))
		}
	}
	for _, t := range s.tracks() {
		due = append(due, t.records(s)...)
	}
	return due
}

// planDispatches starts waves while turn slots are free. A wave is filled even
// if only some of its turns can start at once.
func (s *State) planDispatches(plan *Actions, offers []offer, now time.Time) {
	room, _ := s.room(offers)
	if room == 0 || len(s.graph().queue) == 0 {
		return
	}
	if wait := s.turnWait(true, now); wait != nil {
		plan.wakeFor(wait)
		return
	}
	claimants := s.claimants()
	waves, space := len(s.Waves), 0
	for _, st := range s.graph().queue {
		card := st.Card()
		// A story that mends the base cannot share a barrier with stories that a red base holds.
		alone := card.HasLabel(LabelFixesBase)
		if room <= 0 && (space == 0 || alone) {
			return
		}
		if s.dispatchWait(st, claimants, now) != nil {
			continue
		}
		if space == 0 || alone {
			waves, space = waves+1, s.Policy.Fleet.MaxWaveSize
		}
		room, space = room-1, space-1
		if alone {
			space = 0
		}
		if len(card.Areas) > 0 {
			claimants = append(claimants, st)
		}
		plan.Events = append(plan.Events, events.Event{Story: st.ID, Wave: s.newWaveID(waves), Data: events.Dispatch{
			Base: s.Base.Commit, Tree: s.Base.Tree, Contract: card.Contract, Attempts: s.Policy.Fleet.Attempts,
		}})
	}
}

// newWaveID names the nth wave. It carries a little of the log's id, so that
// its branches are never those of another log in the same repository.
func (s *State) newWaveID(n int) events.WaveID {
	return events.WaveID(fmt.Sprintf("w%d-%s", n, s.logMark()))
}

func (s *State) logMark() string { return s.Log[:min(len(s.Log), 4)] }
