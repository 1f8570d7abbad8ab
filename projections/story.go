package projections

import (
	"slices"
	"time"

	"landfall/events"
)

// LabelFixesBase marks a story that may be worked on while the base is red.
const LabelFixesBase = "fixes-base"

// A Story is one story's whole state. It holds no history, only where to find it.
type Story struct {
	ID events.StoryID
	// Cards are the board files that carry this id. More than one is a defect.
	Cards []events.Card
	// Since is when the story last changed.
	Since time.Time
	// Events are the sequences of the events that concern it, oldest first.
	Events SeqList
	// FirstOwnEvent is the first of them that is about this story alone. Those before it are observations, each perhaps of the whole board.
	FirstOwnEvent events.Seq

	// Work is set from dispatch until the story lands, is blocked or is withdrawn.
	Work *Work
	// LastWave is the wave of its last dispatch.
	LastWave events.WaveID
	// Saved is what the next turn starts from. It outlives a wave.
	Saved SavedWork
	// Landing is set from the landing until a person reopens or reverts it.
	Landing *LandingRecord
	// PendingStatus is the board update that is still due.
	PendingStatus *PendingStatus

	Stops     []*Stop
	Cancelled bool
	// Clarified is the version of the contract whose open questions were answered.
	Clarified    events.Digest
	StandingTask *StandingTask

	// Attempts counts worker turns, but for those that a fault or the host cut short.
	Attempts int
	Tokens   int64
}

// Phase is the step that a live story is at.
type Phase string

// The phases. An accepted story stays so until it lands: a train only carries it.
const (
	PhaseTurn     Phase = "turn"
	PhaseVerify   Phase = "verify"
	PhaseJudge    Phase = "judge"
	PhaseAccepted Phase = "accepted"
)

// Work is a story's passage through one wave.
type Work struct {
	// Wave is an index into State.Waves. A revert has none.
	Wave int
	// Revert is set if the work is to undo the story's landing.
	Revert *Revert
	// Began is the event that made the story live.
	Began events.Seq
	// Independent is set once the story no longer shares its wave's barrier and budget.
	Independent bool

	Contract events.Contract
	Version  events.Digest
	// Base is the commit that the work stands on, and Pinned the event that made it so.
	Base     events.Tip
	PinnedAt events.Seq
	// AttemptsLeft is what remains of the attempt budget.
	AttemptsLeft int

	Phase Phase
	// Step is the last event that changed what is to be done. The job's id derives from it.
	Step  events.Seq
	Retry Retry
	// Contests counts the conflicts in a row, and Contested holds the story's own writes that the last one was in.
	Contests  int
	Contested []string
	// LostRace is set once it has failed the gate only beside newer work.
	LostRace bool
	// MoveToTip makes the next turn pin the tip, once the train Behind has ended.
	MoveToTip  bool
	AfterTrain events.TrainID

	Candidate Candidate
}

// A Candidate is a commit with the proofs and approvals that hold for it. They
// share one value so that none can outlive the commit that it is for.
type Candidate struct {
	Commit events.SHA
	// TestWaived is set if a person let it go on without a test.
	TestWaived bool
	Handoff    events.Seq
	Writes     []string
	Protected  []string
	// FirstHandoff stays as it is when the commit is verified again.
	FirstHandoff events.Seq
	// HandoffStale is set if the rules of a handoff have changed since this one. Passed keeps the verdict while it is verified again.
	HandoffStale, VerdictPassed bool
	ApprovalRequested           bool
	Approved                    bool
	PushRefusal                 PushRefusal
}

// SavedWork is the work of a story's last turn.
type SavedWork struct {
	Base, Head events.SHA
	Version    events.Digest
	// Rejected is set while this work is what a judge or a person rejected. It gets
	// no second opinion until a person has said something that the judge did not know.
	Rejected bool
	// Conflicts are the files that were handed to a worker in conflict with the base.
	Conflicts []string
	// BeforeConflicts is the work as it was before the last of them.
	BeforeConflicts events.SHA
	// Filtered is set if the work has been through the repository's clean filters.
	Filtered bool
	// Leaks are the secrets that the last turn committed, and that were masked.
	Leaks []string
	// Defects say why the state in which the last turn left its copy is no candidate.
	Defects []string
}

