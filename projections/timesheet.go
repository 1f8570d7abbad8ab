package projections

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"landfall/events"
)

// What a story's time went on while a job ran for it. Any other WaitCode is a wait.
const (
	DoingTurn   = WaitCode(PhaseTurn)
	DoingVerify = WaitCode(PhaseVerify)
	DoingJudge  = WaitCode(PhaseJudge)
	// DoingLand is the time on a train: being gated, and swapped in.
	DoingLand WaitCode = "land"
)

// A Timesheet knows what every story is doing, as of the last event.
//
// It counts the stories in each posture, and an event re-examines only those
// that it can have changed. What holds a whole phase, such as a red base, is
// kept once and applied to the counts, so that no event has to visit every story.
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

// A Activity is what a story's time goes on. Next is set if a hold on that phase would be the real reason.
type Activity struct {
	Code WaitCode
	Next Phase
}

// A Hold keeps every job of a phase from starting, until a time if it has one.
type Hold struct {
	Code  WaitCode
	Until time.Time
}

// within returns for how much of a stretch of time the hold lasts.
func (h Hold) within(from, to time.Time) time.Duration {
	if h.Code == "" {
		return 0
	}
	if !h.Until.IsZero() {
		to = earliest(to, h.Until)
	}
	return max(0, to.Sub(from))
}

func (t *Timesheet) busy() bool { return len(t.Counts)+len(t.Holds) > 0 }

// enter adds to a period a stretch of time in which no event came.
func (t *Timesheet) enter(p *Period, from, to time.Time) {
	for posture, n := range t.Counts {
		hold := t.Holds[posture.Next]
		held := hold.within(from, to)
		if held > 0 {
			p.Stories[hold.Code] += held * time.Duration(n)
		}
		if rest := to.Sub(from) - held; rest > 0 {
			p.Stories[posture.Code] += rest * time.Duration(n)
		}
	}
	if len(t.Holds) == 0 {
		return
	}
	longest := map[WaitCode]time.Duration{}
	for _, hold := range t.Holds {
		longest[hold.Code] = max(longest[hold.Code], hold.within(from, to))
	}
	for code, held := range longest {
		if held > 0 {
			p.Fleet[code] += held
		}
	}
}

func (t *Timesheet) follow(s *State, e events.Event) {
	if t.Activities == nil {
		t.Activities, t.Counts = map[events.StoryKey]Activity{}, map[Activity]int{}
		t.Holds, t.Accepted = map[Phase]Hold{}, map[events.StoryKey]bool{}
	}
	for _, key := range t.concerned(s, e) {
		if st := s.Stories[key]; st != nil {
			t.set(key, s.posture(st))
		}
	}
	for _, phase := range [...]Phase{PhaseTurn, PhaseVerify, PhaseJudge, PhaseAccepted} {
		if wait := s.phaseWait(phase); wait != nil {
			t.Holds[phase] = Hold{Code: wait.Code, Until: wait.Until}
		} else {
			delete(t.Holds, phase)
		}
	}
}

// concerned returns the stories whose posture an event may have changed.
func (t *Timesheet) concerned(s *State, e events.Event) (keys []events.StoryKey) {
	cars := 0
	if s.Train != nil {
		cars = len(s.Train.Cars)
	}
	var everyone, funnel bool
	switch d := e.Data.(type) {
	case events.Observed:
		for _, card := range d.Cards {
			keys = append(keys, card.ID.Key())
		}
		for _, id := range slices.Concat(d.Lost, d.Found) {
			keys = append(keys, id.Key())
		}
		everyone, funnel = len(d.Cards)+len(d.Removed) > 0, true
	case events.Configured, events.Resumed, events.Cancelled:
		everyone = true
	case events.Refusal, events.Verdict, events.Rejection, events.Escalate, events.Paused, events.BaseChecked, events.TrainGated:
		funnel = true
	}
	if everyone {
		keys = slices.AppendSeq(keys, maps.Keys(t.Activities))
	} else if funnel || cars != t.Cars {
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
	if t.Counts[was]--; t.Counts[was] <= 0 {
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

// posture is the zero Posture for a story that is neither dispatched nor stopped.
func (s *State) posture(st *Story) Activity {
	w := st.Work
	switch {
	case len(st.Stops) > 0:
		return Activity{Code: WaitCode(cmp.Or(st.stop(events.ReasonBlocked), st.Stops[0]).Reason)}
	case w == nil:
		return Activity{}
	case s.needsApproval(w):
		return Activity{Code: WaitApproval}
	case s.Train.carries(st.ID) && w.Phase == PhaseAccepted:
		if s.Train.Gated && (s.Base.Rebasing != nil || s.PausedStages[events.Stage(events.Applies)] != nil) {
			return Activity{Code: WaitTrain, Next: w.Phase}
		}
		return Activity{Code: DoingLand}
	case w.Phase == PhaseAccepted:
		return Activity{Code: cmp.Or(s.landingWait(st), &Wait{Code: WaitTrain}).Code, Next: w.Phase}
	case s.runOf(st) != nil:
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
func (s *State) phaseWait(phase Phase) *Wait {
	var red *Wait
	if s.Base.Red != nil {
		red = s.baseRedWait()
	}
	switch phase {
	case PhaseTurn:
		return s.turnWait(false, s.Time)
	case PhaseVerify:
		return cmp.Or(s.stageWait(events.Stage(events.Reviews)), red)
	case PhaseJudge:
		return cmp.Or(s.stageWait(events.Stage(events.Reviews)), red, s.spendWait(s.Policy.Judge.Bridge, s.Time))
	default:
		if s.Base.Rebasing != nil {
			return &Wait{Code: WaitRebase}
		}
		return cmp.Or(s.stageWait(events.Stage(events.Integrations)), s.stageWait(events.Stage(events.Applies)), red)
	}
}
