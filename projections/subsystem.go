package projections

import (
	"slices"
	"time"

	"landfall/events"
)

// A subsystem is a part of the state other than the stories, such as planning or releasing. It shares the log, lanes,
// budgets and back-offs with the stories, and keeps its own fields.
type subsystem interface {
	// check is called for every event, and refuses only events that concern the subsystem.
	check(s *State, e events.Event) error
	// apply is called for every event, after the rest of the state has been updated. ended is the job that the event
	// ended, or nil.
	apply(s *State, e events.Event, ended *RunningJob)
	// neededJobs returns the jobs that it needs, including running ones. A running job that is no longer listed is
	// stopped.
	neededJobs(s *State, now time.Time) []neededJob
	// dueEvents returns the events that should be appended without running a job.
	dueEvents(s *State) []events.Event
	// attention returns what waits for a person. An item with a stop is announced as an escalation.
	attention(s *State) []Attention
}

func (s *State) subsystems() [9]subsystem {
	return [...]subsystem{&s.Planning, &s.Retro, &s.Release, &s.Channels, &s.Forge, &s.JobWaits, &s.BusyBase, &s.Signing, &s.Totals}
}

func (sc scheduler) subsystemJobs() (jobs []neededJob) {
	for _, t := range sc.state.subsystems() {
		jobs = append(jobs, t.neededJobs(sc.state, sc.now)...)
	}
	return jobs
}

// subsystemAttention returns the subsystems' items that have a stop if escalations is set, and otherwise those that
// have none.
func (s *State) subsystemAttention(escalations bool) (all []Attention) {
	for _, t := range s.subsystems() {
		all = append(all, t.attention(s)...)
	}
	return slices.DeleteFunc(all, func(a Attention) bool { return (a.stop != nil) != escalations })
}
