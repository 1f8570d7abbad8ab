package projections

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"landfall/events"
)

// This file copies out of the state what each job needs, so that a job holds no lock while it works.

// An Assignment is the input of a story's turn, verification or judge.
type Assignment struct {
	Story    events.StoryID
	Wave     events.WaveID
	Attempt  int
	Contract events.Contract
	// Base is the commit that the work is built on, and Tip the current tip of the base branch.
	Base, Tip events.Tip
	// Reverts is the landing to undo, if the work is a revert.
	Reverts events.SHA
	// FixesBase is set if the work may go on while the base is red. Only its candidate has to be green.
	FixesBase bool
	// LostRace is set once the work has passed the gate alone, but failed it together with newer work.
	LostRace  bool
	Saved     SavedWork
	Candidate Candidate
	// Entry is the story as a train would take it.
	Entry TrainEntry
	// Branch is where this job keeps any commit that it makes.
	Branch string
	// History lists the story's events so far, starting at Story.FirstOwnEvent.
	History []events.Seq
	// Dependencies are the stories that it depends on.
	Dependencies []Dependency
}

// A Dependency is a story that another builds on.
type Dependency struct {
	Story    events.StoryID
	Contract events.Contract
	// Landing is empty if the story was closed by someone else.
	Landing events.SHA
	// History lists its events, starting at Story.FirstOwnEvent.
	History []events.Seq
}

// ownEvents returns the story's events, starting at FirstOwnEvent.
func (st *Story) ownEvents() []events.Seq {
	first, _ := slices.BinarySearch(st.Events, st.FirstOwnEvent)
	return slices.Clone(st.Events[first:])
}

func (s *State) dependenciesOf(st *Story) (all []Dependency) {
	for _, id := range st.Card().DependsOn {
		if other := s.Story(id); other != nil {
			d := Dependency{Story: other.ID, Contract: other.Card().Contract}
			if other.Landing != nil {
				d.Landing, d.History = other.Landing.Held(), other.ownEvents()
			}
			all = append(all, d)
		}
	}
	return all
}

// Assignment returns the input of a story's running job, or false if the job is no longer wanted.
func (s *State) Assignment(job RunningJob) (Assignment, bool) {
	st := s.Story(job.Story)
	if st == nil || !s.StillWanted(job.ID, job.Token) {
		return Assignment{}, false
	}
	w := st.Work
	a := Assignment{
		Story: st.ID, Wave: job.Wave, Attempt: st.Attempts, Contract: w.EffectiveContract(),
		Base: w.Base, Tip: s.Base.Tip, FixesBase: w.fixesBase(), LostRace: w.LostRace,
		Saved: st.Saved, Candidate: w.Candidate, Entry: trainEntry(st), Branch: job.Branch, History: st.ownEvents(), Dependencies: s.dependenciesOf(st),
	}
	if w.Revert != nil {
		a.Reverts = w.Revert.Landing
	}
	if a.Branch == "" {
		// The fencing token makes this name differ from the branches of turns and of other replays.
		a.Branch = s.branchName(cmp.Or(job.Wave, revertWave), "replay", int(job.Token))
	}
	return a, true
}

// A TrainEntry is a story that is ready to be merged into a train.
type TrainEntry struct {
	Story  events.StoryID
	Title  string
	Labels []string
	// Message is the commit message that its handoff settled, if it has one. Agents are those that worked on it.
	Message string
	Agents  []AgentName
	// Base and Candidate bound the story's commits. For a revert that needed no worker, Candidate is the landing.
	Base, Candidate events.SHA
	// Reverts is the landing that a revert undoes, and RevertsOnBase the commit of the base that holds its change.
	Reverts, RevertsOnBase events.SHA
	// Filtered is set if the work has been through the repository's clean filters.
	Filtered bool
	// Alone is set if the story must have a train to itself, because the remote refused a push that contained it.
	Alone bool
	// Accounted are the files and suites in which the story's loss of tests has been ruled on.
	Accounted []string
	// Path is the story's file on the board, if it has one, and Status the status to write there when it lands.
	Path   string
	Status events.Status
}

