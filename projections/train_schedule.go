package projections

import (
	"cmp"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections/wording"
)

const (
	// A train waits for stories that are about to be accepted for at most this
	// share of a gate run: missing it would cost them a whole one.
	lingerShare = 4
	maxLinger   = 30 * time.Second
)

// landingWait says why an accepted story may not land. It is asked when a
// train is made up, and once more just before the swap.
func (s *State) landingWait(st *Story) *Wait {
	w := st.Work
	switch {
	case len(st.Stops) > 0:
		return st.stopWait(st.Stops[0])
	case w.Revert != nil && !s.needsApproval(w):
		return nil
	case s.pullWait(st) != nil:
		return s.pullWait(st)
	case s.needsApproval(w):
		return waitf(WaitApproval, st.Since, "%s waits for approval, because %s", w.Candidate.Commit.Short(), s.approvalCause(w)).do(st.approveCommand())
	case s.Base.Red != nil && !w.mendsBase():
		return s.baseRedWait()
	default:
		return cmp.Or(s.cardWait(st), s.barrierWait(st, "been accepted", PhaseTurn, PhaseVerify, PhaseJudge), s.claimWait(st))
	}
}

// claimWait holds a candidate that wrote where an older live wave has a claim.
func (s *State) claimWait(st *Story) *Wait {
	if s.Base.Red != nil {
		return nil // Only work that mends the base gets this far, and the claim cannot end before it lands.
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

// cleared returns the stories that may land, the longest waiting first.
func (s *State) cleared() (stories []*Story) {
	for _, st := range s.live() {
		if st.Work != nil && st.Work.Phase == PhaseAccepted && s.landingWait(st) == nil {
			stories = append(stories, st)
		}
	}
	slices.SortFunc(stories, func(a, b *Story) int { return cmp.Compare(a.Work.queuedAt(), b.Work.queuedAt()) })
	return stories
}

// boarding returns the stories that the next train takes. One that the remote has turned down goes alone.
func (s *State) boarding() (stories []*Story) {
	for _, st := range s.cleared() {
		alone := st.Work.wasForbidden() || len(stories) > 0 && stories[0].Work.wasForbidden()
		if fitsTrain(len(stories), s.Policy.Fleet.MaxTrainSize, alone) {
			stories = append(stories, st)
		}
	}
	return stories
}

// fitsTrain reports whether a train has room for another car. Alone is set if that one, or the first, may share no train.
func fitsTrain(cars, most int, alone bool) bool { return cars == 0 || !alone && cars != most }

// serialOffer offers a job of a lane that runs one at a time.
func (s *State) serialOffer(kind events.JobKind, now time.Time, wait *Wait) offer {
	job := s.fleetJob(kind)
	for _, run := range s.Running {
		if run.Lane == job.Lane && run.ID != job.ID {
			return offer{job, waitf(WaitCeiling, run.Since, "the %s lane is taken", job.Lane)}
		}
	}
	retry := s.peek(kind).Retry
	if kind == events.JobApply && retry.Fault.Kind == events.FaultForbidden && s.hasUntried() {
		retry = Retry{}
	}
	return offer{job, cmp.Or(s.stageWait(job.stage()), s.stageWait(events.Stage(job.Lane)), wait, retry.wait(now))}
}

func (s *State) integrationOffers(now time.Time) (offers []offer) {
	if s.Base.Commit == "" || s.Base.NeedsRescan {
		return nil
	}
	tip := s.Tally(s.Base.Tree)
	trainGoes := false
	if len(s.boarding()) > 0 {
		var wait *Wait
		if t := s.Train; t != nil && t.Gated {
			wait = waitf(WaitTrain, time.Time{}, "train %s has yet to be applied", t.ID)
		} else if tip.Failed && !tip.Green() && s.Base.Red == nil {
			wait = s.baseUnknownWait()
		}
		offers = append(offers, s.serialOffer(events.JobIntegrate, now, wait))
		trainGoes = offers[0].wait == nil
	}
	// A train that lands makes the tip's own result moot, so it goes first.
	if !trainGoes && (s.Base.Red != nil || !tip.Green() || !s.Base.GateHasPassed) {
		var wait *Wait
		if backoff := s.Base.Recheck.wait(now); backoff != nil && s.Base.Red != nil {
			wait = s.baseRedWait().until(backoff.Until)
		}
		offers = append(offers, s.serialOffer(events.JobCheckBase, now, wait))
	}
	return offers
}

func (s *State) applyOffers(now time.Time) (offers []offer) {
	held := s.outageWait(events.ServiceRemote)
	if r := s.Base.Rebasing; r != nil && s.Policy.Remote == "" {
		held = waitf(WaitRebase, r.Since, "%s is being rebased in %s, and aborting that would drop a landing",
			s.Policy.Base, r.Message).do("git -C " + wording.ShellQuote(r.Message) + " rebase --continue")
	}
	if t := s.Train; t != nil && t.Gated && !t.Swapped {
		apply := s.serialOffer(events.JobApply, now, held)
		if t.Intent != nil && apply.wait != nil && apply.wait.Code != WaitCeiling {
			// Nothing is observed until the outcome of a swap is known, so finding it out heeds no pause.
			apply.wait = cmp.Or(s.outageWait(events.ServiceRemote), s.peek(events.JobApply).Retry.wait(now))
		}
		if offers = append(offers, apply); apply.wait == nil {
			return offers
		}
	}
	if !s.Train.swapping() && slices.ContainsFunc(s.live(), func(st *Story) bool { return st.PendingStatus != nil }) {
		offers = append(offers, s.serialOffer(events.JobSettle, now, cmp.Or(held, s.outageWait(events.ServiceBoard))))
	}
	return offers
}

// lingerWait holds the next train for a moment while a story is about to be accepted.
func (s *State) lingerWait(now time.Time) *Wait {
	boarding := s.boarding()
	if len(boarding) == 0 || len(boarding) == s.Policy.Fleet.MaxTrainSize || boarding[0].Work.wasForbidden() {
		return nil
	}
	since := latest(boarding[0].Since, s.TrainEnded)
	until := since.Add(min(s.GateCache.LastDuration/lingerShare, maxLinger))
	if !now.Before(until) || now.Before(since) {
		return nil
	}
	verify, judge := s.peek(events.JobVerify).LastDuration, s.peek(events.JobJudge).LastDuration
	for _, st := range s.live() {
		if st.Work == nil || len(st.Stops) > 0 {
			continue
		}
		due := until
		if st.Work.Phase == PhaseJudge {
			due = st.Since.Add(judge)
		} else if st.Work.Phase == PhaseVerify && s.runOf(st) != nil {
			due = st.Since.Add(verify + judge)
		}
		if due.Before(until) {
			return waitf(WaitTrain, since, "the next train waits a moment for %s", st.ID).until(until)
		}
	}
	return nil
}

// AwaitsRecheck reports whether a red base, a failed board update or a failed push is sitting out a back-off.
func (s *State) AwaitsRecheck(now time.Time) bool {
	return s.Base.Recheck.wait(now) != nil || s.pushBacksOff(now) || s.Forge.Trunk.Stop != nil ||
		len(s.PendingUpdates()) > 0 && s.peek(events.JobSettle).Retry.wait(now) != nil
}
