package projections

import (
	"fmt"
	"slices"
	"time"

	"landfall/events"
)

// ensureJobKind returns the state of a kind of job for changing, and adds it if it does not exist.
func (r reducer) ensureJobKind(kind events.JobKind) *JobKindState {
	if r.state.JobKinds[kind] == nil {
		r.state.JobKinds[kind] = &JobKindState{}
	}
	return r.state.JobKinds[kind]
}

func (r reducer) startJob(d events.Started) {
	job := &RunningJob{
		Job:   Job{ID: r.event.Job, Kind: d.Kind, Lane: d.Lane, Story: r.event.Story, Wave: r.event.Wave},
		Token: r.event.Seq, Since: r.event.Time, Machine: d.Machine,
	}
	r.state.Running[r.event.Job] = job
	r.state.PeakRunning[d.Lane] = max(r.state.PeakRunning[d.Lane], r.state.runningIn(d.Lane))
	st := r.state.Story(r.event.Story)
	if st == nil || st.Work == nil || st.Work.IsPlainRevert() {
		return
	}
	st.Since = r.event.Time
	if w := st.Work; d.Kind == events.JobTurn {
		job.Branch = r.nextBranch(w)
		st.Attempts++
		if w.MoveToTip {
			w.Base, w.PinnedAt, w.MoveToTip, w.After = r.state.Base.Tip, r.event.Seq, false, nil
		}
	}
}

// nextBranch allocates the branch for the turn that the event starts.
func (r reducer) nextBranch(w *Work) string {
	if w.Revert != nil {
		return r.state.branchName(revertWave, "worker", int(r.event.Seq))
	}
	wave := r.state.Waves[w.Wave]
	wave.Branches++
	return r.state.branchName(wave.ID, "worker", wave.Branches)
}

// endJob applies a job's outcome. Its tokens always count against the budgets, but its result counts only if the
// story is still waiting for this job.
func (r reducer) endJob(job *RunningJob, st *Story) {
	delete(r.state.Running, job.ID)
	if job.Story == "" {
		st = nil
		r.ensureJobKind(job.Kind).Step = r.event.Seq
	}
	turn, fault := events.TurnOf(r.event.Data), faultOf(r.event.Data)
	_, interrupted := r.event.Data.(events.Interrupted)
	_, returned := r.event.Data.(events.TrainReturned)
	cutShort := interrupted || fault != nil || turn != nil && turn.Ending.CutShort()
	if cutShort && st != nil && job.Kind == events.JobTurn {
		st.Attempts--
	}
	var flaky *Story
	if cutShort && job.Kind == events.JobIntegrate && r.state.Train != nil && !r.state.Train.Gated {
		if fault != nil && fault.Kind == events.FaultFlake && len(r.state.Train.Cars) > 0 {
			// Count the fault against the first story. It would be first in every later train too, so it is the one
			// to pause if the flakes continue.
			flaky = r.state.storyOfCar(r.state.Train.Cars[0])
		}
		r.endTrain()
	}

	if receipt, ok := r.event.Data.(events.Receipt); ok && st != nil {
		st.save(receipt, r.state.Policy.Worker)
	}
	current := st != nil && st.Work != nil && r.state.JobOf(st).ID == job.ID
	if current {
		r.applyOutcome(st)
	}
	if turn != nil {
		r.countTokens(st, turn)
	}
	switch {
	case fault != nil && fault.Kind == events.FaultUsageLimit && turn != nil:
		r.applyUsageLimit(turn.Bridge, *fault)
	case flaky != nil:
		r.ensureJobKind(job.Kind).Retry.fail(r.event.Time, *fault)
		r.applyFault(job, flaky, *fault)
		r.state.reindex(flaky)
	case fault != nil && (current && st.Work != nil || job.Story == ""):
		r.applyFault(job, st, *fault)
	case job.Kind == events.JobApply && returned && r.state.Train != nil && r.state.Train.PushRefused:
		// Keep the back-off. Otherwise trains that the remote refuses would follow one another with no delay.
	case !cutShort:
		k := r.ensureJobKind(job.Kind)
		k.Retry, k.Streak, k.LastDuration = Retry{}, FaultStreak{}, r.event.Time.Sub(job.Since)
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

func (r reducer) applyUsageLimit(bridge events.Bridge, fault events.Fault) {
	until := fault.Until
	if until.IsZero() {
		until = r.event.Time.Add(defaultLimitWait)
	}
	r.state.UsageLimits[bridge] = UsageLimit{
		Notice: Notice{Message: fault.Message, Since: r.event.Time},
		Until:  latest(until, r.event.Time.Add(minLimitWait)),
	}
}

// applyFault extends a job's back-off. Too many faults in a row pause the story or, if they hit several stories, the
// whole stage.
func (r reducer) applyFault(job *RunningJob, st *Story, fault events.Fault) {
	k := r.ensureJobKind(job.Kind)
	retry, story := &k.Retry, job.Story
	if st != nil {
		retry, story = &st.Work.Retry, st.ID
	}
	retry.fail(r.event.Time, fault)
	if job.Kind == events.JobUpdateBoard || fault.Kind.External() {
		// Never pause for these. A board that cannot be written must not block the landings in the same lane, and an
		// outage ends by itself.
		return
	}
	if fault.Kind == events.FaultFilter && st != nil {
		// Pause at once, because each retry would cost a whole turn.
		st.addStop(r.event, events.ReasonPaused, "paused: "+fault.Message)
		return
	}
	if k.Streak.Kind != fault.Kind {
		k.Streak = FaultStreak{Kind: fault.Kind}
	}
	k.Streak.Count++
	if !slices.Contains(k.Streak.Stories, story) {
		k.Streak.Stories = append(k.Streak.Stories, story)
	}

	most := r.state.Policy.Resilience.MaxConsecutiveFailures
	exhausted := retry.SameKind >= most || retry.Total >= mixedFaultFactor*most
	why := func(n int) string {
		return fmt.Sprintf("paused after %d failures in a row (%s): %s", n, fault.Kind, fault.Message)
	}
	switch stage := job.stage(); {
	case st == nil && exhausted, len(k.Streak.Stories) > 1 && k.Streak.Count >= most:
		if r.state.PausedStages[stage] == nil {
			r.state.PausedStages[stage] = newStop(r.event, events.ReasonPaused, "the "+string(stage)+" stage is "+why(max(k.Streak.Count, retry.Total)))
		}
	case exhausted && job.Story == "":
		// The next train starts at once, without this story. The streak is kept, so that the stage is paused if that
		// train fails too.
		st.addStop(r.event, events.ReasonPaused, why(retry.Total))
		k.Retry = Retry{}
	case exhausted:
		st.addStop(r.event, events.ReasonPaused, why(retry.Total))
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
