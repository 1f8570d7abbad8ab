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

// A validator decides whether one event may follow the state. It changes nothing.
type validator struct {
	state *State
	event events.Event
}

// Check returns an error, marked ErrRefused, if e may not be appended now. Every append goes through Check, whoever
// makes it, so this is where Landfall's promises are enforced. P1 to P9 in comments are their numbers; package
// invariants checks them a second time.
func (s *State) Check(e events.Event) error {
	if _, opens := e.Data.(events.Opened); opens != (s.Head.Seq == 0) {
		return refusef("the first event must open the log, and no later event may")
	}
	st := s.Story(e.Story)
	if e.Story != "" && st == nil {
		return s.unknownStory(e.Story)
	}
	v := validator{state: s, event: e}
	if err := v.checkFence(); err != nil {
		return err
	}
	for _, t := range s.subsystems() {
		if err := t.check(s, e); err != nil {
			return err
		}
	}
	switch d := e.Data.(type) {
	case events.Observed:
		if d.Since != s.Base.Seen || s.Train.swapping() {
			return refusef("the base has moved since it was observed")
		}
	case events.TranscriptsDropped:
		if !e.ByPerson() || len(d.Blobs) == 0 {
			return refusef("only a person drops transcripts, and must name them")
		}
	case events.Dispatch:
		return v.checkDispatch(st, d)
	case events.Handoff:
		return v.checkCandidate(st, d.Commit)
	case events.Verdict:
		return v.checkCandidate(st, d.Commit)
	case events.TrainBuilt, events.TrainReturned, events.SwapIntent, events.Swapped, events.Applied, events.Reverted:
		return v.checkTrain()
	default:
		return v.checkPersonEvent(st)
	}
	return nil
}

// checkFence enforces the fencing token: a job starts only once, and its events are accepted only under the token of
// that start.
func (v validator) checkFence() error {
	if d, starts := v.event.Data.(events.Started); starts {
		if job, ok := v.state.Startable(v.event.Job, v.event.Time); !ok || job.Kind != d.Kind || job.Lane != d.Lane || job.Story != v.event.Story {
			return refusef("job %s is not waiting to start", v.event.Job)
		}
		return nil
	}
	if v.event.Job == "" && !endsJob(v.event.Data) {
		return nil
	}
	if running := v.state.Running[v.event.Job]; running == nil || running.Token != v.event.Run {
		return refusef("run %d of job %s has ended or been superseded", v.event.Run, v.event.Job)
	}
	return nil
}

func (v validator) checkDispatch(st *Story, d events.Dispatch) error {
	if st == nil || !v.state.dispatchable(st) {
		return refusef("%s is not ready to be dispatched", v.event.Story)
	}
	if d.Base != v.state.Base.Commit || d.Contract.Digest() != st.Card().Digest() {
		return refusef("the base or %s has changed since the dispatch was planned", v.event.Story)
	}
	if n := len(v.state.Waves); v.event.Wave != v.state.newWaveID(n+1) && (n == 0 || v.event.Wave != v.state.Waves[n-1].ID) {
		return refusef("%s is not the next wave", v.event.Wave)
	}
	if wait := v.state.scheduler(v.event.Time).dispatchWait(st, v.state.claimants()); wait != nil {
		return refusef("%s is held: %s", v.event.Story, wait.Message)
	}
	return nil
}

// checkCandidate refuses a handoff or a verdict for any commit but the one that its job was started for.
func (v validator) checkCandidate(st *Story, commit events.SHA) error {
	if job := v.state.Running[v.event.Job]; st == nil || v.state.Story(job.Story) != st {
		return refusef("job %s is not for the story %q", v.event.Job, v.event.Story)
	}
	if v.state.StillWanted(v.event.Job, v.event.Run) && st.Work.Candidate.Commit != commit {
		return refusef("%s is not the candidate of %s", commit.Short(), st.ID)
	}
	return nil
}

func (v validator) checkTrain() error {
	t := v.state.Train
	switch d := v.event.Data.(type) {
	case events.TrainBuilt:
		if t != nil || len(d.Cars) == 0 {
			return refusef("a train needs at least one story, and no other train under way")
		}
	case events.TrainReturned:
		if t == nil || t.swapping() {
			return refusef("train %s cannot be returned now", d.Train)
		}
	case events.SwapIntent:
		return v.checkSwap(d)
	case events.Swapped:
		if t == nil || t.Intent == nil || t.ID != d.Train {
			return refusef("no swap of train %s was intended", d.Train)
		}
	default:
		if t == nil || !t.Swapped || !t.contains(v.event.Story) {
			return refusef("no swap has landed %s", v.event.Story)
		}
	}
	return nil
}

// checkSwap enforces P1, P3 and P8 before the base moves: the new tree is green, and every story in the train has its
// handoff, its passing verdict and any approval that it needs.
func (v validator) checkSwap(d events.SwapIntent) error {
	t := v.state.Train
	if t == nil || t.ID != d.Train || !t.Gated || t.swapping() {
		return refusef("train %s is not waiting to be applied", d.Train)
	}
	if !slices.EqualFunc(d.Cars, t.Cars, func(a, b events.Car) bool {
		return a.Story == b.Story && a.Candidate == b.Candidate && a.Resolution == b.Resolution
	}) {
		return refusef("these are not the stories of train %s", d.Train)
	}
	if d.From != v.state.Base.Commit {
		return refusef("%s has moved from %s", v.state.Policy.Base, d.From.Short())
	}
	if !v.state.Tally(d.To.Tree).Green() {
		return refusef("the tree of %s has not passed the gate", d.To.Commit.Short())
	}
	if wait := v.state.stageWait(events.Stage(events.Applies)); wait != nil {
		return refusef("%s", wait.Message)
	}
	return v.state.checkCars()
}

// checkCars returns an error for the first story in the train that may no longer land.
func (s *State) checkCars() error {
	for _, car := range s.Train.Cars {
		st := s.storyOfCar(car)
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
