package projections

import (
	"cmp"
	"slices"
	"time"

	"landfall/events"
)

// LabelFixesBase marks a story that may be worked on while the base is red.
const LabelFixesBase = "fixes-base"

// A Story is the state of one story. It does not hold its past events, only their sequence numbers.
type Story struct {
	ID events.StoryID
	// Cards are the board files that carry this id. More than one is a defect.
	Cards []events.Card
	// Since is when the story last changed.
	Since time.Time
	// Events lists the events that concern the story, oldest first.
	Events SeqList
	// FirstOwnEvent is the first event about this story alone. Those before it are observations, each of which may
	// hold the whole board.
	FirstOwnEvent events.Seq

	// Work is set from dispatch until the story lands, is blocked or is withdrawn.
	Work *Work
	// LastWave is the wave of its last dispatch.
	LastWave events.WaveID
	// Saved is the work that the next turn starts from. It is kept when the story is dispatched again in another
	// wave.
	Saved SavedWork
	// Landing is set from the landing until a person reopens or reverts it.
	Landing *LandingRecord
	// PendingStatus is the board update that is still due.
	PendingStatus *PendingStatus

	Stops     []*Stop
	Cancelled bool
	// Clarified is the digest of the card's open questions that a person last answered.
	Clarified    events.Digest
	StandingTask *StandingTask

	// Attempts counts the worker's turns, except those that a fault or Landfall cut short.
	Attempts int
	Tokens   int64
}

// Phase is the step that a live story is at.
type Phase string

// The phases. A story stays in PhaseAccepted until it lands, even while it is in a train.
const (
	PhaseTurn     Phase = "turn"
	PhaseVerify   Phase = "verify"
	PhaseJudge    Phase = "judge"
	PhaseAccepted Phase = "accepted"
)

// Work is the state of a story from one dispatch, or from a request to revert it, until it lands.
type Work struct {
	// Wave is an index into State.Waves. A revert has none.
	Wave int
	// Revert is set if the work is to undo the story's landing.
	Revert *Revert
	// Began is the event that dispatched the story, or that requested the revert.
	Began events.Seq
	// Independent is set once the story no longer waits at its wave's barriers or shares its wave's attempts.
	Independent bool

	Contract events.Contract
	Version  events.Digest
	// Base is the commit that the work is built on, and PinnedAt the event that chose it.
	Base     events.Tip
	PinnedAt events.Seq
	// AttemptsLeft is what remains of the attempt budget.
	AttemptsLeft int

	Phase Phase
	// Step is the last event that changed what is to be done. The job's id derives from it.
	Step  events.Seq
	Retry Retry
	// Contests counts the consecutive merge conflicts. Contested lists the files of the last conflict that the story
	// itself wrote.
	Contests  int
	Contested []string
	// LostRace is set once the work has passed the gate alone, but failed it together with newer work.
	LostRace bool
	// MoveToTip makes the next turn start from the tip of the base. That turn waits while any of the stories
	// After is about to land.
	MoveToTip bool
	After     []events.StoryID

	Candidate Candidate
}

// A Candidate is a commit with its handoff, verdict and approvals. They are kept in one value, so that replacing the
// commit discards all of them.
type Candidate struct {
	Commit events.SHA
	// TestWaived is set if a person approved the commit without a failing test.
	TestWaived bool
	Handoff    events.Seq
	// Message is the commit message that its handoff settled.
	Message   string
	Writes    []string
	Protected []string
	// LostTests, if set, says which tests no longer run with the commit. Accounted are the files and suites in which
	// the loss of tests has been ruled on.
	LostTests string
	Accounted []string
	// FirstHandoff is the commit's first handoff. Unlike Handoff, it does not change when the commit is verified
	// again.
	FirstHandoff events.Seq
	// HandoffStale is set if the handoff rules have changed since Handoff. VerdictPassed keeps the verdict while the
	// commit is verified again.
	HandoffStale, VerdictPassed bool
	ApprovalRequested           bool
	Approved                    bool
	PushRefusal                 PushRefusal
}

