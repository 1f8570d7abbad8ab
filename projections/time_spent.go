package projections

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"landfall/events"
)

// The activities in which a job is running for a story. Every other WaitCode is time spent waiting.
const (
	DoingTurn   = WaitCode(PhaseTurn)
	DoingVerify = WaitCode(PhaseVerify)
	DoingJudge  = WaitCode(PhaseJudge)
	// DoingLand is the time in a train, being gated and swapped in.
	DoingLand WaitCode = "land"
)

// A Timesheet tracks what every story is doing as of the last event, so that the time until the next event can be
// added to the totals.
//
// It counts the stories in each activity, and an event re-examines only the stories that it can have changed. A
// condition that holds a whole phase, such as a red base, is stored once and applied to the counts, so that no event
// has to visit every story.
type Timesheet struct {
	At         time.Time
	Activities map[events.StoryKey]Activity
	Counts     map[Activity]int
	// Holds has, for each phase, what keeps its jobs from starting.
	Holds map[Phase]Hold
	// Accepted holds the accepted stories that need no person, and Cars the size of the train when they were examined.
	Accepted map[events.StoryKey]bool
	Cars     int
}

// An Activity is what a story's time is spent on. If Next is set and that phase has a Hold, the time is counted under
// the hold's code.
type Activity struct {
	Code WaitCode
	Next Phase
}

// A Hold keeps every job of a phase from starting, until a time if it has one.
type Hold struct {
	Code  WaitCode
	Until time.Time
}

// overlap returns how much of the time between from and to the hold covers.
func (h Hold) overlap(from, to time.Time) time.Duration {
	if h.Code == "" {
		return 0
	}
	if !h.Until.IsZero() {
		to = earliest(to, h.Until)
	}
	return max(0, to.Sub(from))
}

func (t *Timesheet) busy() bool { return len(t.Counts)+len(t.Holds) > 0 }

// addTime adds the time between from and to, in which no event was appended, to a period.
func (t *Timesheet) addTime(p *Period, from, to time.Time) {
	for activity, n := range t.Counts {
		hold := t.Holds[activity.Next]
		held := hold.overlap(from, to)
		if held > 0 {
			p.Stories[hold.Code] += held * time.Duration(n)
		}
		if rest := to.Sub(from) - held; rest > 0 {
			p.Stories[activity.Code] += rest * time.Duration(n)
		}
	}
	if len(t.Holds) == 0 {
		return
	}
	longest := map[WaitCode]time.Duration{}
	for _, hold := range t.Holds {
		longest[hold.Code] = max(longest[hold.Code], hold.overlap(from, to))
	}
	for code, held := range longest {
		if held > 0 {
			p.Fleet[code] += held
		}
	}
}

func (t *Timesheet) update(s *State, e events.Event) {
	if t.Activities == nil {
		t.Activities, t.Counts = map[events.StoryKey]Activity{}, map[Activity]int{}
		t.Holds, t.Accepted = map[Phase]Hold{}, map[events.StoryKey]bool{}
	}
	for _, key := range t.affectedBy(s, e) {
		if st := s.Stories[key]; st != nil {
			t.set(key, activityOf(s, st))
		}
	}
	for _, phase := range [...]Phase{PhaseTurn, PhaseVerify, PhaseJudge, PhaseAccepted} {
		if wait := phaseWait(s, phase); wait != nil {
			t.Holds[phase] = Hold{Code: wait.Code, Until: wait.Until}
		} else {
			delete(t.Holds, phase)
		}
	}
}

