package projections

import (
	"cmp"
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

func (s *State) applyToTrain(e events.Event) {
	if d, built := e.Data.(events.TrainBuilt); built {
		s.Train = &Train{ID: d.Train, Base: d.Base, Cars: slices.Clone(d.Cars)}
		s.fileUnderCars(e)
		return
	}
	t := s.Train
	if t == nil {
		return
	}
	switch d := e.Data.(type) {
	case events.GateResult:
		if d.Train == t.ID {
			s.fileUnderCars(e)
		}
	case events.TrainGated:
		s.fileUnderCars(e)
		s.trainGated(e, d)
	case events.TrainReturned:
		s.fileUnderCars(e)
		s.endTrain(e)
	case events.SwapIntent:
		s.fileUnderCars(e)
		t.Intent = &d
	case events.SwapLost:
		s.fileUnderCars(e)
		s.loseSwap(e, d)
	case events.Swapped:
		if t.Intent != nil {
			s.fileUnderCars(e)
			s.moveBase(e, t.Intent.To)
			s.Base.GateHasPassed, s.Base.Red, s.Base.LastSwap = true, nil, e.Seq
			s.overtake()
			t.Cars, t.Intent, t.Swapped = slices.Clone(t.Intent.Cars), nil, true
		}
	case events.Applied, events.Reverted:
		s.deliver(e)
	}
}

// fileUnderCars makes a train's event part of the history of each story in it.
func (s *State) fileUnderCars(e events.Event) {
	for _, car := range s.Train.Cars {
		if st := s.Story(car.Story); st != nil && car.Story != e.Story {
			st.Events = append(st.Events, e.Seq)
		}
	}
}

func (s *State) trainGated(e events.Event, d events.TrainGated) {
	t := s.Train
	green := min(max(d.Green, 0), len(t.Cars))
	if d.Blame != nil && green < len(t.Cars) {
		if st := s.carried(t.Cars[green]); st != nil {
			s.blame(e, st, d)
			s.touch(st)
		}
	}
	t.Cars, t.Gated = t.Cars[:green], true
	if green == 0 {
		s.endTrain(e)
	}
}

func (s *State) blame(e events.Event, st *Story, d events.TrainGated) {
	why := "it turns the gate red on top of " + s.Policy.Base
	if s.Base.Red != nil && d.Green == 0 {
		why = s.baseTrouble() + ", and stays red with it"
	}
	why = wording.WithExcerpt(why, d.Blame.Excerpt)
	switch w := st.Work; {
	case w.IsPlainRevert():
		s.failRevert(e, st, why)
	case d.Blame.Race:
		w.goRound(e)
		st.Since, w.LostRace, w.AfterTrain = e.Time, true, d.Train
		// The fleet's own landings cannot go on for ever, and losers go round one at a time, so each landing wastes at most one turn.
		if lostToStory := d.Green > 0 || s.Base.LastSwap > w.PinnedAt; !lostToStory {
			s.countContest(e, st, why)
		}
	default:
		w.Independent, w.MoveToTip, w.AfterTrain, w.Contests = true, true, d.Train, 0
		s.charge(e, st, why)
	}
}

// carried returns the story of a car, unless it has since left the candidate that the car holds.
func (s *State) carried(car events.Car) *Story {
	st := s.Story(car.Story)
	if st == nil || st.Work == nil || st.Work.Phase != PhaseAccepted || st.Work.Candidate.Commit != cmp.Or(car.Resolution, car.Candidate) {
		return nil
	}
	return st
}

// deliver folds the delivery record, or the revert, of one car that was swapped in.
func (s *State) deliver(e events.Event) {
	t := s.Train
	i := slices.IndexFunc(t.Cars, func(car events.Car) bool { return car.Story == e.Story })
	st := s.Story(e.Story)
	if i < 0 || st == nil || st.Work == nil {
		return
	}
	car, requeued := t.Cars[i], st.requeued()
	st.Landing = nil
	if !car.Revert {
		st.Landing = &LandingRecord{Commit: car.Commit, Seq: e.Seq, Wave: st.Work.Wave}
		s.Waves[st.Work.Wave].Landed = true
	}
	st.Work, st.Saved, st.Stops, st.PendingStatus, st.Since = nil, SavedWork{}, nil, nil, e.Time
	if car.BoardError != "" && !requeued {
		st.PendingStatus = &PendingStatus{Status: StatusAfter(car.Revert), Unwritable: !s.Policy.Board.OnForge(), Notice: Notice{Message: car.BoardError, Since: e.Time}}
	} else if car.Card != nil {
		s.changeCards([]events.Card{*car.Card}, []string{st.Card().Path})
		s.reviewQuestions(e, st)
	}
	if t.Cars = slices.Delete(t.Cars, i, i+1); len(t.Cars) == 0 {
		s.endTrain(e)
	}
}

// StatusAfter returns the status that the board is owed after a landing, or after a revert.
func StatusAfter(revert bool) events.Status {
	if revert {
		return events.StatusDraft
	}
	return events.StatusDone
}

func (s *State) endTrain(e events.Event) { s.Train, s.TrainEnded = nil, e.Time }
