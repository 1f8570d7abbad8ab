package projections

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"landfall/events"
)

// A Job is one piece of work for a lane. Its id is derived from the last event that changed what is to be done, so an
// id is never needed again once its job has ended.
type Job struct {
	ID    events.JobID   `json:"id"`
	Kind  events.JobKind `json:"kind"`
	Lane  events.Lane    `json:"lane"`
	Story events.StoryID `json:"story,omitempty"`
	Wave  events.WaveID  `json:"wave,omitempty"`
}

// A neededJob is a job that the state calls for. If it may not start yet, wait says why.
type neededJob struct {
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
	return Job{ID: events.JobID(fmt.Sprintf("%s-%d", kind, s.jobKind(kind).Step)), Kind: kind, Lane: LaneOf(kind)}
}

func (s *State) runningJobOf(st *Story) *RunningJob {
	for _, run := range s.Running {
		if run.Story == st.ID {
			return run
		}
	}
	return nil
}

// AgentJob returns the job in which an agent is at work on a story, if there is one.
func (s *State) AgentJob(st *Story) *Job {
	if run := s.runningJobOf(st); run != nil && run.Kind != events.JobVerify {
		return new(run.Job)
	}
	return nil
}

// StillWanted reports whether the outcome of a running job still matters. If not, the process that runs it stops it.
func (s *State) StillWanted(id events.JobID, token events.Seq) bool {
	run := s.Running[id]
	if run == nil || run.Token != token {
		return false
	}
	if st := s.Story(run.Story); st != nil {
		return st.Work != nil && s.JobOf(st).ID == id
	}
	return run.stage() == events.Stage(run.Lane) ||
		slices.ContainsFunc(s.scheduler(s.Time).subsystemJobs(), func(o neededJob) bool { return o.ID == id })
}

// A scheduler works out, for one instant, which jobs the state needs and why
// any of them may not start. It changes nothing. Decide, Check and Status all
// ask it, so the reason that a user sees is the one that holds the job.
type scheduler struct {
	state *State
	now   time.Time
}

func (s *State) scheduler(now time.Time) scheduler { return scheduler{state: s, now: now} }

// neededJobs returns every job that the state calls for, in the order in which they should start.
func (sc scheduler) neededJobs() (jobs []neededJob) {
	var working []*Story
	for _, st := range sc.state.liveStories() {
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
		jobs = append(jobs, neededJob{sc.state.JobOf(st), sc.workWait(st)})
	}
	return append(jobs, sc.fleetJobs()...)
}

// fleetJobs returns the jobs that belong to no story.
func (sc scheduler) fleetJobs() []neededJob {
	return slices.Concat(sc.integrationJobs(), sc.applyJobs(), sc.subsystemJobs())
}

// Startable returns the job with that id, if it may start now.
func (s *State) Startable(id events.JobID, now time.Time) (Job, bool) {
	if s.Running[id] != nil {
		return Job{}, false
	}
	for _, st := range s.liveStories() {
		if st.Work != nil && s.JobOf(st).ID == id {
			return s.JobOf(st), s.scheduler(now).workWait(st) == nil
		}
	}
	for _, o := range s.scheduler(now).fleetJobs() {
		if o.ID == id {
			return o.Job, o.wait == nil
		}
	}
	return Job{}, false
}

// workWait says why a live story's turn, verification or judge may not start.
func (sc scheduler) workWait(st *Story) *Wait {
	w, job := st.Work, sc.state.JobOf(st)
	if len(st.Stops) > 0 {
		return st.stopWait(st.Stops[0])
	}
	if run := sc.state.runningJobOf(st); run != nil && run.ID != job.ID {
		return st.stoppingWait(run)
	}
	if wait := sc.state.stageWait(job.stage()); wait != nil {
		return wait
	}
	if sc.state.Base.Red != nil && !w.fixesBase() {
		return sc.state.baseRedWait()
	}
	var wait *Wait
	switch w.Phase {
	case PhaseTurn:
		wait = sc.turnWait(w.fixesBase())
		if wait == nil && sc.state.Train != nil && sc.state.Train.ID == w.AfterTrain {
			wait = waitf(WaitTrain, st.Since, "goes round again once train %s has landed", w.AfterTrain)
		}
		wait = cmp.Or(wait, sc.contestWait(st))
	case PhaseVerify:
		if tip := sc.state.Tally(sc.state.Base.Tree); !tip.Green() && !w.fixesBase() && (tip.Failed || w.Base.Tree == sc.state.Base.Tree) {
			wait = sc.state.baseUnknownWait()
		}
	default:
		wait = cmp.Or(sc.state.barrierWait(st, "a handoff", PhaseTurn, PhaseVerify), sc.spendWait(sc.state.Policy.Judge.Bridge))
	}
	return cmp.Or(wait, w.Retry.wait(sc.now))
}

// contestWait makes stories that conflict in the same file redo their work one at a time, and likewise stories that
// have lost a race. If they ran concurrently, only one could land, and the others' turns would be wasted. A story
// waits only for one that is making progress, so that two cannot deadlock.
func (sc scheduler) contestWait(st *Story) *Wait {
	w := st.Work
	if !w.MoveToTip || len(w.Contested) == 0 && !w.LostRace || sc.state.Base.Red != nil {
		return nil
	}
	for _, other := range sc.state.liveStories() {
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
		if why != "" && (o.Phase != PhaseAccepted || sc.state.landingWait(other) == nil) {
			return waitf(WaitClaim, st.Since, "goes round again after %s, which %s", other.ID, why)
		}
	}
	return nil
}

func (s *State) baseUnknownWait() *Wait {
	return waitf(WaitBaseUnknown, s.Base.Since, "waits for the gate's result on %s", s.Policy.Base)
}

// barrierWait holds a story while another story of its wave is in one of the earlier phases.
func (s *State) barrierWait(st *Story, needed string, earlier ...Phase) *Wait {
	for _, mate := range s.waveMates(st) {
		if slices.Contains(earlier, mate.Work.Phase) {
			return waitf(WaitBarrier, st.Since, "waits until %s, of the same wave, has %s", mate.ID, needed)
		}
	}
	return nil
}

func (r Retry) wait(now time.Time) *Wait {
	// If the clock was set back, do not let that lengthen the wait.
	if !now.Before(r.Until) || now.Before(r.Since.Add(-maxBackoff)) {
		return nil
	}
	return waitf(WaitBackoff, r.Since, "tries again after a fault (%s): %s", r.Fault.Kind, r.Fault.Message).withUntil(r.Until)
}

// InProgress reports whether a job is running for the story, or a train holds it.
func (s *State) InProgress(st *Story) bool {
	return s.runningJobOf(st) != nil || s.Train.contains(st.ID)
}
