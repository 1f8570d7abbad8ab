package projections

import (
	"fmt"
	"slices"
	"time"

	"landfall/events"
)

// A RunningJob is a job that has started and not ended.
type RunningJob struct {
	Job
	// Token is the started event. The log takes events of this job under no other.
	Token   events.Seq
	Since   time.Time
	Machine string
	// Branch will hold the work of a worker's turn.
	Branch string
}

// JobKindState is what is tracked for one kind of job.
type JobKindState struct {
	// Step and Retry serve the kinds that belong to no story, as Work's do for the others.
	Step  events.Seq
	Retry Retry
	// Streak is the faults of one kind since a job of this kind last came through.
	Streak FaultStreak
	// LastDuration is how long the last one that came through ran.
	LastDuration time.Duration
}

// A FaultStreak is a series of like faults, and the stories that met them.
type FaultStreak struct {
	Kind    events.FaultKind
	Count   int
	Stories []events.StoryID
}

// A Retry is the back-off of one job after faults.
type Retry struct {
	Fault events.Fault
	// SameKind counts the last faults that were of one kind, and Total all since the job last came through.
	SameKind, Total int
	Since, Until    time.Time
}

const (
	firstBackoff = time.Second
	// providerBackoff is longer, since an outage of a model's service outlasts a few seconds.
	providerBackoff = 30 * time.Second
	maxBackoff      = 5 * time.Minute
	// unknownReset is how long a usage limit holds when the program names no time.
	unknownReset = 15 * time.Minute
	// minReset keeps a reset time that has already passed from causing a tight loop.
	minReset = time.Second
	// mixedFaults pauses a job whose faults alternate, at this multiple of the limit for like ones.
	mixedFaults = 3
)

func (r *Retry) fail(now time.Time, fault events.Fault) {
	if fault.Kind != r.Fault.Kind {
		r.SameKind = 0
	}
	delay := firstBackoff
	if fault.Kind == events.FaultProvider {
		delay = providerBackoff
	}
	delay = min(delay<<min(2*r.Total, 16), maxBackoff)
	r.Fault, r.Since, r.Until = fault, now, now.Add(delay)
	r.SameKind++
	r.Total++
}

func (s *State) kind(kind events.JobKind) *JobKindState {
	if s.JobKinds[kind] == nil {
		s.JobKinds[kind] = &JobKindState{}
	}
	return s.JobKinds[kind]
}

// peek returns what is tracked for a kind of job, without adding to the state.
func (s *State) peek(kind events.JobKind) JobKindState {
	if k := s.JobKinds[kind]; k != nil {
		return *k
	}
	return JobKindState{}
}

// endsRun reports whether an event is the outcome of its job.
func endsRun(data events.Data) bool {
	_, ends := data.(events.Outcome)
	return ends
}

func (s *State) running(lane events.Lane) (n int) {
	for _, run := range s.Running {
		if run.Lane == lane {
			n++
		}
	}
	return n
}

func (s *State) startRun(e events.Event, d events.Started) {
	run := &RunningJob{
		Job:   Job{ID: e.Job, Kind: d.Kind, Lane: d.Lane, Story: e.Story, Wave: e.Wave},
		Token: e.Seq, Since: e.Time, Machine: d.Machine,
	}
	s.Running[e.Job] = run
	s.PeakRunning[d.Lane] = max(s.PeakRunning[d.Lane], s.running(d.Lane))
	st := s.Story(e.Story)
	if st == nil || st.Work == nil || st.Work.IsPlainRevert() {
		return
	}
	st.Since = e.Time
	if w := st.Work; d.Kind == events.JobTurn {
		run.Branch = s.takeBranch(e, w)
		st.Attempts++
		if w.MoveToTip {
			w.Base, w.PinnedAt, w.MoveToTip = s.Base.Tip, e.Seq, false
		}
	}
}

// takeBranch names the branch of the turn that e starts.
func (s *State) takeBranch(e events.Event, w *Work) string {
	if w.Revert != nil {
		return s.branchName(revertWave, "worker", int(e.Seq))
	}
	wave := s.Waves[w.Wave]
	wave.Branches++
	return s.branchName(wave.ID, "worker", wave.Branches)
}

