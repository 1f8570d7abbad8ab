// Package projections is the pure core. It folds events into a State, checks
// that an event may follow, decides what should happen next, and builds the
// views that people read. It has no I/O, clock or randomness: time is an argument.
//
// A State is not safe for concurrent use, not even for reading, because it
// builds its indexes on demand.
package projections

import (
	"slices"
	"time"

	"landfall/events"
	"landfall/projections/evidence"
)

// State is everything that the log says, up to Head. Its exported fields are
// the whole of it, so encoding them is a snapshot.
type State struct {
	Head events.Head
	// Time is that of the last event.
	Time time.Time
	// Log is the id from the first event.
	Log    string
	Policy events.Policy

	Base    Base
	Stories map[events.StoryKey]*Story
	// Paths says which story each board file belongs to.
	Paths map[string]events.StoryKey
	// Waves holds every wave so far, oldest first.
	Waves []*Wave
	// Train is the one train between integration and its last delivery record.
	Train *Train
	// TrainEnded is when the last train left the serial lanes.
	TrainEnded time.Time
	GateCache  GateCache

	// Running are the jobs that have started and not ended.
	Running map[events.JobID]*RunningJob
	// JobKinds holds what is tracked for each kind of job.
	JobKinds map[events.JobKind]*JobKindState
	// PeakRunning is the most jobs that each lane has run at once.
	PeakRunning map[events.Lane]int

	// PausedStages holds the stop of each paused stage.
	PausedStages map[events.Stage]*Stop
	// UsageLimits holds the bridges that have met a usage limit.
	UsageLimits map[events.Bridge]UsageLimit
	// PreflightFailure is why this machine must start no work, if its preflight fails.
	PreflightFailure *Notice
	Daily            DailySpend

	Planning Planning
	Retro    Retro
	Release  Release
	Channels Channels
	Forge    Forge
	JobWaits JobWaits
	BusyBase BusyBase
	Totals   Totals

	index index
	// orphans is set only in a state that Orphaned has made.
	orphans []*RunningJob
}

// New returns the state of an empty log.
func New() *State {
	return &State{
		Stories:      map[events.StoryKey]*Story{},
		Paths:        map[string]events.StoryKey{},
		GateCache:    GateCache{Results: map[events.Digest]evidence.Tally{}},
		Running:      map[events.JobID]*RunningJob{},
		JobKinds:     map[events.JobKind]*JobKindState{},
		PeakRunning:  map[events.Lane]int{},
		PausedStages: map[events.Stage]*Stop{},
		UsageLimits:  map[events.Bridge]UsageLimit{},
	}
}

// Base is what is known of the base branch and the checkouts that follow it.
type Base struct {
	events.Tip
	// Seen is the last event that told of the base, and Since when its tip last moved.
	Seen  events.Seq
	Since time.Time
	// LastSwap is the last event at which a train moved it.
	LastSwap events.Seq
	// NeedsRescan is set while the board has not been read under the present policy.
	NeedsRescan bool
	// GateHasPassed is set once the gate has passed in this repository.
	GateHasPassed bool
	// Red is the one stop that lasts from a red base, or one whose set-up fails, to the next green one.
	Red *Stop
	// LastGateRun is the last run of the gate on a base.
	LastGateRun events.Seq
	// Recheck paces the checks of a red base.
	Recheck Retry

	Rebasing    *Notice
	Behind      []events.Checkout
	BehindSince time.Time
}

// A Notice is a condition of the world, and when it began.
type Notice struct {
	Message string
	Since   time.Time
}

// A UsageLimit is a bridge's usage limit.
type UsageLimit struct {
	Notice
	Until time.Time
}

// A Stop is a place where the fleet waits for a person. The fold raises it, so
// that nothing starts between the cause and the escalate event that announces it.
type Stop struct {
	Reason  events.Reason
	Message string
	// Seq is the event that raised it. An answer names it.
	Seq       events.Seq
	Since     time.Time
	Announced bool
}

func newStop(e events.Event, reason events.Reason, message string) *Stop {
	return &Stop{Reason: reason, Message: message, Seq: e.Seq, Since: e.Time}
}

// A Wave is the stories that were dispatched together. It has no state of its
// own: that derives from its slowest story.
type Wave struct {
	ID      events.WaveID
	Stories []events.StoryKey
	// Branches counts the branches that its attempts have been given.
	Branches int
	// Landed is set once one of its stories has.
	Landed bool
}

// A Train is the stories that pass the serial lanes together.
type Train struct {
	ID   events.TrainID
	Base events.Tip
	// Cars holds, once the train is swapped in, only those that still lack a delivery record.
	Cars  []events.Car
	Gated bool
	// Intent is set from just before the swap until its outcome is known.
	Intent  *events.SwapIntent
	Swapped bool
	// PushRefused is set once the remote has turned its push down.
	PushRefused bool
}

func (t *Train) carries(id events.StoryID) bool {
	return t != nil && slices.ContainsFunc(t.Cars, func(car events.Car) bool { return car.Story == id })
}

// landing reports whether a story is in a swap that has begun, and can no longer be held back.
func (t *Train) landing(id events.StoryID) bool { return t.swapping() && t.carries(id) }

// swapping reports whether the base may have moved without the log knowing all that follows from it.
func (t *Train) swapping() bool { return t != nil && (t.Intent != nil || t.Swapped) }

// Story returns the story with that id, in any spelling, or nil.
func (s *State) Story(id events.StoryID) *Story { return s.Stories[id.Key()] }

// PolicySeq returns the event that recorded the policy in force, or 0.
func (s *State) PolicySeq() events.Seq {
	if n := len(s.Totals.Policies); n > 0 {
		return s.Totals.Policies[n-1]
	}
	return 0
}
