package projections

import (
	"cmp"
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

func (f folder) applyToTrain() {
	if d, built := f.event.Data.(events.TrainBuilt); built {
		f.state.Train = &Train{ID: d.Train, Base: d.Base, Cars: slices.Clone(d.Cars)}
		f.addToCarHistories()
		return
	}
	t := f.state.Train
	if t == nil {
		return
	}
	switch d := f.event.Data.(type) {
	case events.GateResult:
		if d.Train == t.ID {
			f.addToCarHistories()
		}
	case events.TrainGated:
		f.addToCarHistories()
		f.trainGated(d)
	case events.TrainReturned:
		f.addToCarHistories()
		f.endTrain()
	case events.SwapIntent:
		f.addToCarHistories()
		t.Intent = &d
	case events.SwapLost:
		f.addToCarHistories()
		f.applySwapLost(d)
	case events.Swapped:
		if t.Intent != nil {
			f.addToCarHistories()
			f.moveBase(t.Intent.To)
			f.state.Base.GateHasPassed, f.state.Base.Red, f.state.Base.LastSwap = true, nil, f.event.Seq
			f.noteAcceptedPush()
			t.Cars, t.Intent, t.Swapped = slices.Clone(t.Intent.Cars), nil, true
		}
	case events.Applied, events.Reverted:
		f.recordLanding()
	}
}

// addToCarHistories makes a train's event part of the history of each story in it.
func (f folder) addToCarHistories() {
	for _, car := range f.state.Train.Cars {
		if st := f.state.Story(car.Story); st != nil && car.Story != f.event.Story {
			st.Events = append(st.Events, f.event.Seq)
		}
	}
}

func (f folder) trainGated(d events.TrainGated) {
	t := f.state.Train
	green := min(max(d.Green, 0), len(t.Cars))
	if d.Blame != nil && green < len(t.Cars) {
		if st := f.state.storyOfCar(t.Cars[green]); st != nil {
			f.blame(st, d)
			f.state.reindex(st)
		}
	}
	t.Cars, t.Gated = t.Cars[:green], true
	if green == 0 {
		f.endTrain()
	}
}

func (f folder) blame(st *Story, d events.TrainGated) {
	why := "it turns the gate red on top of " + f.state.Policy.Base
	if f.state.Base.Red != nil && d.Green == 0 {
		why = f.state.baseRedReason() + ", and stays red with it"
	}
	why = wording.WithExcerpt(why, d.Blame.Excerpt)
	switch w := st.Work; {
	case w.IsPlainRevert():
		f.failRevert(st, why)
	case d.Blame.Race:
		w.redoOnTip(f.event)
		st.Since, w.LostRace, w.AfterTrain = f.event.Time, true, d.Train
		// Losing to another story does not count towards a pause. The stories are finite, and the losers are redone
		// one at a time, so each landing wastes at most one turn.
		if lostToStory := d.Green > 0 || f.state.Base.LastSwap > w.PinnedAt; !lostToStory {
			f.countContest(st, why)
		}
	default:
		w.Independent, w.MoveToTip, w.AfterTrain, w.Contests = true, true, d.Train, 0
		f.useAttempt(st, why)
	}
}

// storyOfCar returns the story of a car, or nil if the car's commit is no longer that story's accepted candidate.
func (s *State) storyOfCar(car events.Car) *Story {
	st := s.Story(car.Story)
	if st == nil || st.Work == nil || st.Work.Phase != PhaseAccepted || st.Work.Candidate.Commit != cmp.Or(car.Resolution, car.Candidate) {
		return nil
	}
	return st
}

// recordLanding applies the applied or reverted event of one story in a train that has been swapped in.
func (f folder) recordLanding() {
	t := f.state.Train
	i := slices.IndexFunc(t.Cars, func(car events.Car) bool { return car.Story == f.event.Story })
	st := f.state.Story(f.event.Story)
	if i < 0 || st == nil || st.Work == nil {
		return
	}
	car, requeued := t.Cars[i], st.requeued()
	st.Landing = nil
	if !car.Revert {
		st.Landing = &LandingRecord{Commit: car.Commit, Seq: f.event.Seq, Wave: st.Work.Wave}
		f.state.Waves[st.Work.Wave].Landed = true
	}
	st.Work, st.Saved, st.Stops, st.PendingStatus, st.Since = nil, SavedWork{}, nil, nil, f.event.Time
	if car.BoardError != "" && !requeued {
		st.PendingStatus = &PendingStatus{Status: StatusAfter(car.Revert), Unwritable: !f.state.Policy.Board.OnForge(), Notice: Notice{Message: car.BoardError, Since: f.event.Time}}
	} else if car.Card != nil {
		f.changeCards([]events.Card{*car.Card}, []string{st.Card().Path})
		f.updateClarificationStop(st)
	}
	t.Cars = slices.Delete(t.Cars, i, i+1)
	if len(t.Cars) == 0 {
		f.endTrain()
	}
}

// StatusAfter returns the status that a story's card should have after a landing, or after a revert.
func StatusAfter(revert bool) events.Status {
	if revert {
		return events.StatusDraft
	}
	return events.StatusDone
}

func (f folder) endTrain() { f.state.Train, f.state.TrainEnded = nil, f.event.Time }
