package projections

import (
	"cmp"
	"slices"
	"time"

	"landfall/events"
)

// A scheduler works out, for one instant, which jobs the state needs and why
// any of them may not start. It changes nothing. Decide, Check and Status all
// ask it, so the reason that a user sees is the one that holds the job.
type scheduler struct {
	state *State
	now   time.Time
}

func (s *State) scheduler(now time.Time) scheduler { return scheduler{state: s, now: now} }

// A neededJob is a job that the state calls for. If it may not start yet, wait says why.
type neededJob struct {
	Job
	wait *Wait
}

// neededJobs returns every job that the state calls for, in the order in which they should start.
func (sc scheduler) neededJobs() (jobs []neededJob) {
	var working []*Story
	for _, st := range sc.state.liveStories() {
		if st.Work != nil && st.Work.Phase != PhaseAccepted {
			working = append(working, st)
		}
	}
	// A judge goes before a verification, so that work which is nearly done is finished first.
	rank := func(st *Story) int { return slices.Index([]Phase{PhaseJudge, PhaseVerify, PhaseTurn}, st.Work.Phase) }
	slices.SortFunc(working, func(a, b *Story) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Work.Step, b.Work.Step))
	})
	for _, st := range working {
		jobs = append(jobs, neededJob{sc.state.JobOf(st), sc.workWait(st)})
	}
	return append(jobs, sc.fleetJobs()...)
}

// fleetJobs returns the jobs that belong to no story.
func (sc scheduler) fleetJobs() []neededJob {
	return slices.Concat(sc.integrationJobs(), sc.applyJobs(), sc.subsystemJobs())
}

// Startable returns the job with that id, if it may start now.
func (s *State) Startable(id events.JobID, now time.Time) (Job, bool) {
	if s.Running[id] != nil {
		return Job{}, false
	}
	for _, st := range s.liveStories() {
		if st.Work != nil && s.JobOf(st).ID == id {
			return s.JobOf(st), s.scheduler(now).workWait(st) == nil
		}
	}
	for _, needed := range s.scheduler(now).fleetJobs() {
		if needed.ID == id {
			return needed.Job, needed.wait == nil
		}
	}
	return Job{}, false
}

// StillWanted reports whether the outcome of a running job still matters. If not, the process that runs it stops it.
func (s *State) StillWanted(id events.JobID, token events.Seq) bool {
	job := s.Running[id]
	if job == nil || job.Token != token {
		return false
	}
	if st := s.Story(job.Story); st != nil {
		return st.Work != nil && s.JobOf(st).ID == id
	}
	return job.stage() == events.Stage(job.Lane) ||
		slices.ContainsFunc(s.scheduler(s.Time).subsystemJobs(), func(needed neededJob) bool { return needed.ID == id })
}

// workWait says why a live story's turn, verification or judge may not start.
func (sc scheduler) workWait(st *Story) *Wait {
	w, job := st.Work, sc.state.JobOf(st)
	if len(st.Stops) > 0 {
		return st.stopWait(st.Stops[0])
	}
	if running := sc.state.runningJobOf(st); running != nil && running.ID != job.ID {
		return st.stoppingWait(running)
	}
	if wait := sc.state.stageWait(job.stage()); wait != nil {
		return wait
	}
	if sc.state.Base.Red != nil && !w.fixesBase() {
		return sc.state.baseRedWait()
	}
	var wait *Wait
	switch w.Phase {
	case PhaseTurn:
		wait = cmp.Or(sc.turnWait(w.fixesBase()), sc.state.redoWait(st), sc.contestWait(st))
	case PhaseVerify:
		if tip := sc.state.Tally(sc.state.Base.Tree); !tip.Green() && !w.fixesBase() && (tip.Failed || w.Base.Tree == sc.state.Base.Tree) {
			wait = sc.state.baseUnknownWait()
		}
	default:
		wait = cmp.Or(sc.state.barrierWait(st, "a handoff", PhaseTurn, PhaseVerify), sc.spendWait(sc.state.Policy.Judge.Bridge))
	}
	return cmp.Or(wait, w.Retry.wait(sc.now))
}

// redoWait holds a story that was blamed in a train, so that it is redone on the work that was ahead of it.
func (s *State) redoWait(st *Story) *Wait {
	for _, id := range slices.Backward(st.Work.After) {
		if other := s.Story(id); other != nil && other.Work != nil && other.Work.Phase == PhaseAccepted && (s.Train.contains(id) || s.landingWait(other) == nil) {
			return waitf(WaitTrain, st.Since, "will be redone once %s has landed", id)
		}
	}
	return nil
}

// contestWait makes stories that conflict in the same file redo their work one at a time, and likewise stories that
// have lost a race. If they ran concurrently, only one could land, and the others' turns would be wasted. A story
// waits only for one that is making progress, so that two cannot deadlock.
func (sc scheduler) contestWait(st *Story) *Wait {
	w := st.Work
	if !w.MoveToTip || len(w.Contested) == 0 && !w.LostRace || sc.state.Base.Red != nil {
		return nil
	}
	for _, other := range sc.state.liveStories() {
		o := other.Work
		if o == nil || len(other.Stops) > 0 || o.MoveToTip && o.Step >= w.Step {
			continue
		}
		var why string
		if i := slices.IndexFunc(o.Contested, func(path string) bool { return slices.Contains(w.Contested, path) }); i >= 0 {
			why = "also conflicts in " + o.Contested[i]
		} else if o.LostRace && w.LostRace {
			why = "also passes alone but fails with newer work"
		}
		if why != "" && (o.Phase != PhaseAccepted || sc.state.landingWait(other) == nil) {
			return waitf(WaitClaim, st.Since, "will be redone after %s, which %s", other.ID, why)
		}
	}
	return nil
}

func (s *State) baseUnknownWait() *Wait {
	return waitf(WaitBaseUnknown, s.Base.Since, "waits for the gate's result on %s", s.Policy.Base)
}

// barrierWait holds a story while another story of its wave is in one of the earlier phases.
func (s *State) barrierWait(st *Story, needed string, earlier ...Phase) *Wait {
	for _, mate := range s.waveMates(st) {
		if slices.Contains(earlier, mate.Work.Phase) {
			return waitf(WaitBarrier, st.Since, "waits until %s, of the same wave, has %s", mate.ID, needed)
		}
	}
	return nil
}