// endRun folds a job's outcome. What it spent always counts; what it found
// counts only if the story still waits for this very job.
func (s *State) endRun(e events.Event, run *RunningJob, st *Story) {
	delete(s.Running, run.ID)
	if run.Story == "" {
		st = nil
		s.kind(run.Kind).Step = e.Seq
	}
	turn, fault := events.TurnOf(e.Data), faultOf(e.Data)
	_, interrupted := e.Data.(events.Interrupted)
	_, returned := e.Data.(events.TrainReturned)
	cutShort := interrupted || fault != nil || turn != nil && turn.Ending.CutShort()
	if cutShort && st != nil && run.Kind == events.JobTurn {
		st.Attempts--
	}
	var flaky *Story
	if cutShort && run.Kind == events.JobIntegrate && s.Train != nil && !s.Train.Gated {
		if fault != nil && fault.Kind == events.FaultFlake && len(s.Train.Cars) > 0 {
			// The first car would lead every later train too, so it is what must step aside if this goes on.
			flaky = s.carried(s.Train.Cars[0])
		}
		s.endTrain(e)
	}

	if receipt, ok := e.Data.(events.Receipt); ok && st != nil {
		st.save(receipt)
	}
	current := st != nil && st.Work != nil && s.JobOf(st).ID == run.ID
	if current {
		s.advance(e, st)
	}
	if turn != nil {
		s.spend(e, st, turn)
	}
	switch {
	case fault != nil && fault.Kind == events.FaultUsageLimit && turn != nil:
		s.limit(e, turn.Bridge, *fault)
	case flaky != nil:
		s.kind(run.Kind).Retry.fail(e.Time, *fault)
		s.fault(e, run, flaky, *fault)
		s.touch(flaky)
	case fault != nil && (current && st.Work != nil || run.Story == ""):
		s.fault(e, run, st, *fault)
	case run.Kind == events.JobApply && returned && s.Train != nil && s.Train.PushRefused:
		// The back-off stands, or trains that the remote turns down would take turns without a rest.
	case !cutShort:
		k := s.kind(run.Kind)
		k.Retry, k.Streak, k.LastDuration = Retry{}, FaultStreak{}, e.Time.Sub(run.Since)
	}
}

func faultOf(data events.Data) *events.Fault {
	switch d := data.(type) {
	case events.Receipt:
		return d.Fault
	case events.SwapLost:
		return d.Fault
	case events.Failure:
		return &d.Fault
	default:
		return nil
	}
}

func (s *State) limit(e events.Event, bridge events.Bridge, fault events.Fault) {
	until := fault.Until
	if until.IsZero() {
		until = e.Time.Add(unknownReset)
	}
	s.UsageLimits[bridge] = UsageLimit{
		Notice: Notice{Message: fault.Message, Since: e.Time},
		Until:  latest(until, e.Time.Add(minReset)),
	}
}

// fault backs a job off. Too many faults pause its story or, if they span stories, its stage.
func (s *State) fault(e events.Event, run *RunningJob, st *Story, fault events.Fault) {
	k := s.kind(run.Kind)
	retry, story := &k.Retry, run.Story
	if st != nil {
		retry, story = &st.Work.Retry, st.ID
	}
	retry.fail(e.Time, fault)
	if run.Kind == events.JobSettle || fault.Kind.External() {
		return // A board that cannot be written must not hold the landings that share its lane, and an outage ends by itself.
	}
	if fault.Kind == events.FaultFilter && st != nil {
		st.raise(e, events.ReasonPaused, "paused: "+fault.Message) // Each further try would cost a whole turn.
		return
	}
	if k.Streak.Kind != fault.Kind {
		k.Streak = FaultStreak{Kind: fault.Kind}
	}
	k.Streak.Count++
	if !slices.Contains(k.Streak.Stories, story) {
		k.Streak.Stories = append(k.Streak.Stories, story)
	}

	most := s.Policy.Resilience.MaxConsecutiveFailures
	exhausted := retry.SameKind >= most || retry.Total >= mixedFaults*most
	why := func(n int) string {
		return fmt.Sprintf("paused after %d failures in a row (%s): %s", n, fault.Kind, fault.Message)
	}
	switch stage := run.stage(); {
	case st == nil && exhausted, len(k.Streak.Stories) > 1 && k.Streak.Count >= most:
		if s.PausedStages[stage] == nil {
			s.PausedStages[stage] = newStop(e, events.ReasonPaused, "the "+string(stage)+" stage is "+why(max(k.Streak.Count, retry.Total)))
		}
	case exhausted && run.Story == "":
		// The next train goes at once without this story. The streak stands, to pause the stage if that one fares no better.
		st.raise(e, events.ReasonPaused, why(retry.Total))
		k.Retry = Retry{}
	case exhausted:
		st.raise(e, events.ReasonPaused, why(retry.Total))
		k.Streak = FaultStreak{}
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
