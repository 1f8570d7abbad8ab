package projections

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"landfall/events"
)

// A Job is one piece of work for a lane. Its id derives from the last event
// that changed what is to be done, so once it has ended it is never wanted again.
type Job struct {
	ID    events.JobID   `json:"id"`
	Kind  events.JobKind `json:"kind"`
	Lane  events.Lane    `json:"lane"`
	Story events.StoryID `json:"story,omitempty"`
	Wave  events.WaveID  `json:"wave,omitempty"`
}

// An offer is a job that the state calls for, and why it may not start yet, if it may not.
type offer struct {
	Job
	wait *Wait
}

func LaneOf(kind events.JobKind) events.Lane {
	switch kind {
	case events.JobTurn, events.JobPlan, events.JobRetro:
		return events.Turns
	case events.JobVerify, events.JobJudge, events.JobVote:
		return events.Reviews
	case events.JobCheckBase, events.JobIntegrate:
		return events.Integrations
	default:
		return events.Applies
	}
}

// stageOf returns the stage that a kind of job's faults pause.
func stageOf(kind events.JobKind) events.Stage {
	switch kind {
	case events.JobPlan, events.JobVote, events.JobRetro:
		return events.StagePlan
	case events.JobPromote:
		return events.StageRelease
	default:
		return events.Stage(LaneOf(kind))
	}
}

func (j Job) stage() events.Stage { return stageOf(j.Kind) }

// JobOf returns the job that a live story needs next. An accepted story has none of its own.
func (s *State) JobOf(st *Story) Job {
	w := st.Work
	if w.Phase == PhaseAccepted {
		return Job{}
	}
	kind := events.JobKind(w.Phase)
	return Job{
		ID:   events.JobID(fmt.Sprintf("%s-%d-%d", kind, w.Began, w.Step)),
		Kind: kind, Lane: LaneOf(kind), Story: st.ID, Wave: s.waveID(w),
	}
}

// fleetJob returns the next job of a kind that belongs to no story.
func (s *State) fleetJob(kind events.JobKind) Job {
	return Job{ID: events.JobID(fmt.Sprintf("%s-%d", kind, s.peek(kind).Step)), Kind: kind, Lane: LaneOf(kind)}
}

func (s *State) runOf(st *Story) *RunningJob {
	for _, run := range s.Running {
		if run.Story == st.ID {
			return run
		}
	}
	return nil
}

// AgentJob returns the job in which an agent is at work on a story, if there is one.
func (s *State) AgentJob(st *Story) *Job {
	if run := s.runOf(st); run != nil && run.Kind != events.JobVerify {
		return new(run.Job)
	}
	return nil
}

// StillWanted reports whether the outcome of a run still matters. A worker stops one whose outcome does not.
func (s *State) StillWanted(id events.JobID, token events.Seq) bool {
	run := s.Running[id]
	if run == nil || run.Token != token {
		return false
	}
	if st := s.Story(run.Story); st != nil {
		return st.Work != nil && s.JobOf(st).ID == id
	}
	return run.stage() == events.Stage(run.Lane) ||
		slices.ContainsFunc(s.trackOffers(s.Time), func(o offer) bool { return o.ID == id })
}

// offers returns every job that the state calls for, in the order in which they should start.
func (s *State) offers(now time.Time) (offers []offer) {
	var working []*Story
	for _, st := range s.live() {
		if st.Work != nil && st.Work.Phase != PhaseAccepted {
			working = append(working, st)
		}
	}
	// A judge goes before a verification, so that work which is nearly done is finished first.
	late := func(st *Story) int { return slices.Index([]Phase{PhaseJudge, PhaseVerify, PhaseTurn}, st.Work.Phase) }
	slices.SortFunc(working, func(a, b *Story) int {
		return cmp.Or(cmp.Compare(late(a), late(b)), cmp.Compare(a.Work.Step, b.Work.Step))
	})
	for _, st := range working {
		offers = append(offers, offer{s.JobOf(st), s.workWait(st, now)})
	}
	return append(offers, s.fleetOffers(now)...)
}

// fleetOffers returns the jobs that belong to no story.
func (s *State) fleetOffers(now time.Time) []offer {
	return slices.Concat(s.integrationOffers(now), s.applyOffers(now), s.trackOffers(now))
}

