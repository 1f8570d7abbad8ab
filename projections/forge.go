package projections

import (
	"time"

	"landfall/events"
)

// Forge is the track of what a fleet shares with a team: the remote and the forge.
type Forge struct {
	Outages map[events.Service]*Outage
}

func (*Forge) check(s *State, e events.Event) error {
	if d, ok := e.Data.(events.Outage); ok && !s.IsNews(d) {
		return refusef("that is known of the %s already", d.Service)
	}
	return nil
}

func (f *Forge) apply(s *State, e events.Event, _ *Run) {
	switch d := e.Data.(type) {
	case events.Outage:
		s.foldOutage(e, d)
	case events.Swapped:
		delete(f.Outages, events.ServiceBase)
	case events.Recheck:
		s.retryApplies()
	case events.Configured:
		f.Outages = nil
	}
}

func (*Forge) offers(*State, time.Time) []offer { return nil }

func (*Forge) records(*State) []events.Event { return nil }

func (*Forge) attention(s *State) []Attention { return s.outageAttention() }

func (*Forge) describe(e events.Event) string {
	if d, ok := e.Data.(events.Outage); ok {
		return describeOutage(d)
	}
	return ""
}
