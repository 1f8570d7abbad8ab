package projections

import (
	"time"

	"landfall/events"
)

// Channels is the track of the health of the notification channels.
type Channels struct{ Last events.Seq }

func (*Channels) check(*State, events.Event) error { return nil }
func (*Channels) apply(*State, events.Event, *Run) {}
func (*Channels) offers(*State, time.Time) []offer { return nil }
func (*Channels) records(*State) []events.Event    { return nil }
func (*Channels) attention(*State) []Attention     { return nil }
func (*Channels) describe(events.Event) string     { return "" }