// SavedWork is the work of a story's last turn.
type SavedWork struct {
	Base, Head events.SHA
	Version    events.Digest
	// Rejected is set if a judge or a person rejected this work and it has not changed since. It is not judged again
	// unless a person has given an answer or a waiver that the judge did not have.
	Rejected bool
	// Conflicts are the files that were handed to a worker in conflict with the base.
	Conflicts []string
	// BeforeConflicts is the head of the work before the last of those conflicts.
	BeforeConflicts events.SHA
	// Filtered is set if the work has been through the repository's clean filters.
	Filtered bool
	// Leaks are the secrets that the last turn committed, and that were masked.
	Leaks []string
	// Defects say why the working copy, as the last turn left it, cannot be a candidate.
	Defects []string
	// Message is the last commit message that a worker proposed, and Agents are those that have changed the work.
	Message string
	Agents  []AgentName
}

// An AgentName names an agent program and, if that is known, its model.
type AgentName struct {
	Bridge events.Bridge
	Model  string
}

// A LandingRecord says which commit landed a story, at which event, and from which wave.
type LandingRecord struct {
	Commit events.SHA
	// Moved, if set, is the commit that holds its change since the base was rewritten.
	Moved events.SHA
	// Began is the event that dispatched the story.
	Began, Seq events.Seq
	Wave       int
	// LossAccepted is set if the base no longer contains this commit, and a person said that the story counts as
	// landed anyway.
	LossAccepted bool
}

// Held returns the commit of the base that was last seen to hold the landing's change.
func (l *LandingRecord) Held() events.SHA { return cmp.Or(l.Moved, l.Commit) }

// PendingStatus is a status that has yet to be written to the story's card.
type PendingStatus struct {
	Status events.Status
	// Unwritable is set if the card's file could not be edited as part of the landing.
	Unwritable bool
	Notice
}

// A StandingTask asks a person to close a story that is still open, although a commit on the base refers to it.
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

// closedOnBoard reports whether the board says that the story is done.
func (st *Story) closedOnBoard() bool {
	return len(st.Cards) > 0 && !slices.ContainsFunc(st.Cards, func(c events.Card) bool { return c.Status != events.StatusDone })
}

// done reports whether stories that depend on this one may go ahead.
func (st *Story) done() bool {
	switch {
	case st.Landing != nil:
		return st.Work == nil && st.stopFor(events.ReasonLostLanding) == nil
	case st.PendingStatus != nil:
		return false
	default:
		return st.closedOnBoard()
	}
}

// requeued reports whether a person has queued the story again while its revert is under way.
func (st *Story) requeued() bool {
	return st.Work.Revert != nil && st.PendingStatus == nil && st.Card().Status == events.StatusReady
}

// requireDoneStatus marks a landed story's card to be set to done, unless it is done already.
func (st *Story) requireDoneStatus(e events.Event) {
	if st.PendingStatus == nil && len(st.Cards) == 1 && !st.closedOnBoard() {
		st.PendingStatus = &PendingStatus{Status: events.StatusDone, Notice: Notice{Message: "the board does not say that it is done", Since: e.Time}}
	}
}

func (st *Story) stopFor(reason events.Reason) *Stop {
	for _, stop := range st.Stops {
		if stop.Reason == reason {
			return stop
		}
	}
	return nil
}

// addStop stops the story until a person acts. The rest of its wave continues without it.
func (st *Story) addStop(e events.Event, reason events.Reason, message string) {
	if st.stopFor(reason) == nil {
		st.Stops = append(st.Stops, newStop(e, reason, message))
	}
	if st.Work != nil {
		st.Work.Independent = true
	}
}

func (st *Story) removeStops(reasons ...events.Reason) {
	st.Stops = slices.DeleteFunc(st.Stops, func(stop *Stop) bool { return slices.Contains(reasons, stop.Reason) })
	if len(st.Stops) == 0 {
		st.Stops = nil
	}
}

func (st *Story) hasOpenTask() bool {
	return st.StandingTask != nil && !st.StandingTask.Closed && !st.done()
}

// enter moves the work to a phase, which gives it a new job.
func (w *Work) enter(phase Phase, e events.Event) {
	w.Phase, w.Step, w.Retry = phase, e.Seq, Retry{}
	if phase == PhaseTurn {
		w.Candidate = Candidate{}
	}
}

// fixesBase reports whether the work may go on while the base is red.
func (w *Work) fixesBase() bool { return w.Revert != nil || w.Contract.HasLabel(LabelFixesBase) }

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

// waveMates returns the stories that share barriers and attempts with st, including st itself.
func (s *State) waveMates(st *Story) []*Story {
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