// affectedBy returns the stories whose activity an event may have changed.
func (t *Timesheet) affectedBy(s *State, e events.Event) (keys []events.StoryKey) {
	cars := 0
	if s.Train != nil {
		cars = len(s.Train.Cars)
	}
	var everyone, accepted bool
	switch d := e.Data.(type) {
	case events.Observed:
		for _, card := range d.Cards {
			keys = append(keys, card.ID.Key())
		}
		for _, id := range slices.Concat(d.Lost, d.Found) {
			keys = append(keys, id.Key())
		}
		everyone, accepted = len(d.Cards)+len(d.Removed) > 0, true
	case events.Configured, events.Resumed, events.Cancelled:
		everyone = true
	case events.Refusal, events.Verdict, events.Rejection, events.Escalate, events.Paused, events.BaseChecked, events.TrainGated:
		accepted = true
	}
	if everyone {
		keys = slices.AppendSeq(keys, maps.Keys(t.Activities))
	} else if accepted || cars != t.Cars {
		keys = slices.AppendSeq(keys, maps.Keys(t.Accepted))
	}
	t.Cars = cars
	if e.Story == "" {
		return keys
	}
	if st := s.Story(e.Story); st != nil && st.Work != nil && st.Work.Revert == nil {
		return append(keys, s.Waves[st.Work.Wave].Stories...)
	}
	return append(keys, e.Story.Key())
}

func (t *Timesheet) set(key events.StoryKey, now Activity) {
	was := t.Activities[key]
	if was == now {
		return
	}
	t.Counts[was]--
	if t.Counts[was] <= 0 {
		delete(t.Counts, was)
	}
	delete(t.Activities, key)
	delete(t.Accepted, key)
	if now == (Activity{}) {
		return
	}
	t.Activities[key] = now
	t.Counts[now]++
	if now.Next == PhaseAccepted || now.Code == DoingLand {
		t.Accepted[key] = true
	}
}

// activityOf returns what a story's time is spent on. It is zero for a story that is neither dispatched nor stopped.
func activityOf(s *State, st *Story) Activity {
	w := st.Work
	switch {
	case len(st.Stops) > 0:
		return Activity{Code: WaitCode(cmp.Or(st.stopFor(events.ReasonBlocked), st.Stops[0]).Reason)}
	case w == nil:
		return Activity{}
	case s.needsApproval(w):
		return Activity{Code: WaitApproval}
	case s.Train.contains(st.ID) && w.Phase == PhaseAccepted:
		if s.Train.Gated && (s.Base.Rebasing != nil || s.PausedStages[events.Stage(events.Applies)] != nil) {
			return Activity{Code: WaitTrain, Next: w.Phase}
		}
		return Activity{Code: DoingLand}
	case w.Phase == PhaseAccepted:
		return Activity{Code: cmp.Or(s.landingWait(st), &Wait{Code: WaitTrain}).Code, Next: w.Phase}
	case s.runningJobOf(st) != nil:
		return Activity{Code: WaitCode(w.Phase)}
	case w.Retry.Total > 0:
		return Activity{Code: WaitBackoff, Next: w.Phase}
	case w.Phase == PhaseJudge && s.barrierWait(st, "", PhaseTurn, PhaseVerify) != nil:
		return Activity{Code: WaitBarrier, Next: w.Phase}
	default:
		return Activity{Code: WaitQueued, Next: w.Phase}
	}
}

// phaseWait says why no story's job of a phase may start.
func phaseWait(s *State, phase Phase) *Wait {
	var red *Wait
	if s.Base.Red != nil {
		red = s.baseRedWait()
	}
	switch phase {
	case PhaseTurn:
		return s.scheduler(s.Time).turnWait(false)
	case PhaseVerify:
		return cmp.Or(s.stageWait(events.Stage(events.Reviews)), red)
	case PhaseJudge:
		return cmp.Or(s.stageWait(events.Stage(events.Reviews)), red, s.scheduler(s.Time).spendWait(s.Policy.Judge.Bridge))
	default:
		if s.Base.Rebasing != nil {
			return &Wait{Code: WaitRebase}
		}
		return cmp.Or(s.stageWait(events.Stage(events.Integrations)), s.stageWait(events.Stage(events.Applies)), red)
	}
}