func trainEntry(st *Story) TrainEntry {
	w := st.Work
	p := TrainEntry{
		Story: st.ID, Title: w.Contract.Title, Base: w.Base.Commit, Candidate: w.Candidate.Commit, Accounted: w.Candidate.Accounted,
		Labels: w.Contract.Labels, Message: w.Candidate.Message, Agents: st.Saved.Agents,
		Filtered: st.Saved.Filtered, Alone: w.pushWasRefused(), Path: st.Card().Path, Status: StatusAfter(w.Revert != nil),
	}
	if w.Revert != nil {
		p.Reverts, p.RevertsOnBase = w.Revert.Landing, w.Revert.Landing
	}
	if w.Revert != nil && st.Landing != nil {
		p.RevertsOnBase = st.Landing.Held()
	}
	if st.requeued() {
		p.Status = events.StatusReady
	}
	return p
}

// Car returns the entry as a car of a train. The caller fills in the commit that it makes for it.
func (p TrainEntry) Car() events.Car {
	car := events.Car{Story: p.Story, Candidate: cmp.Or(p.Reverts, p.Candidate), Revert: p.Reverts != ""}
	if car.Candidate != p.Candidate {
		car.Resolution = p.Candidate
	}
	return car
}

// A TrainInput is the input of an integration or an apply.
type TrainInput struct {
	Train   events.TrainID
	Tip     events.Tip
	BaseRed bool
	Entries []TrainEntry
	// RunnerHasReported is set if any run of the gate has named its tests.
	RunnerHasReported bool
	// MaxCars, if not zero, bounds the size of the train.
	MaxCars int
	// Log and Head go into the trailers of the landing commits.
	Log  string
	Head events.Head
}

func (s *State) trainInput(train events.TrainID) TrainInput {
	return TrainInput{
		Train: train, Tip: s.Base.Tip, BaseRed: s.Base.Red != nil, RunnerHasReported: s.GateCache.RunnerHasReported,
		MaxCars: s.maxCars(), Log: s.Log, Head: s.Head,
	}
}

// EntryOf returns the entry that a car was made from.
func (d TrainInput) EntryOf(car events.Car) TrainEntry {
	return d.Entries[slices.IndexFunc(d.Entries, func(entry TrainEntry) bool { return entry.Story == car.Story })]
}

// Admits reports whether an entry may be added to a train that has these cars so far.
func (d TrainInput) Admits(p TrainEntry, cars []events.Car) bool {
	firstIsAlone := len(cars) > 0 && slices.ContainsFunc(d.Entries, func(first TrainEntry) bool { return first.Story == cars[0].Story && first.Alone })
	return fitsTrain(len(cars), d.MaxCars, p.Alone || firstIsAlone)
}

// NextTrain returns the input of the integration with that fencing token. It lists every story that may land, and not
// only as many as fit, so that another can take the place of one that cannot be merged.
func (s *State) NextTrain(token events.Seq) TrainInput {
	d := s.trainInput(events.TrainID(fmt.Sprintf("t%d", token)))
	for _, st := range s.landable() {
		d.Entries = append(d.Entries, trainEntry(st))
	}
	return d
}

// GatedTrain returns the train that waits to be applied, or why it may no longer land.
func (s *State) GatedTrain() (TrainInput, error) {
	if s.Train == nil {
		return TrainInput{}, refusef("the train has ended")
	}
	d := s.trainInput(s.Train.ID)
	if err := s.checkCars(); err != nil {
		return d, err
	}
	if s.shouldYieldTrain() {
		return d, refusef("the remote refused its push, but may accept other stories")
	}
	for _, car := range s.Train.Cars {
		d.Entries = append(d.Entries, trainEntry(s.storyOfCar(car)))
	}
	return d, nil
}

// A PendingUpdate is a status that has yet to be written to a story's card.
type PendingUpdate struct {
	Story  events.StoryID
	Path   string
	Status events.Status
	// Landing is the story's landing, if it has one. Since distinguishes successive updates of one story.
	Landing events.SHA
	Since   time.Time
}

// PendingUpdates returns the statuses that have yet to be written to the board.
func (s *State) PendingUpdates() (updates []PendingUpdate) {
	for _, st := range s.liveStories() {
		if st.PendingStatus != nil {
			update := PendingUpdate{Story: st.ID, Path: st.Card().Path, Status: st.PendingStatus.Status, Since: st.PendingStatus.Since}
			if st.Landing != nil {
				update.Landing = st.Landing.Held()
			}
			updates = append(updates, update)
		}
	}
	return updates
}

// BoardIsBehind reports whether a story has a pending status that its card does not show yet.
func (s *State) BoardIsBehind(id events.StoryID) bool {
	st := s.Story(id)
	return st.PendingStatus != nil && len(st.Cards) > 0 && st.Card().Status != st.PendingStatus.Status
}
