package projections

import (
	"cmp"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections/wording"
)

const (
	// batchingDivisor is the part of a quick gate's run for which a train may wait.
	batchingDivisor = 4
	// batchingFactor is the number of a slow gate's runs for which a train may wait.
	batchingFactor = 2
)

// landingWait says why an accepted story may not land. It is called when a train is built, and again just before the
// swap.
func (s *State) landingWait(st *Story) *Wait {
	w := st.Work
	switch {
	case len(st.Stops) > 0:
		return st.stopWait(st.Stops[0])
	case w.Revert != nil && !s.needsApproval(w):
		return nil
	case s.Forge.pullWait(s, st) != nil:
		return s.Forge.pullWait(s, st)
	case s.needsApproval(w):
		return waitf(WaitApproval, st.Since, "%s waits for approval, because %s", w.Candidate.Commit.Short(), s.approvalCause(w)).withCommand(st.approveCommand())
	case s.Base.Red != nil && !w.fixesBase():
		return s.baseRedWait()
	default:
		return cmp.Or(s.cardWait(st), s.barrierWait(st, "been accepted", PhaseTurn, PhaseVerify, PhaseJudge), s.claimWait(st))
	}
}

// claimWait holds a candidate that wrote to an area which a live story of an older wave claims.
func (s *State) claimWait(st *Story) *Wait {
	if s.Base.Red != nil {
		// Only work that fixes the base gets this far, and the story with the claim cannot finish before that work
		// lands.
		return nil
	}
	for _, other := range s.claimants() {
		if other.Work.Wave >= st.Work.Wave {
			continue
		}
		for _, path := range st.Work.Candidate.Writes {
			if MatchesAny(other.Work.Contract.Areas, path) {
				return waitf(WaitClaim, st.Since, "it wrote %s, which %s has claimed", path, other.ID)
			}
		}
	}
	return nil
}

// landable returns the stories that may land, in their order.
func (s *State) landable() (stories []*Story) {
	for _, st := range s.liveStories() {
		if st.Work != nil && st.Work.Phase == PhaseAccepted && s.landingWait(st) == nil {
			stories = append(stories, st)
		}
	}
	place := func(st *Story) int {
		if i := slices.Index(s.LeftOfTrain, st.ID); i >= 0 {
			return i
		}
		return len(s.LeftOfTrain)
	}
	slices.SortStableFunc(stories, func(a, b *Story) int {
		return cmp.Or(cmp.Compare(place(a), place(b)), cmp.Compare(a.Work.queuedAt(), b.Work.queuedAt()))
	})
	return stories
}

// queuedAt orders the stories that wait for a train. One whose push was refused goes to the back. One that has lost a
// race goes to the front, where it cannot lose to the others, since further losers wait for it to land.
func (w *Work) queuedAt() events.Seq {
	if w.LostRace {
		return w.Candidate.PushRefusal.Seq
	}
	return max(w.Step, w.Candidate.PushRefusal.Seq)
}

// nextTrainStories returns the stories for the next train. A story whose push was refused gets a train of its own.
func (s *State) nextTrainStories() (stories []*Story) {
	for _, st := range s.landable() {
		alone := st.Work.pushWasRefused() || len(stories) > 0 && stories[0].Work.pushWasRefused()
		if fitsTrain(len(stories), s.maxCars(), alone) {
			stories = append(stories, st)
		}
	}
	return stories
}

// maxCars bounds the size of the next train. 0 is no limit.
func (s *State) maxCars() int {
	most, left := s.Policy.Fleet.MaxTrainSize, len(s.LeftOfTrain)
	if left == 0 || most > 0 && most < left {
		return most
	}
	return left
}

// fitsTrain reports whether a train has room for another car. alone is set if that car, or the first, must have a
// train to itself.
func fitsTrain(cars, most int, alone bool) bool { return cars == 0 || !alone && cars != most }

// serialJob returns the next job of a kind whose lane runs one job at a time. wait is any reason of the caller's to
// hold it.
func (sc scheduler) serialJob(kind events.JobKind, wait *Wait) neededJob {
	job := sc.state.fleetJob(kind)
	for _, running := range sc.state.Running {
		if running.Lane == job.Lane && running.ID != job.ID {
			return neededJob{job, waitf(WaitCeiling, running.Since, "the %s lane is busy", job.Lane)}
		}
	}
	retry := sc.state.jobKind(kind).Retry
	if kind == events.JobApply && retry.Fault.Kind == events.FaultForbidden && sc.state.anyUntriedAlone() {
		retry = Retry{}
	}
	return neededJob{job, cmp.Or(sc.state.stageWait(job.stage()), sc.state.stageWait(events.Stage(job.Lane)), wait, retry.wait(sc.now))}
}

