package projections

import (
	"fmt"
	"strings"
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

// LaneOf returns the lane that runs a kind of job.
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
	case events.JobPromote, events.JobTag:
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
	for _, job := range s.Running {
		if job.Story == st.ID {
			return job
		}
	}
	return nil
}

// AgentJob returns the job in which an agent is at work on a story, if there is one.
func (s *State) AgentJob(st *Story) *Job {
	if job := s.runningJobOf(st); job != nil && job.Kind != events.JobVerify {
		return new(job.Job)
	}
	return nil
}

// InProgress reports whether a job is running for the story, or a train holds it.
func (s *State) InProgress(st *Story) bool {
	return s.runningJobOf(st) != nil || s.Train.contains(st.ID)
}

// A RunningJob is a job that has started and not ended.
type RunningJob struct {
	Job
	// Token is the fencing token: the sequence number of the started event. Check accepts this job's events only if
	// they carry it.
	Token   events.Seq
	Since   time.Time
	Machine string
	// Branch is the branch that will hold the commits, if the job is a worker's turn.
	Branch string
}

// JobKindState is what is tracked for one kind of job.
type JobKindState struct {
	// Step and Retry mean the same as in Work. They are for the kinds of job that belong to no story.
	Step  events.Seq
	Retry Retry
	// Streak counts the faults since a job of this kind last succeeded.
	Streak FaultStreak
	// LastDuration is how long the last successful job of this kind ran.
	LastDuration time.Duration
}

// jobKind returns a copy of the state of a kind of job. Unlike ensureJobKind, it does not change the state.
func (s *State) jobKind(kind events.JobKind) JobKindState {
	if k := s.JobKinds[kind]; k != nil {
		return *k
	}
	return JobKindState{}
}

// runningIn counts the running jobs of a lane.
func (s *State) runningIn(lane events.Lane) (n int) {
	for _, job := range s.Running {
		if job.Lane == lane {
			n++
		}
	}
	return n
}

// endsJob reports whether an event is the outcome of its job.
func endsJob(data events.Data) bool {
	_, ends := data.(events.Outcome)
	return ends
}

// StoryWorkingOn returns the live story whose running turn will write that branch, or whose last turn ended at that
// commit.
func (s *State) StoryWorkingOn(branch string, commit events.SHA) events.StoryID {
	for _, st := range s.liveStories() {
		if job := s.runningJobOf(st); st.Work != nil && st.Saved.Head == commit || job != nil && job.Branch == branch {
			return st.ID
		}
	}
	return ""
}

// IsPlanning reports whether a job belongs to a plan or a retro, and so to no story.
func (j Job) IsPlanning() bool { return j.stage() == events.StagePlan }

// branchName names a branch of a wave. If the wave is from before a gap, the name also gets the start of the log's
// new id, because the lost events may have used the wave's next branch numbers.
func (s *State) branchName(wave events.WaveID, kind string, n int) string {
	name := fmt.Sprintf("impl/%s-%s-%d", wave, kind, n)
	if mark := "-" + s.logPrefix(); !strings.HasSuffix(string(wave), mark) {
		name += mark
	}
	return name
}
