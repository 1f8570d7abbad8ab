package projections

import (
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// ErrRefused marks an event that may not follow the state.
var ErrRefused = errors.New("refused by the log")

func refusef(format string, args ...any) error {
	return errors.Mark(errors.Newf(format, args...), ErrRefused)
}

// Check reports whether e may be appended now. Every append passes through it,
// whoever asks, so it is where the promises about the log are kept.
func (s *State) Check(e events.Event) error {
	if _, opens := e.Data.(events.Opened); opens != (s.Head.Seq == 0) {
		return refusef("a log is opened once, by its first event")
	}
	st := s.Story(e.Story)
	if e.Story != "" && st == nil {
		return s.unknownStory(e.Story)
	}
	if err := s.checkFence(e); err != nil {
		return err
	}
	for _, t := range s.tracks() {
		if err := t.check(s, e); err != nil {
			return err
		}
	}
	switch d := e.Data.(type) {
	case events.Observed:
		if d.Since != s.Base.Seen || s.Train.swapping() {
			return refusef("the base has moved since it was observed")
		}
	case events.Dispatch:
		return s.checkDispatch(e, st, d)
	case events.Handoff:
		return s.checkCandidate(e, st, d.Commit)
	case events.Verdict:
		return s.checkCandidate(e, st, d.Commit)
	case events.TrainBuilt, events.TrainReturned, events.SwapIntent, events.Swapped, events.Applied, events.Reverted:
		return s.checkTrain(e)
	default:
		return s.checkDecision(e, st)
	}
	return nil
}

// checkFence lets a job start once, and takes its events only from the run that holds it.
func (s *State) checkFence(e events.Event) error {
	if d, starts := e.Data.(events.Started); starts {
		if job, ok := s.Startable(e.Job, e.Time); !ok || job.Kind != d.Kind || job.Lane != d.Lane || job.Story != e.Story {
			return refusef("job %s is not waiting to start", e.Job)
		}
		return nil
	}
	if e.Job == "" && !endsRun(e.Data) {
		return nil
	}
	if run := s.Running[e.Job]; run == nil || run.Token != e.Run {
		return refusef("run %d of job %s has ended or been superseded", e.Run, e.Job)
	}
	return nil
}

func (s *State) checkDispatch(e events.Event, st *Story, d events.Dispatch) error {
	if st == nil || !s.dispatchable(st) {
		return refusef("%s is not ready to be dispatched", e.Story)
	}
	if d.Base != s.Base.Commit || d.Contract.Digest() != st.Card().Digest() {
		return refusef("the base or %s has changed since the dispatch was planned", e.Story)
	}
	if n := len(s.Waves); e.Wave != s.newWaveID(n+1) && (n == 0 || e.Wave != s.Waves[n-1].ID) {
		return refusef("%s is not the next wave", e.Wave)
	}
	if wait := s.dispatchWait(st, s.claimants(), e.Time); wait != nil {
		return refusef("%s is held: %s", e.Story, wait.Message)
	}
	return nil
}

// checkCandidate binds a handoff or a verdict to the commit that its job was for.
func (s *State) checkCandidate(e events.Event, st *Story, commit events.SHA) error {
	if run := s.Running[e.Job]; st == nil || s.Story(run.Story) != st {
		return refusef("job %s is not for the story %q", e.Job, e.Story)
	}
	if s.StillWanted(e.Job, e.Run) && st.Work.Candidate.Commit != commit {
		return refusef("%s is not the candidate of %s", commit.Short(), st.ID)
	}
	return nil
}

func (s *State) checkTrain(e events.Event) error {
	t := s.Train
	switch d := e.Data.(type) {
	case events.TrainBuilt:
		if t != nil || len(d.Cars) == 0 {
			return refusef("a train needs cars, and a free track")
		}
	case events.TrainReturned:
		if t == nil || t.swapping() {
			return refusef("train %s cannot be returned now", d.Train)
		}
	case events.SwapIntent:
		return s.checkSwap(d)
	case events.Swapped:
		if t == nil || t.Intent == nil || t.ID != d.Train {
			return refusef("no swap of train %s was intended", d.Train)
		}
	default:
		if t == nil || !t.Swapped || !t.carries(e.Story) {
			return refusef("no swap has landed %s", e.Story)
		}
	}
	return nil
}

// checkSwap keeps P1, P3 and P8: the tree is green, and every car is a commit
// with its handoff, its verdict and whatever approval it needs.
func (s *State) checkSwap(d events.SwapIntent) error {
	t := s.Train
	if t == nil || t.ID != d.Train || !t.Gated || t.swapping() {
		return refusef("train %s is not waiting to be applied", d.Train)
	}
	if !slices.EqualFunc(d.Cars, t.Cars, func(a, b events.Car) bool {
		return a.Story == b.Story && a.Candidate == b.Candidate && a.Resolution == b.Resolution
	}) {
		return refusef("these are not the cars of train %s", d.Train)
	}
	if d.From != s.Base.Commit {
		return refusef("%s has moved from %s", s.Policy.Base, d.From.Short())
	}
	if !s.Tally(d.To.Tree).Green() {
		return refusef("the tree of %s has not passed the gate", d.To.Commit.Short())
	}
	if wait := s.stageWait(events.Stage(events.Applies)); wait != nil {
		return refusef("%s", wait.Message)
	}
	return s.checkCars()
}

// checkCars reports the first car of the train that may no longer land.
func (s *State) checkCars() error {
	for _, car := range s.Train.Cars {
		st := s.carried(car)
		if st == nil {
			return refusef("%s was withdrawn or changed", car.Story)
		}
		if wait := s.landingWait(st); wait != nil {
			return refusef("%s may not land: %s", car.Story, wait.Message)
		}
	}
	return nil
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