func (sc scheduler) integrationJobs() (jobs []neededJob) {
	if sc.state.Base.Commit == "" || sc.state.Base.NeedsRescan {
		return nil
	}
	tip := sc.state.Tally(sc.state.Base.Tree)
	trainGoes := false
	if len(sc.state.nextTrainStories()) > 0 {
		var wait *Wait
		if t := sc.state.Train; t != nil && t.Gated {
			wait = waitf(WaitTrain, time.Time{}, "train %s has yet to be applied", t.ID)
		} else if tip.Failed && !tip.Green() && sc.state.Base.Red == nil {
			wait = sc.state.baseUnknownWait()
		}
		jobs = append(jobs, sc.serialJob(events.JobIntegrate, wait))
		trainGoes = jobs[0].wait == nil
	}
	// Check the base only if no train can start: once a train lands, the old tip's result no longer matters.
	if !trainGoes && (sc.state.Base.Red != nil || !tip.Green() || !sc.state.Base.GateHasPassed) {
		var wait *Wait
		if backoff := sc.state.Base.Recheck.wait(sc.now); backoff != nil && sc.state.Base.Red != nil {
			wait = sc.state.baseRedWait().withUntil(backoff.Until)
		}
		jobs = append(jobs, sc.serialJob(events.JobCheckBase, wait))
	}
	return jobs
}

func (sc scheduler) applyJobs() (jobs []neededJob) {
	held := sc.state.Forge.outageWait(events.ServiceRemote)
	if r := sc.state.Base.Rebasing; r != nil && sc.state.Policy.Remote == "" {
		held = waitf(WaitRebase, r.Since, "%s is being rebased in %s, and aborting that would drop a landing",
			sc.state.Policy.Base, r.Message).withCommand("git -C " + wording.ShellQuote(r.Message) + " rebase --continue")
	}
	if t := sc.state.Train; t != nil && t.Gated && !t.Swapped {
		apply := sc.serialJob(events.JobApply, held)
		if t.Intent != nil && apply.wait != nil && apply.wait.Code != WaitCeiling {
			// Nothing can be observed until the outcome of a swap is known, so the job that finds it out ignores
			// pauses.
			apply.wait = cmp.Or(sc.state.Forge.outageWait(events.ServiceRemote), sc.state.jobKind(events.JobApply).Retry.wait(sc.now))
		}
		jobs = append(jobs, apply)
		if apply.wait == nil {
			return jobs
		}
	}
	if !sc.state.Train.swapping() && slices.ContainsFunc(sc.state.liveStories(), func(st *Story) bool { return st.PendingStatus != nil }) {
		jobs = append(jobs, sc.serialJob(events.JobUpdateBoard, cmp.Or(held, sc.state.Forge.outageWait(events.ServiceBoard))))
	}
	return jobs
}

// batchingLimit is how long a train may wait for more stories. One that misses it costs a run of the gate, and a slow
// gate takes the cores from the handoffs. While stories keep coming, such trains run for a third of the time.
func (s *State) batchingLimit() time.Duration {
	gate := s.GateCache.Times.Usual()
	if !s.Policy.Gate.IsSlow(gate) {
		return gate / batchingDivisor
	}
	return gate * batchingFactor
}

// batchingWait delays the next train while another story is about to be accepted.
func (sc scheduler) batchingWait() *Wait {
	next := sc.state.nextTrainStories()
	if len(next) == 0 || len(next) == sc.state.maxCars() || next[0].Work.pushWasRefused() {
		return nil
	}
	since := latest(next[0].Since, sc.state.TrainEnded)
	until := since.Add(sc.state.batchingLimit())
	if !sc.now.Before(until) || sc.now.Before(since) {
		return nil
	}
	verify, judge := sc.state.jobKind(events.JobVerify).LastDuration, sc.state.jobKind(events.JobJudge).LastDuration
	for _, st := range sc.state.liveStories() {
		if st.Work == nil || len(st.Stops) > 0 {
			continue
		}
		due := until
		if st.Work.Phase == PhaseJudge {
			due = st.Since.Add(judge)
		} else if st.Work.Phase == PhaseVerify && sc.state.runningJobOf(st) != nil {
			due = st.Since.Add(verify + judge)
		}
		if due.Before(until) {
			return waitf(WaitTrain, since, "the next train waits a moment for %s", st.ID).withUntil(until)
		}
	}
	return nil
}

// AwaitsRecheck reports whether a recheck event would retry anything now: a red base, a failed board update, a failed
// push, or a failure to follow the trunk.
func (s *State) AwaitsRecheck(now time.Time) bool {
	return s.Base.Recheck.wait(now) != nil || s.scheduler(now).pushBacksOff() || s.Forge.Trunk.Stop != nil ||
		len(s.PendingUpdates()) > 0 && s.jobKind(events.JobUpdateBoard).Retry.wait(now) != nil
}
