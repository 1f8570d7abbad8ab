package projections

import (
	"cmp"
	"fmt"
	"maps"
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
	// Base is the pinned base, and Tip the base as it is now.
	Base, Tip events.Tip
	// Undoes is the landing that the work is to revert, if it is to revert one.
	Undoes events.SHA
	// MendsBase is set if the work needs only a green candidate.
	MendsBase bool
	// Raced is set once the work has failed the gate only beside newer work.
	Raced     bool
	Saved     Saved
	Candidate Candidate
	// Branch is where this job keeps any commit that it makes.
	Branch string
	// History holds the story's events so far, from the first of its own.
	History []events.Seq
}

// Assignment returns the input of a story's running job. It is false if the job is no longer wanted.
func (s *State) Assignment(run Run) (Assignment, bool) {
	st := s.Story(run.Story)
	if st == nil || !s.Wanted(run.ID, run.Token) {
		return Assignment{}, false
	}
	w := st.Work
	first, _ := slices.BinarySearch(st.Events, st.FirstOwn)
	a := Assignment{
		Story: st.ID, Wave: run.Wave, Attempt: st.Attempts, Contract: w.contract(),
		Base: w.Base, Tip: s.Base.Tip, MendsBase: w.mendsBase(), Raced: w.Raced,
		Saved: st.Saved, Candidate: w.Candidate, Branch: run.Branch, History: slices.Clone(st.Events[first:]),
	}
	if w.Revert != nil {
		a.Undoes = w.Revert.Landing
	}
	if a.Branch == "" {
		// The fencing token keeps this apart from the branches of turns, and of other replays.
		a.Branch = s.branchName(cmp.Or(run.Wave, revertWave), "replay", int(run.Token))
	}
	return a, true
}

// A Passenger is a story that a train is to carry.
type Passenger struct {
	Story events.StoryID
	Title string
	// Base and Candidate bound the story's commits. For a revert that needed no worker, Candidate is the landing.
	Base, Candidate events.SHA
	// Undoes is the landing that a revert undoes.
	Undoes events.SHA
	// Filtered is set if the work has been through the repository's clean filters.
	Filtered bool
	// Alone is set if the story may share no train, because the remote has turned it down.
	Alone bool
	// Path is the story's file on the board, if it has one, and Status what that is to say afterwards.
	Path   string
	Status events.Status
}

func passenger(st *Story) Passenger {
	w := st.Work
	p := Passenger{
		Story: st.ID, Title: w.Contract.Title, Base: w.Base.Commit, Candidate: w.Candidate.Commit,
		Filtered: st.Saved.Filtered, Alone: w.wasForbidden(), Path: st.Card().Path, Status: StatusAfter(w.Revert != nil),
	}
	if w.Revert != nil {
		p.Undoes = w.Revert.Landing
	}
	if st.requeued() {
		p.Status = events.StatusReady
	}
	return p
}

// Car returns the passenger's car, without the commit that is yet to be made for it.
func (p Passenger) Car() events.Car {
	car := events.Car{Story: p.Story, Candidate: cmp.Or(p.Undoes, p.Candidate), Revert: p.Undoes != ""}
	if car.Candidate != p.Candidate {
		car.Resolution = p.Candidate
	}
	return car
}

// A Departure is the input of an integration or an apply.
type Departure struct {
	Train      events.TrainID
	Tip        events.Tip
	BaseRed    bool
	Passengers []Passenger
	// MaxCars, if not zero, bounds the size of the train.
	MaxCars int
	// Log and Head go into the trailers of the landing commits.
	Log  string
	Head events.Head
}

func (s *State) departure(train events.TrainID) Departure {
	return Departure{Train: train, Tip: s.Base.Tip, BaseRed: s.Base.Red != nil, MaxCars: s.Policy.Fleet.MaxTrainSize, Log: s.Log, Head: s.Head}
}

// Admits reports whether a passenger may join the cars that the train has so far.
func (d Departure) Admits(p Passenger, cars []events.Car) bool {
	firstIsAlone := len(cars) > 0 && slices.ContainsFunc(d.Passengers, func(first Passenger) bool { return first.Story == cars[0].Story && first.Alone })
	return fitsTrain(len(cars), d.MaxCars, p.Alone || firstIsAlone)
}

// NextTrain returns the input of the integration with that fencing token. It lists every story that
// may land, and not only those that fit, so that one which cannot be merged just now holds no other.
func (s *State) NextTrain(token events.Seq) Departure {
	d := s.departure(events.TrainID(fmt.Sprintf("t%d", token)))
	for _, st := range s.cleared() {
		d.Passengers = append(d.Passengers, passenger(st))
	}
	return d
}