// A LandingRecord is the record of a landing.
type LandingRecord struct {
	Commit events.SHA
	Seq    events.Seq
	Wave   int
	// LossAccepted is set if the base lost this commit and a person said that it stands all the same.
	LossAccepted bool
}

// PendingStatus is a status that the board has yet to be given.
type PendingStatus struct {
	Status events.Status
	// Unwritable is set if the landing's own edit of the file failed.
	Unwritable bool
	Notice
}

// A StandingTask is the standing task of a story that a commit on the base claims.
type StandingTask struct {
	Commit    events.SHA
	Seq       events.Seq
	Since     time.Time
	Announced bool
	Closed    bool
}

// Card returns the story's board file, or a zero card if it has none.
func (st *Story) Card() *events.Card {
	if len(st.Cards) == 0 {
		return &events.Card{}
	}
	return &st.Cards[0]
}

// closed reports whether the board says that the story is done.
func (st *Story) closed() bool {
	return len(st.Cards) > 0 && !slices.ContainsFunc(st.Cards, func(c events.Card) bool { return c.Status != events.StatusDone })
}

// done reports whether stories that depend on this one may go ahead.
func (st *Story) done() bool {
	switch {
	case st.Landing != nil:
		return st.Work == nil && st.stop(events.ReasonLostLanding) == nil
	case st.PendingStatus != nil:
		return false
	default:
		return st.closed()
	}
}

// requeued reports whether a person has queued the story again while its revert is under way.
func (st *Story) requeued() bool {
	return st.Work.Revert != nil && st.PendingStatus == nil && st.Card().Status == events.StatusReady
}

// oweDone has the board put right if it calls a story open whose landing stands.
func (st *Story) oweDone(e events.Event) {
	if st.PendingStatus == nil && len(st.Cards) == 1 && !st.closed() {
		st.PendingStatus = &PendingStatus{Status: events.StatusDone, Notice: Notice{Message: "the board does not say that it is done", Since: e.Time}}
	}
}

func (st *Story) stop(reason events.Reason) *Stop {
	for _, stop := range st.Stops {
		if stop.Reason == reason {
			return stop
		}
	}
	return nil
}

// raise stops the story for a person. Its siblings go on without it.
func (st *Story) raise(e events.Event, reason events.Reason, message string) {
	if st.stop(reason) == nil {
		st.Stops = append(st.Stops, newStop(e, reason, message))
	}
	if st.Work != nil {
		st.Work.Independent = true
	}
}

func (st *Story) lift(reasons ...events.Reason) {
	st.Stops = slices.DeleteFunc(st.Stops, func(stop *Stop) bool { return slices.Contains(reasons, stop.Reason) })
	if len(st.Stops) == 0 {
		st.Stops = nil
	}
}

func (st *Story) openTask() bool {
	return st.StandingTask != nil && !st.StandingTask.Closed && !st.done()
}

// enter moves the work to a phase, which gives it a new job.
func (w *Work) enter(phase Phase, e events.Event) {
	w.Phase, w.Step, w.Retry = phase, e.Seq, Retry{}
	if phase == PhaseTurn {
		w.Candidate = Candidate{}
	}
}

// mendsBase reports whether the work may go on while the base is red.
func (w *Work) mendsBase() bool { return w.Revert != nil || w.Contract.HasLabel(LabelFixesBase) }

// waveID returns the id of the wave that the work belongs to.
func (s *State) waveID(w *Work) events.WaveID {
	if w == nil || w.Revert != nil {
		return ""
	}
	return s.Waves[w.Wave].ID
}

// WaveOf returns the wave that a story is live in, if any.
func (s *State) WaveOf(id events.StoryID) events.WaveID {
	if st := s.Story(id); st != nil {
		return s.waveID(st.Work)
	}
	return ""
}

// mates returns the stories that share st's barrier and budget, st among them.
func (s *State) mates(st *Story) []*Story {
	w := st.Work
	if w.Independent || w.Revert != nil {
		return []*Story{st}
	}
	var mates []*Story
	for _, key := range s.Waves[w.Wave].Stories {
		if mate := s.Stories[key]; mate.Work != nil && mate.Work.Revert == nil && mate.Work.Wave == w.Wave && !mate.Work.Independent {
			mates = append(mates, mate)
		}
	}
	return mates
}
