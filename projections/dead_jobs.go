package projections

import (
	"cmp"
	"maps"
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

// WithoutDeadJobs returns the state as people are to see it if the process behind some
// of its runs has died, which the log learns only when drive next starts. The
// result shares its parts with s: it is for views, and takes no event.
func (s *State) WithoutDeadJobs(dead func(*RunningJob) bool) *State {
	var orphans []*RunningJob
	for _, run := range s.Running {
		if dead(run) {
			orphans = append(orphans, run)
		}
	}
	if len(orphans) == 0 {
		return s
	}
	slices.SortFunc(orphans, func(a, b *RunningJob) int { return cmp.Compare(a.Token, b.Token) })
	seen := *s
	seen.Running, seen.orphans = maps.Clone(s.Running), orphans
	for _, run := range orphans {
		delete(seen.Running, run.ID)
	}
	return &seen
}

// orphanWait returns the wait of the oldest orphan that is the one meant, if any is.
func (s *State) orphanWait(meant func(*RunningJob) bool) *Wait {
	i := slices.IndexFunc(s.orphans, meant)
	if i < 0 {
		return nil
	}
	return waitf(WaitDriverDied, s.orphans[i].Since, "drive died during its %s job", s.orphans[i].Kind).do("landfall drive")
}

// serves reports whether a run is at work for a story: as its own job, or on its train.
func (s *State) serves(run *RunningJob, st *Story) bool {
	return run.Story == st.ID || s.Train.carries(st.ID) && (run.Kind == events.JobIntegrate || run.Kind == events.JobApply)
}

func (s *State) orphanAttention() []Attention {
	if len(s.orphans) == 0 {
		return nil
	}
	return []Attention{{Wait: *waitf(WaitDriverDied, s.orphans[len(s.orphans)-1].Since,
		"drive died with %s under way; the next start keeps what was done, and carries on", wording.Count(len(s.orphans), "job")).do("landfall drive")}}
}