// GatedTrain returns the train that waits to be applied, or why it may no longer land.
func (s *State) GatedTrain() (Departure, error) {
	if s.Train == nil {
		return Departure{}, refusef("the train has ended")
	}
	d := s.departure(s.Train.ID)
	if err := s.checkCars(); err != nil {
		return d, err
	}
	if s.givesWay() {
		return d, refusef("the remote turned it down, and may take other stories")
	}
	for _, car := range s.Train.Cars {
		d.Passengers = append(d.Passengers, passenger(s.carried(car)))
	}
	return d, nil
}

// A Debt is a status that one story's file is owed.
type Debt struct {
	Story  events.StoryID
	Path   string
	Status events.Status
	// Landing is the story's, if Landfall has landed it. Since tells one debt of a story from the next.
	Landing events.SHA
	Since   time.Time
}

// Debts returns what the board is owed.
func (s *State) Debts() (debts []Debt) {
	for _, st := range s.live() {
		if st.Owed != nil {
			debt := Debt{Story: st.ID, Path: st.Card().Path, Status: st.Owed.Status, Since: st.Owed.Since}
			if st.Delivery != nil {
				debt.Landing = st.Delivery.Commit
			}
			debts = append(debts, debt)
		}
	}
	return debts
}

// BoardLags reports whether a story's card does not show the status that it is owed.
func (s *State) BoardLags(id events.StoryID) bool {
	st := s.Story(id)
	return st.Owed != nil && len(st.Cards) > 0 && st.Card().Status != st.Owed.Status
}

// A Lookout is what the log last saw of the world, for an observer to compare with.
type Lookout struct {
	Seen   events.Seq
	Tip    events.Tip
	Rescan bool
	// Blind is set while a swap is under way, when nothing may be observed.
	Blind    bool
	Rebasing string
	Behind   []events.Checkout
	// Missing is set if the base is known to lack a landing.
	Missing bool
	// BoardOut is set while the board is out of reach.
	BoardOut bool
}

// Lookout returns what the log last saw of the world.
func (s *State) Lookout() Lookout {
	l := Lookout{
		Seen: s.Base.Seen, Tip: s.Base.Tip, Rescan: s.Base.Rescan, Blind: s.Train.swapping(), Behind: s.Base.Behind,
		BoardOut: s.IsOut(events.ServiceBoard),
		Missing:  slices.ContainsFunc(s.live(), func(st *Story) bool { return st.stop(events.ReasonLostLanding) != nil }),
	}
	if s.Base.Rebasing != nil {
		l.Rebasing = s.Base.Rebasing.Message
	}
	return l
}

// BasesInUse returns the commits that live stories are pinned to, and the one that the next dispatch would pin.
func (s *State) BasesInUse() (bases []events.SHA) {
	if s.Base.Commit != "" {
		bases = append(bases, s.Base.Commit)
	}
	for _, st := range s.live() {
		if st.Work != nil && st.Work.Base.Commit != "" {
			bases = append(bases, st.Work.Base.Commit)
		}
	}
	return bases
}

// BoardPaths returns the path of every card.
func (s *State) BoardPaths() []string { return slices.Sorted(maps.Keys(s.Paths)) }

// Cards returns every card, in the order of their paths.
func (s *State) Cards() (cards []events.Card) {
	for _, st := range s.Stories {
		cards = append(cards, st.Cards...)
	}
	slices.SortFunc(cards, func(a, b events.Card) int { return cmp.Compare(a.Path, b.Path) })
	return cards
}

// Reopens returns the landed story that a new version of a card would reopen, or nil.
func (s *State) Reopens(card events.Card) *Story {
	st := s.Story(card.ID)
	if st == nil || st.Delivery == nil || !st.done() || !st.closed() || card.Status != events.StatusReady {
		return nil
	}
	return st
}

// CompareLandings returns the landed stories whose commits the base has lost, and those that it holds again.
func (s *State) CompareLandings(onBase map[events.SHA]bool) (lost, found []events.StoryID) {
	for _, st := range s.Stories {
		if st.Delivery == nil || st.Delivery.Excused {
			continue
		}
		switch held, missed := onBase[st.Delivery.Commit], st.stop(events.ReasonLostLanding) != nil; {
		case !held && !missed:
			lost = append(lost, st.ID)
		case held && missed:
			found = append(found, st.ID)
		}
	}
	slices.Sort(lost)
	slices.Sort(found)
	return lost, found
}
