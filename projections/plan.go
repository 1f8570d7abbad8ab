package projections

import (
	"time"

	"landfall/events"
)

// Planning is the track of every plan, from its objective to its stories.
type Planning struct{ Last events.Seq }

func (*Planning) check(*State, events.Event) error { return nil }
func (*Planning) apply(*State, events.Event, *Run) {}
func (*Planning) offers(*State, time.Time) []offer { return nil }
func (*Planning) records(*State) []events.Event    { return nil }
func (*Planning) attention(*State) []Attention     { return nil }
func (*Planning) describe(events.Event) string     { return "" }