// Startable returns the job with that id, if it may start now.
func (s *State) Startable(id events.JobID, now time.Time) (Job, bool) {
	if s.Running[id] != nil {
		return Job{}, false
	}
	for _, st := range s.live() {
		if st.Work != nil && s.JobOf(st).ID == id {
			return s.JobOf(st), s.workWait(st, now) == nil
		}
	}
	for _, o := range s.fleetOffers(now) {
		if o.ID == id {
			return o.Job, o.wait == nil
		}
	}
	return Job{}, false
}

// workWait says why a live story's turn, verification or judge may not start.
func (s *State) workWait(st *Story, now time.Time) *Wait {
	w, job := st.Work, s.JobOf(st)
	if len(st.Stops) > 0 {
		return st.stopWait(st.Stops[0])
	}
	if run := s.runOf(st); run != nil && run.ID != job.ID {
		return st.stoppingWait(run)
	}
	if wait := s.stageWait(job.stage()); wait != nil {
		return wait
	}
	if s.Base.Red != nil && !w.mendsBase() {
		return s.baseRedWait()
	}
	var wait *Wait
	switch w.Phase {
	case PhaseTurn:
		if wait = s.turnWait(w.mendsBase(), now); wait == nil && s.Train != nil && s.Train.ID == w.AfterTrain {
			wait = waitf(WaitTrain, st.Since, "goes round again once train %s has landed", w.AfterTrain)
		}
		wait = cmp.Or(wait, s.contestWait(st))
	case PhaseVerify:
		if tip := s.Tally(s.Base.Tree); !tip.Green() && !w.mendsBase() && (tip.Failed || w.Base.Tree == s.Base.Tree) {
			wait = s.baseUnknownWait()
		}
	default:
		wait = cmp.Or(s.barrierWait(st, "a handoff", PhaseTurn, PhaseVerify), s.spendWait(s.Policy.Judge.Bridge, now))
	}
	return cmp.Or(wait, w.Retry.wait(now))
}

// contestWait sends the stories that conflict in one file round one at a time, and so too those that have lost a race.
// Side by side only one of them could land, and the others' turns would be wasted.
// Only a story that is itself moving holds another, so that no two wait for each other.
func (s *State) contestWait(st *Story) *Wait {
	w := st.Work
	if !w.MoveToTip || len(w.Contested) == 0 && !w.LostRace || s.Base.Red != nil {
		return nil
	}
	for _, other := range s.live() {
		o := other.Work
		if o == nil || len(other.Stops) > 0 || o.MoveToTip && o.Step >= w.Step {
			continue
		}
		var why string
		if i := slices.IndexFunc(o.Contested, func(path string) bool { return slices.Contains(w.Contested, path) }); i >= 0 {
			why = "also conflicts in " + o.Contested[i]
		} else if o.LostRace && w.LostRace {
			why = "has also lost a race with newer work"
		}
		if why != "" && (o.Phase != PhaseAccepted || s.landingWait(other) == nil) {
			return waitf(WaitClaim, st.Since, "goes round again after %s, which %s", other.ID, why)
		}
	}
	return nil
}

func (s *State) baseUnknownWait() *Wait {
	return waitf(WaitBaseUnknown, s.Base.Since, "waits for the gate's result on %s", s.Policy.Base)
}

// barrierWait holds a story while one of its mates is in an earlier phase.
func (s *State) barrierWait(st *Story, needed string, earlier ...Phase) *Wait {
	for _, mate := range s.mates(st) {
		if slices.Contains(earlier, mate.Work.Phase) {
			return waitf(WaitBarrier, st.Since, "waits until %s, of the same wave, has %s", mate.ID, needed)
		}
	}
	return nil
}

func (r Retry) wait(now time.Time) *Wait {
	// A clock that was set back must not stretch the wait.
	if !now.Before(r.Until) || now.Before(r.Since.Add(-maxBackoff)) {
		return nil
	}
	return waitf(WaitBackoff, r.Since, "tries again after a fault (%s): %s", r.Fault.Kind, r.Fault.Message).until(r.Until)
}

// InProgress reports whether a job is running for the story, or a train holds it.
func (s *State) InProgress(st *Story) bool { return s.runOf(st) != nil || s.Train.carries(st.ID) }
