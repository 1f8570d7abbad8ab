package projections

import (
	"cmp"
	"maps"

	"landfall/events"
)

// foldWaits keeps what the running jobs wait for. Each events.Awaited is a WaitCode too.
func (f *Forge) foldWaits(s *State, e events.Event) {
	if d, ok := e.Data.(events.Waiting); ok {
		if f.Waits == nil {
			f.Waits = map[events.JobID]*Wait{}
		}
		if delete(f.Waits, e.Job); d.For != "" {
			f.Waits[e.Job] = waitf(WaitCode(d.For), e.Time, "%s", d.Message)
		}
	}
	maps.DeleteFunc(f.Waits, func(id events.JobID, _ *Wait) bool { return s.Runs[id] == nil })
	if len(f.Waits) == 0 {
		f.Waits = nil
	}
}

// jobWait returns what a job that runs for a story is waiting for: its own, or else its train's.
func (s *State) jobWait(st *Story) *Wait {
	if st.Work.Phase != PhaseAccepted {
		return s.runWait(s.jobOf(st).ID)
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
	if s.Runs[id] == nil {
		return nil
	}
	return s.Forge.Waits[id]
}
