package projections

import (
	"cmp"
	"maps"
	"time"

	"landfall/events"
)

// JobWaits is the subsystem that tracks the delays which running jobs report. They end without a person.
type JobWaits struct {
	// Jobs holds the wait that each running job has reported, if any. Its code is the job's events.Awaited.
	Jobs map[events.JobID]*Wait
	// EmptyingCaches is set while the preflight fails only because the machine's caches are full. It empties them by
	// itself.
	EmptyingCaches bool
}

func (*JobWaits) neededJobs(*State, time.Time) []neededJob { return nil }
func (*JobWaits) dueEvents(*State) []events.Event          { return nil }
func (*JobWaits) attention(*State) []Attention             { return nil }

func (*JobWaits) check(_ *State, e events.Event) error {
	if _, waits := e.Data.(events.Waiting); waits && e.Job == "" {
		return refusef("only a running job can wait")
	}
	return nil
}

func (w *JobWaits) apply(s *State, e events.Event, _ *RunningJob) {
	switch d := e.Data.(type) {
	case events.Preflight:
		w.EmptyingCaches = d.Fault != nil && d.Fault.Kind == events.FaultCachesFull
	case events.Waiting:
		if w.Jobs == nil {
			w.Jobs = map[events.JobID]*Wait{}
		}
		delete(w.Jobs, e.Job)
		if d.For != "" {
			w.Jobs[e.Job] = waitf(WaitCode(d.For), e.Time, "%s", d.Message)
		}
	}
	maps.DeleteFunc(w.Jobs, func(id events.JobID, _ *Wait) bool { return s.Running[id] == nil })
	if len(w.Jobs) == 0 {
		w.Jobs = nil
	}
}

// jobWait returns the wait that the story's own job has reported or, for an accepted story, its train's job.
func (b statusBuilder) jobWait(st *Story) *Wait {
	if st.Work.Phase != PhaseAccepted {
		return b.reportedWait(b.state.JobOf(st).ID)
	}
	apply, integrate := b.reportedWait(b.state.fleetJob(events.JobApply).ID), b.reportedWait(b.state.fleetJob(events.JobIntegrate).ID)
	switch {
	case b.state.Train.contains(st.ID):
		return cmp.Or(apply, integrate)
	case b.state.Train == nil && b.state.landingWait(st) == nil:
		return integrate // The train that is being built may include this story.
	}
	return nil
}

// reportedWait returns the wait that a job has reported, unless the job has ended or its process is dead.
func (b statusBuilder) reportedWait(id events.JobID) *Wait {
	if b.state.Running[id] == nil {
		return nil
	}
	return b.state.JobWaits.Jobs[id]
}
