package projections

import (
	"time"

	"landfall/events"
)

// Release is the track of the release gate and its promotions.
type Release struct{ Last events.Seq }

func (*Release) check(*State, events.Event) error { return nil }
func (*Release) apply(*State, events.Event, *Run) {}
func (*Release) offers(*State, time.Time) []offer { return nil }
func (*Release) records(*State) []events.Event    { return nil }
func (*Release) attention(*State) []Attention     { return nil }
func (*Release) describe(events.Event) string     { return "" }
