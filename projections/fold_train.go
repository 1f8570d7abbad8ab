package projections

import (
	"cmp"
	"slices"

	"landfall/events"
	"landfall/projections/evidence"
	"landfall/projections/wording"
)

func (r reducer) applyToTrain() {
	if d, built := r.event.Data.(events.TrainBuilt); built {
		r.state.Train = &Train{ID: d.Train, Base: d.Base, Cars: slices.Clone(d.Cars)}
		r.addToCarHistories()
		return
	}
	t := r.state.Train
	if t == nil {
		return
	}
	switch d := r.event.Data.(type) {
	case events.GateResult:
		if d.Train == t.ID {
			r.addToCarHistories()
		}
	case events.TrainGated:
		r.addToCarHistories()
		r.trainGated(d)
	case events.TrainReturned:
		r.addToCarHistories()
		r.endTrain()
	case events.SwapIntent:
		r.addToCarHistories()
		t.Intent = &d
	case events.SwapLost:
		r.addToCarHistories()
		r.applySwapLost(d)
	case events.Swapped:
		if t.Intent != nil {
			r.addToCarHistories()
			r.moveBase(t.Intent.To)
			r.state.Base.GateHasPassed, r.state.Base.Red, r.state.Base.LastSwap = true, nil, r.event.Seq
			r.noteAcceptedPush()
			t.Cars, t.Intent, t.Swapped = slices.Clone(t.Intent.Cars), nil, true
		}
	case events.Applied, events.Reverted:
		r.recordLanding()
	}
}

// addToCarHistories makes a train's event part of the history of each story in it.
func (r reducer) addToCarHistories() {
	for _, car := range r.state.Train.Cars {
		if st := r.state.Story(car.Story); st != nil && car.Story != r.event.Story {
			st.Events = append(st.Events, r.event.Seq)
		}
	}
}

func (r reducer) trainGated(d events.TrainGated) {
	t := r.state.Train
	green := min(max(d.Green, 0), len(t.Cars))
	atFault := green
	if d.Blame != nil {
		atFault = slices.IndexFunc(t.Cars, func(car events.Car) bool { return car.Story == d.Blame.Story })
	}
	r.state.LeftOfTrain = nil
	for i, car := range t.Cars {
		if atFault > green && i != atFault {
			r.state.LeftOfTrain = append(r.state.LeftOfTrain, car.Story)
		}
	}
	if (d.Blame != nil || d.Hold != nil) && atFault >= green && atFault < len(t.Cars) {
		if st := r.state.storyOfCar(t.Cars[atFault]); st != nil {
			if d.Hold != nil {
				r.hold(st, d.Hold)
			} else {
				r.blame(st, d.Blame, t.Cars[:atFault])
			}
			r.state.reindex(st)
		}
	}
	t.Cars, t.Gated = t.Cars[:green], true
	if green == 0 {
		r.endTrain()
	}
}

// hold makes a story wait for a person, because its train has lost tests with it.
func (r reducer) hold(st *Story, d *events.Hold) {
	c := &st.Work.Candidate
	c.LostTests, c.Accounted = evidence.DescribeLost(d.Lost), slices.Concat(c.Accounted, d.Accounted)
	c.Approved, c.ApprovalRequested = false, false
	st.Work.Independent, st.Since = true, r.event.Time
}

// blame sends a story back to its worker, to be redone once the stories ahead of it in its train have landed.
func (r reducer) blame(st *Story, d *events.Blame, ahead []events.Car) {
	why := "it turns the gate red on top of " + r.state.Policy.Base
	if r.state.Base.Red != nil && len(ahead) == 0 {
		why = r.state.baseRedReason() + ", and still fails with this story"
	}
	why = wording.WithExcerpt(why, d.Excerpt)
	st.Work.After = nil
	for _, car := range ahead {
		st.Work.After = append(st.Work.After, car.Story)
	}
	switch w := st.Work; {
	case w.IsPlainRevert():
		r.failRevert(st, why)
	case d.Race:
		w.redoOnTip(r.event)
		st.Since, w.LostRace = r.event.Time, true
		// Losing to another story does not count towards a pause. The stories are finite, and the losers are redone
		// one at a time, so each landing wastes at most one turn.
		if lostToStory := len(ahead) > 0 || r.state.Base.LastSwap > w.PinnedAt; !lostToStory {
			r.countContest(st, why)
		}
	default:
		w.Independent, w.MoveToTip, w.Contests = true, true, 0
		r.useAttempt(st, why)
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
func (r reducer) recordLanding() {
	t := r.state.Train
	i := slices.IndexFunc(t.Cars, func(car events.Car) bool { return car.Story == r.event.Story })
	st := r.state.Story(r.event.Story)
	if i < 0 || st == nil || st.Work == nil {
		return
	}
	car, requeued := t.Cars[i], st.requeued()
	st.Landing = nil
	if !car.Revert {
		st.Landing = &LandingRecord{Commit: car.Commit, Began: st.Work.Began, Seq: r.event.Seq, Wave: st.Work.Wave}
		r.state.Waves[st.Work.Wave].Landed = true
	}
	st.Work, st.Saved, st.Stops, st.PendingStatus, st.Since = nil, SavedWork{}, nil, nil, r.event.Time
	if car.BoardError != "" && !requeued {
		st.PendingStatus = &PendingStatus{
			Status: StatusAfter(car.Revert), Unwritable: r.state.Policy.Board.InRepository(),
			Notice: Notice{Message: car.BoardError, Since: r.event.Time},
		}
	} else if car.Card != nil {
		r.changeCards([]events.Card{*car.Card}, []string{st.Card().Path})
		r.updateClarificationStop(st)
	}
	t.Cars = slices.Delete(t.Cars, i, i+1)
	if len(t.Cars) == 0 {
		r.endTrain()
	}
}

// StatusAfter returns the status that a story's card should have after a landing, or after a revert.
func StatusAfter(revert bool) events.Status {
	if revert {
		return events.StatusDraft
	}
	return events.StatusDone
}

func (r reducer) endTrain() { r.state.Train, r.state.TrainEnded = nil, r.event.Time }
