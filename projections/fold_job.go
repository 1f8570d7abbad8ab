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
	// Token is the fencing token: the sequence number of the started event. Check accepts this job's events only if
	// they carry it.
	Token   events.Seq
	Since   time.Time
	Machine string
	// Branch is the branch that will hold the commits, if the job is a worker's turn.
	Branch string
}

// JobKindState is what is tracked for one kind of job.
type JobKindState struct {
	// Step and Retry mean the same as in Work. They are for the kinds of job that belong to no story.
	Step  events.Seq
	Retry Retry
	// Streak counts the faults since a job of this kind last succeeded.
	Streak FaultStreak
	// LastDuration is how long the last successful job of this kind ran.
	LastDuration time.Duration
}

// A FaultStreak is a series of consecutive faults of one kind, and the stories that they hit.
type FaultStreak struct {
	Kind    events.FaultKind
	Count   int
	Stories []events.StoryID
}

// A Retry is the back-off of one job after faults.
type Retry struct {
	Fault events.Fault
	// SameKind counts the latest consecutive faults of one kind, and Total all faults since the job last succeeded.
	SameKind, Total int
	Since, Until    time.Time
}

const (
	firstBackoff = time.Second
	// providerBackoff is longer, because an outage of a model provider rarely ends within seconds.
	providerBackoff = 30 * time.Second
	maxBackoff      = 5 * time.Minute
	// defaultLimitWait is how long to wait after a usage limit if the agent program reports no reset time.
	defaultLimitWait = 15 * time.Minute
	// minLimitWait keeps a reset time that has already passed from causing a tight loop.
	minLimitWait = time.Second
	// mixedFaultFactor multiplies resilience.max_consecutive_failures to give the limit for faults of mixed kinds.
	mixedFaultFactor = 3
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

func (f folder) ensureJobKind(kind events.JobKind) *JobKindState {
	if f.state.JobKinds[kind] == nil {
		f.state.JobKinds[kind] = &JobKindState{}
	}
	return f.state.JobKinds[kind]
}

// jobKind returns a copy of the state of a kind of job. Unlike ensureJobKind, it does not change the state.
func (s *State) jobKind(kind events.JobKind) JobKindState {
	if k := s.JobKinds[kind]; k != nil {
		return *k
	}
	return JobKindState{}
}

// endsJob reports whether an event is the outcome of its job.
func endsJob(data events.Data) bool {
	_, ends := data.(events.Outcome)
	return ends
}

func (s *State) runningIn(lane events.Lane) (n int) {
	for _, run := range s.Running {
		if run.Lane == lane {
			n++
		}
	}
	return n
}

func (f folder) startJob(d events.Started) {
	run := &RunningJob{
		Job:   Job{ID: f.event.Job, Kind: d.Kind, Lane: d.Lane, Story: f.event.Story, Wave: f.event.Wave},
		Token: f.event.Seq, Since: f.event.Time, Machine: d.Machine,
	}
	f.state.Running[f.event.Job] = run
	f.state.PeakRunning[d.Lane] = max(f.state.PeakRunning[d.Lane], f.state.runningIn(d.Lane))
	st := f.state.Story(f.event.Story)
	if st == nil || st.Work == nil || st.Work.IsPlainRevert() {
		return
	}
	st.Since = f.event.Time
	if w := st.Work; d.Kind == events.JobTurn {
		run.Branch = f.nextBranch(w)
		st.Attempts++
		if w.MoveToTip {
			w.Base, w.PinnedAt, w.MoveToTip = f.state.Base.Tip, f.event.Seq, false
		}
	}
}

// nextBranch allocates the branch for the turn that the event starts.
func (f folder) nextBranch(w *Work) string {
	if w.Revert != nil {
		return f.state.branchName(revertWave, "worker", int(f.event.Seq))
	}
	wave := f.state.Waves[w.Wave]
	wave.Branches++
	return f.state.branchName(wave.ID, "worker", wave.Branches)
}

// endJob applies a job's outcome. Its tokens always count against the budgets, but its result counts only if the
// story is still waiting for this job.
func (f folder) endJob(run *RunningJob, st *Story) {
	delete(f.state.Running, run.ID)
	if run.Story == "" {
		st = nil
		f.ensureJobKind(run.Kind).Step = f.event.Seq
	}
	turn, fault := events.TurnOf(f.event.Data), faultOf(f.event.Data)
	_, interrupted := f.event.Data.(events.Interrupted)
	_, returned := f.event.Data.(events.TrainReturned)
	cutShort := interrupted || fault != nil || turn != nil && turn.Ending.CutShort()
	if cutShort && st != nil && run.Kind == events.JobTurn {
		st.Attempts--
	}
	var flaky *Story
	if cutShort && run.Kind == events.JobIntegrate && f.state.Train != nil && !f.state.Train.Gated {
		if fault != nil && fault.Kind == events.FaultFlake && len(f.state.Train.Cars) > 0 {
			// Count the fault against the first story. It would be first in every later train too, so it is the one
			// to pause if the flakes continue.
			flaky = f.state.storyOfCar(f.state.Train.Cars[0])
		}
		f.endTrain()
	}

	if receipt, ok := f.event.Data.(events.Receipt); ok && st != nil {
		st.save(receipt)
	}
	current := st != nil && st.Work != nil && f.state.JobOf(st).ID == run.ID
	if current {
		f.applyOutcome(st)
	}
	if turn != nil {
		f.countTokens(st, turn)
	}
	switch {
	case fault != nil && fault.Kind == events.FaultUsageLimit && turn != nil:
		f.applyUsageLimit(turn.Bridge, *fault)
	case flaky != nil:
		f.ensureJobKind(run.Kind).Retry.fail(f.event.Time, *fault)
		f.applyFault(run, flaky, *fault)
		f.state.reindex(flaky)
	case fault != nil && (current && st.Work != nil || run.Story == ""):
		f.applyFault(run, st, *fault)
	case run.Kind == events.JobApply && returned && f.state.Train != nil && f.state.Train.PushRefused:
		// Keep the back-off. Otherwise trains that the remote refuses would follow one another with no delay.
	case !cutShort:
		k := f.ensureJobKind(run.Kind)
		k.Retry, k.Streak, k.LastDuration = Retry{}, FaultStreak{}, f.event.Time.Sub(run.Since)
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

func (f folder) applyUsageLimit(bridge events.Bridge, fault events.Fault) {
	until := fault.Until
	if until.IsZero() {
		until = f.event.Time.Add(defaultLimitWait)
	}
	f.state.UsageLimits[bridge] = UsageLimit{
		Notice: Notice{Message: fault.Message, Since: f.event.Time},
		Until:  latest(until, f.event.Time.Add(minLimitWait)),
	}
}

// applyFault extends a job's back-off. Too many faults in a row pause the story or, if they hit several stories, the
// whole stage.
func (f folder) applyFault(run *RunningJob, st *Story, fault events.Fault) {
	k := f.ensureJobKind(run.Kind)
	retry, story := &k.Retry, run.Story
	if st != nil {
		retry, story = &st.Work.Retry, st.ID
	}
	retry.fail(f.event.Time, fault)
	if run.Kind == events.JobSettle || fault.Kind.External() {
		// Never pause for these. A board that cannot be written must not block the landings in the same lane, and an
		// outage ends by itself.
		return
	}
	if fault.Kind == events.FaultFilter && st != nil {
		// Pause at once, because each retry would cost a whole turn.
		st.addStop(f.event, events.ReasonPaused, "paused: "+fault.Message)
		return
	}
	if k.Streak.Kind != fault.Kind {
		k.Streak = FaultStreak{Kind: fault.Kind}
	}
	k.Streak.Count++
	if !slices.Contains(k.Streak.Stories, story) {
		k.Streak.Stories = append(k.Streak.Stories, story)
	}

	most := f.state.Policy.Resilience.MaxConsecutiveFailures
	exhausted := retry.SameKind >= most || retry.Total >= mixedFaultFactor*most
	why := func(n int) string {
		return fmt.Sprintf("paused after %d failures in a row (%s): %s", n, fault.Kind, fault.Message)
	}
	switch stage := run.stage(); {
	case st == nil && exhausted, len(k.Streak.Stories) > 1 && k.Streak.Count >= most:
		if f.state.PausedStages[stage] == nil {
			f.state.PausedStages[stage] = newStop(f.event, events.ReasonPaused, "the "+string(stage)+" stage is "+why(max(k.Streak.Count, retry.Total)))
		}
	case exhausted && run.Story == "":
		// The next train starts at once, without this story. The streak is kept, so that the stage is paused if that
		// train fails too.
		st.addStop(f.event, events.ReasonPaused, why(retry.Total))
		k.Retry = Retry{}
	case exhausted:
		st.addStop(f.event, events.ReasonPaused, why(retry.Total))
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
