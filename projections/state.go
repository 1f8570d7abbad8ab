package projections

import (
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections/evidence"
)

// State is the fold of the log up to Head. Its exported fields hold all of it, so encoding them gives a snapshot.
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
	// Train is the current train, from when it is built until its last landing is recorded. There is at most one.
	Train *Train
	// TrainEnded is when the last train landed or was given up.
	TrainEnded time.Time
	// LeftOfTrain are the other stories of a train that was found red before any had passed the gate. They come first in
	// the next train, which takes no more than that many, so that new stories that fail cannot keep them from landing.
	LeftOfTrain []events.StoryID
	GateCache   GateCache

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
	// PreflightFailure is set while the machine's preflight check fails. No worker's turn starts until it passes.
	PreflightFailure *Notice
	Daily            DailySpend
	// TranscriptDrops lists the events that record dropped transcripts.
	TranscriptDrops []events.Seq

	Planning Planning
	Retro    Retro
	Release  Release
	Channels Channels
	Forge    Forge
	JobWaits JobWaits
	BusyBase BusyBase
	Signing  Signing
	Totals   Totals

	index index
	// deadJobs is set only in a state that WithoutDeadJobs returned.
	deadJobs []*RunningJob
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
	// Seen is the last event that observed or moved the base, and Since is when its tree last changed.
	Seen  events.Seq
	Since time.Time
	// LastSwap is the last event at which a train moved it.
	LastSwap events.Seq
	// NeedsRescan is set while the board has not been read under the present policy.
	NeedsRescan bool
	// GateHasPassed is set once the gate has passed in this repository.
	GateHasPassed bool
	// Red is the stop raised when the gate or its set-up fails on the base. It lasts until the base is green again.
	Red *Stop
	// LastGateRun is the event that holds the last run of the gate on the base.
	LastGateRun events.Seq
	// Recheck is the back-off between checks of a red base.
	Recheck Retry

	Rebasing    *Notice
	Behind      []events.Checkout
	BehindSince time.Time
}

// A Notice describes a lasting condition, and when it began.
type Notice struct {
	Message string
	Since   time.Time
}

// A UsageLimit is a bridge's usage limit.
type UsageLimit struct {
	Notice
	Until time.Time
}

// A Stop is a reason why a story, a stage or the whole fleet waits for a person. Apply raises it with the event that
// causes it, so that no job can start before the escalate event that announces it.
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

// keptStop returns a stop for a condition that may have been reported before. It then keeps its age, and is not announced again.
func keptStop(stop *Stop, e events.Event, reason events.Reason, message string) *Stop {
	if stop == nil {
		return newStop(e, reason, message)
	}
	stop.Message = message
	return stop
}

// A Wave is a group of stories that were dispatched together. Its WaveState is not stored, but derived from its
// slowest story.
type Wave struct {
	ID      events.WaveID
	Stories []events.StoryKey
	// Branches counts the branches that its attempts have been given.
	Branches int
	// Landed is set once any of its stories has landed.
	Landed bool
}

// A Train is a group of stories that are merged, gated and landed together. Each story in it is a car.
type Train struct {
	ID   events.TrainID
	Base events.Tip
	// Cars are its stories, in order. After the swap, each is removed when its landing is recorded.
	Cars  []events.Car
	Gated bool
	// Intent is set from just before the swap until its outcome is known.
	Intent  *events.SwapIntent
	Swapped bool
	// PushRefused is set once the remote has refused to take the train.
	PushRefused bool
}

func (t *Train) contains(id events.StoryID) bool {
	return t != nil && slices.ContainsFunc(t.Cars, func(car events.Car) bool { return car.Story == id })
}

// isLanding reports whether a story is in a swap that has begun, and can no longer be held back.
func (t *Train) isLanding(id events.StoryID) bool { return t.swapping() && t.contains(id) }

// swapping reports whether a swap has begun and its results are not all recorded yet, so that the base may differ
// from what the log says.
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

// FindStory returns the story with that id, or an error with a hint for the user.
func (s *State) FindStory(id events.StoryID) (*Story, error) {
	if st := s.Story(id); st != nil {
		return st, nil
	}
	return nil, s.unknownStory(id)
}

func (s *State) unknownStory(id events.StoryID) error {
	return errors.WithHint(refusef("there is no story %s on the board", id),
		"list the stories with `landfall status`; a new one counts once it is committed to "+s.Policy.Base)
}
