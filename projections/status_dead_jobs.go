package projections

import (
	"cmp"
	"maps"
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

// WithoutDeadJobs returns the state to show to users when the process behind some running jobs has died. The log
// records that only when drive next starts. The result shares memory with s, so it is only for views: do not apply
// events to it.
func (s *State) WithoutDeadJobs(dead func(*RunningJob) bool) *State {
	var deadJobs []*RunningJob
	for _, job := range s.Running {
		if dead(job) {
			deadJobs = append(deadJobs, job)
		}
	}
	if len(deadJobs) == 0 {
		return s
	}
	slices.SortFunc(deadJobs, func(a, b *RunningJob) int { return cmp.Compare(a.Token, b.Token) })
	seen := *s
	seen.Running, seen.deadJobs = maps.Clone(s.Running), deadJobs
	for _, job := range deadJobs {
		delete(seen.Running, job.ID)
	}
	return &seen
}

// deadJobWait returns the wait for the oldest dead job that matches, or nil.
func (s *State) deadJobWait(matches func(*RunningJob) bool) *Wait {
	i := slices.IndexFunc(s.deadJobs, matches)
	if i < 0 {
		return nil
	}
	return waitf(WaitDriverDied, s.deadJobs[i].Since, "drive died during its %s job", s.deadJobs[i].Kind).withCommand("landfall drive")
}

// worksFor reports whether a job works on a story, either directly or through the train that contains it.
func (b statusBuilder) worksFor(job *RunningJob, st *Story) bool {
	return job.Story == st.ID || b.state.Train.contains(st.ID) && (job.Kind == events.JobIntegrate || job.Kind == events.JobApply)
}

func (b statusBuilder) deadJobAttention() []Attention {
	if len(b.state.deadJobs) == 0 {
		return nil
	}
	return []Attention{{Wait: *waitf(WaitDriverDied, b.state.deadJobs[len(b.state.deadJobs)-1].Since,
		"drive died with %s under way; the next start keeps what was done, and carries on",
		wording.Count(len(b.state.deadJobs), "job")).withCommand("landfall drive")}}
}
