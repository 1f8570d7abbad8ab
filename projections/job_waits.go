package projections

import (
	"cmp"
	"maps"
	"time"

	"landfall/events"
)

// JobWaits is the track of the delays that end without a person.
type JobWaits struct {
	// Jobs holds what each running job waits for, if it has said so. Each events.Awaited is a WaitCode too.
	Jobs map[events.JobID]*Wait
	// EmptyingCaches is set while the machine is unfit only until it has emptied its caches.
	EmptyingCaches bool
}

func (*JobWaits) offers(*State, time.Time) []offer { return nil }
func (*JobWaits) records(*State) []events.Event    { return nil }
func (*JobWaits) attention(*State) []Attention     { return nil }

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
		if delete(w.Jobs, e.Job); d.For != "" {
			w.Jobs[e.Job] = waitf(WaitCode(d.For), e.Time, "%s", d.Message)
		}
	}
	maps.DeleteFunc(w.Jobs, func(id events.JobID, _ *Wait) bool { return s.Running[id] == nil })
	if len(w.Jobs) == 0 {
		w.Jobs = nil
	}
}

// jobWait returns what a job that runs for a story is waiting for: its own, or else its train's.
func (s *State) jobWait(st *Story) *Wait {
	if st.Work.Phase != PhaseAccepted {
		return s.runWait(s.JobOf(st).ID)
	}
	apply, integrate := s.runWait(s.fleetJob(events.JobApply).ID), s.runWait(s.fleetJob(events.JobIntegrate).ID)
	switch {
	case s.Train.carries(st.ID):
		return cmp.Or(apply, integrate)
	case s.Train == nil && s.landingWait(st) == nil:
		return integrate // The train that is being built may take it.
	}
	return nil
}

// runWait returns what a job waits for, unless it has ended or its process is dead.
func (s *State) runWait(id events.JobID) *Wait {
	if s.Running[id] == nil {
		return nil
	}
	return s.JobWaits.Jobs[id]
}
