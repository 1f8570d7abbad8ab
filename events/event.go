// Package events defines the records of Landfall's log: the envelope of an event, the payload of each type of event,
// and the policy that a fleet runs under. It does no I/O and imports nothing else of Landfall's.
package events

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"
)

// Format is the version of the stored log that this build writes.
const Format = 1

type (
	// Type names a kind of event. It is the last token of the event's NATS subject.
	Type string
	// StoryID is a story's id as its board spells it.
	StoryID string
	// WaveID names the stories that were dispatched together.
	WaveID string
	// TrainID names the stories that are integrated together.
	TrainID string
	// JobID names one piece of work for a lane. It is derived from the events in the log.
	JobID string
	// Actor says who appended an event: "landfall", or the person who decided.
	Actor string
	// Seq is an event's position in the log, from 1.
	Seq uint64
	// SHA is the full id of a git object.
	SHA string
	// Digest is a SHA-256 in hexadecimal. A blob is stored under its digest.
	Digest string
)

// ActorLandfall is the actor of every event that is not a person's decision.
const ActorLandfall Actor = "landfall"

// Data is the payload of an event.
type Data interface {
	Type() Type
}

// An Outcome is a payload that ends the run of its job.
type Outcome interface {
	Data
	endsRun()
}

// A TurnReporter is an outcome that can report an agent's turn.
type TurnReporter interface {
	// ReportedTurn returns the turn, or nil if no agent was started.
	ReportedTurn() *Turn
}

// TurnOf returns the agent's turn that a payload reports, if it reports one.
func TurnOf(data Data) *Turn {
	if reporter, ok := data.(TurnReporter); ok {
		return reporter.ReportedTurn()
	}
	return nil
}

// RunsOf returns the runs of commands that a payload reports. A reused gate result reports none.
func RunsOf(data Data) []CommandRun {
	switch d := data.(type) {
	case Handoff:
		return d.Runs
	case Refusal:
		return d.Runs
	case GateResult:
		if !d.Reused {
			return []CommandRun{d.CommandRun}
		}
	}
	return nil
}

// BlobsOf returns the blobs that a payload names. Some may be empty.
func BlobsOf(data Data) []Digest {
	if turn := TurnOf(data); turn != nil {
		return append(BlobsBesideTranscript(data), turn.Transcript)
	}
	return BlobsBesideTranscript(data)
}

// BlobsBesideTranscript is BlobsOf without an agent's transcript, which is the only blob that may be dropped.
func BlobsBesideTranscript(data Data) (blobs []Digest) {
	if turn := TurnOf(data); turn != nil {
		blobs = append(blobs, turn.Brief)
	}
	if step, ok := data.(StepResult); ok {
		blobs = append(blobs, step.Output)
	}
	for _, run := range RunsOf(data) {
		blobs = append(blobs, run.Output, run.Names())
	}
	return blobs
}

// An Event is one recorded step. It is stored as a CloudEvents 1.0 object.
type Event struct {
	// Seq and Hash are not stored in the event: the log fills them in.
	Seq  Seq
	Hash Digest

	ID     string
	Source string
	Time   time.Time
	Story  StoryID
	Wave   WaveID
	Actor  Actor
	// Prev is the hash of the stored bytes of the event before this one.
	Prev Digest
	// Job and Run tie a lane's event to its job. Run is the fencing token: the
	// sequence of the started event under which the work was done.
	Job JobID
	Run Seq

	Data Data
}

// New returns an event about the fleet as a whole.
func New(data Data) Event { return Event{Data: data} }

// About returns an event about one story.
func About(story StoryID, data Data) Event { return Event{Story: story, Data: data} }

// Type returns the type of the event's payload.
func (e Event) Type() Type { return e.Data.Type() }

// Head returns the head of the log when e is its last event.
func (e Event) Head() Head { return Head{Seq: e.Seq, Hash: e.Hash} }

// A Head is a position in the log: the sequence and the hash of an event. Through the hash chain it identifies every
// event up to that one. The zero Head is the start of an empty log.
type Head struct {
	Seq  Seq    `json:"seq"`
	Hash Digest `json:"hash"`
}

// DigestOf returns the digest of b.
func DigestOf(b []byte) Digest {
	sum := sha256.Sum256(b)
	return Digest(hex.EncodeToString(sum[:]))
}

// digestOfJSON is for values that are made of strings and numbers, which always encode.
func digestOfJSON[T any](value T) Digest {
	text, _ := json.Marshal(value)
	return DigestOf(text)
}

// Short abbreviates the id for people.
func (s SHA) Short() string { return string(s[:min(len(s), 7)]) }

// Short abbreviates the digest for people.
func (d Digest) Short() string { return string(d[:min(len(d), 12)]) }

// ByPerson reports whether a person recorded the event, and not the fleet or one of its jobs.
func (e Event) ByPerson() bool { return e.Actor != "" && e.Actor != ActorLandfall && e.Job == "" }

// MinHashPrefix is how many digits of an event's hash are enough to stand for it.
const MinHashPrefix = 40
