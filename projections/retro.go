package projections

import (
	"time"

	"landfall/events"
)

// Retro is the track of the retrospectives and what they propose.
type Retro struct{ Last events.Seq }

func (*Retro) check(*State, events.Event) error { return nil }
func (*Retro) apply(*State, events.Event, *Run) {}
func (*Retro) offers(*State, time.Time) []offer { return nil }
func (*Retro) records(*State) []events.Event    { return nil }
func (*Retro) attention(*State) []Attention     { return nil }
func (*Retro) describe(events.Event) string     { return "" }
