package projections

import (
	"slices"
	"time"

	"landfall/events"
)

// A track is a line of work beside the stories. It shares their log, lanes,
// budgets and back-offs, and keeps its own state.
type track interface {
	// check is asked about every event, and refuses only those that concern the track.
	check(s *State, e events.Event) error
	// apply is told of every event, after the rest of the state. Ended is the run that the event ended, if any.
	apply(s *State, e events.Event, ended *RunningJob)
	// offers returns the jobs that it calls for, running ones too. One that is no longer among them is stopped.
	offers(s *State, now time.Time) []offer
	// records returns the events that are due without any job.
	records(s *State) []events.Event
	// attention returns what waits for a person. An item with a stop is announced as an escalation.
	attention(s *State) []Attention
}

func (s *State) tracks() [8]track {
	return [...]track{&s.Planning, &s.Retro, &s.Release, &s.Channels, &s.Forge, &s.JobWaits, &s.BusyBase, &s.Totals}
}

func (s *State) trackOffers(now time.Time) (offers []offer) {
	for _, t := range s.tracks() {
		offers = append(offers, t.offers(s, now)...)
	}
	return offers
}

// trackAttention returns the tracks' items that are escalations, or those that are not.
func (s *State) trackAttention(escalations bool) (all []Attention) {
	for _, t := range s.tracks() {
		all = append(all, t.attention(s)...)
	}
	return slices.DeleteFunc(all, func(a Attention) bool { return (a.stop != nil) != escalations })
}
