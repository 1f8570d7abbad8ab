package projections

import (
	"cmp"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections/wording"
)

// Status is the fleet at one moment: what needs a person, the lanes, the stories and the waves.
type Status struct {
	Seq       events.Seq   `json:"seq"`
	Base      BaseStatus   `json:"base"`
	Attention []Attention  `json:"attention"`
	Lanes     []LaneStatus `json:"lanes"`
	Stories   []StoryView  `json:"stories"`
	Waves     []WaveView   `json:"waves"`
	// Tests is the test time of the last day.
	Tests TestTimeView `json:"tests"`
}

// BaseStatus is the base branch as the log last saw it. Result is empty while it is unknown.
type BaseStatus struct {
	Branch string        `json:"branch"`
	Commit events.SHA    `json:"commit"`
	Result events.Result `json:"result,omitempty"`
}

// LaneStatus is one lane.
type LaneStatus struct {
	Name    events.Lane `json:"name"`
	Running int         `json:"running"`
	Peak    int         `json:"peak"`
	Ceiling int         `json:"ceiling"`
	// Idle is the condition that the lane waits for. It is empty while a job runs.
	Idle     string           `json:"idle"`
	IdleCode WaitCode         `json:"idle_code,omitempty"`
	Jobs     []RunningJobView `json:"jobs,omitempty"`
}

// A RunningJobView is a running job, and the machine that runs it.
type RunningJobView struct {
	Job
	Machine string    `json:"machine"`
	Since   time.Time `json:"since"`
	// Waiting is set if the job has reported a wait, which it does after some seconds.
	Waiting *Wait `json:"waiting,omitempty"`
}

// StoryState is a story's state as users see it.
type StoryState string

// The states of a story.
const (
	Held             StoryState = "held"
	Active           StoryState = "active"
	AwaitingApproval StoryState = "awaiting-approval"
	Escalated        StoryState = "escalated"
	Blocked          StoryState = "blocked"
	Paused           StoryState = "paused"
	Cancelled        StoryState = "cancelled"
	Landed           StoryState = "landed"
	// Done is a story that someone else closed on the board.
	Done StoryState = "done"
)

// A StoryView is one story.
type StoryView struct {
	ID       events.StoryID `json:"id"`
	Title    string         `json:"title"`
	Path     string         `json:"path,omitempty"`
	State    StoryState     `json:"state"`
	Wave     events.WaveID  `json:"wave,omitempty"`
	Attempts int            `json:"attempts"`
	Tokens   int64          `json:"tokens"`
	// Commit is the landing or, before that, the candidate.
	Commit events.SHA `json:"commit"`
	// Reason is nil only for a story that has nothing more to do.
	Reason *Wait `json:"reason"`
}

// A statusBuilder builds the views that status shows. It computes once what the views of all stories need to know
// about the rest of the fleet.
type statusBuilder struct {
	state     *State
	now       time.Time
	scheduler scheduler
	jobs      []neededJob
	claimants []*Story
	// noSlot is set if a ceiling keeps any further story from being dispatched.
	noSlot *Wait
}

func (s *State) statusBuilder(now time.Time) statusBuilder {
	sc := s.scheduler(now)
	b := statusBuilder{state: s, now: now, scheduler: sc, jobs: sc.neededJobs(), claimants: s.claimants()}
	_, b.noSlot = sc.freeSlots(b.jobs)
	return b
}

// Status returns the view of the whole fleet. Its cost grows with the size of the board, unlike that of Lanes and
// LiveStories.
func (s *State) Status(now time.Time) Status {
	b := s.statusBuilder(now)
	status := Status{
		Seq: s.Head.Seq, Base: BaseStatus{Branch: s.Policy.Base, Commit: s.Base.Commit},
		Lanes: b.lanes(), Stories: make([]StoryView, 0, len(s.Stories)), Waves: b.waves(), Tests: s.TestTimeSince(now.Add(-day), now),
	}
	if s.Base.Red != nil && s.Base.Red.Reason == events.ReasonSetupFailed {
		status.Base.Result = events.CouldNotRun
	} else if s.Base.Red != nil {
		status.Base.Result = events.Red
	} else if s.Tally(s.Base.Tree).Green() {
		status.Base.Result = events.Green
	}
	stories := make([]*Story, 0, len(s.Stories))
	for _, st := range s.Stories {
		if len(st.Cards) > 0 || st.Landing != nil {
			stories = append(stories, st)
		}
	}
	slices.SortFunc(stories, byID)
	status.Attention = b.fleetAttention()
	for _, st := range stories {
		view := b.storyView(st)
		status.Stories = append(status.Stories, view)
		status.Attention = append(status.Attention, storyAttention(st, view)...)
	}
	return status
}

// Lanes returns the four lanes.
func (s *State) Lanes(now time.Time) []LaneStatus { return s.statusBuilder(now).lanes() }

// LiveStories returns the stories that are being worked on or need something.
func (s *State) LiveStories(now time.Time) (views []StoryView) {
	b := s.statusBuilder(now)
	for _, st := range s.liveStories() {
		views = append(views, b.storyView(st))
	}
	return views
}

// StoryView returns one story.
func (s *State) StoryView(st *Story, now time.Time) StoryView {
	return s.statusBuilder(now).storyView(st)
}

func (b statusBuilder) fleetAttention() []Attention {
	all := append([]Attention{}, slices.Concat(b.deadJobAttention(), b.state.stops(), b.state.subsystemAttention(false))...)
	if b.state.dailyStopExpired(b.now) {
		i := slices.IndexFunc(all, func(a Attention) bool { return a.stop == b.state.Daily.Stop })
		all[i].withCommand(resumeStageCommand(events.Stage(events.Turns)))
	}
	if failure := b.state.PreflightFailure; failure != nil && !b.state.JobWaits.EmptyingCaches {
		all = append(all, Attention{Wait: *waitf(WaitPreflight, failure.Since, "%s", failure.Message).withCommand("landfall doctor")})
	}
	if i := slices.IndexFunc(b.jobs, func(needed neededJob) bool { return needed.wait != nil && needed.wait.Code == WaitRebase }); i >= 0 {
		all = append(all, Attention{Wait: *b.jobs[i].wait})
	}
	for _, checkout := range b.state.Base.Behind {
		all = append(all, Attention{Wait: *waitf(WaitCheckout, b.state.Base.BehindSince,
			"%s stays on %s, because it could not be updated after a landing without harming its local changes",
			checkout.Path, checkout.Branch).withCommand("landfall sync")})
	}
	return all
}

// storyAttention returns what a story needs of a person, apart from its stops.
func storyAttention(st *Story, view StoryView) (all []Attention) {
	if wait := view.Reason; wait != nil && slices.Contains([]WaitCode{WaitDefect, WaitApproval, WaitBoardUpdate}, wait.Code) {
		all = append(all, Attention{Story: st.ID, Wait: *wait})
	}
	if st.hasOpenTask() {
		all = append(all, Attention{Story: st.ID, Wait: *st.taskWait()})
	}
	return all
}

func (st *Story) taskWait() *Wait {
	return waitf(WaitStandingTask, st.StandingTask.Since, "commit %s says Refs: %s, but the story is open: close it on the board, or record a correction",
		st.StandingTask.Commit.Short(), st.ID).withCommand("landfall answer " + wording.ShellQuote(st.ID) + ` "…"`)
}

func (b statusBuilder) storyView(st *Story) StoryView {
	view := StoryView{ID: st.ID, Title: st.Card().Title, Path: st.Card().Path, Wave: st.LastWave, Attempts: st.Attempts, Tokens: st.Tokens}
	if st.Work != nil {
		view.Commit = st.Work.Candidate.Commit
	}
	if st.Work != nil && st.Work.Revert != nil {
		view.Title = st.Work.EffectiveContract().Title
	}
	if d := st.Landing; d != nil {
		view.Commit = d.Commit
	}
	view.State, view.Reason = b.storyState(st)
	if view.Reason != nil && view.Reason.Since.IsZero() {
		aged := *view.Reason
		aged.Since = st.Since
		view.Reason = &aged
	}
	return view
}

func (b statusBuilder) storyState(st *Story) (StoryState, *Wait) {
	update := b.boardUpdateWait(st)
	switch {
	case len(st.Stops) > 0:
		stop := cmp.Or(st.stopFor(events.ReasonBlocked), st.Stops[0])
		state := map[events.Reason]StoryState{events.ReasonBlocked: Blocked, events.ReasonPaused: Paused}[stop.Reason]
		return cmp.Or(state, Escalated), st.stopWait(stop)
	case b.state.Forge.overdueWait(b.state, st) != nil:
		return Escalated, b.state.landingWait(st)
	case st.Work != nil && b.state.needsApproval(st.Work):
		return AwaitingApproval, b.state.landingWait(st)
	case st.Work != nil:
		return Active, cmp.Or(b.state.deadJobWait(func(job *RunningJob) bool { return b.worksFor(job, st) }), b.jobWait(st), b.progress(st))
	case st.Landing != nil && update == nil && !st.closedOnBoard() && (len(st.Cards) > 1 || len(st.Card().Defects) > 0):
		// A new story may have been given the same id, or an edit that was meant to reopen this one has a defect.
		return Landed, b.state.defectWait(st)
	case st.Landing != nil:
		return Landed, update
	case update != nil:
		return Held, update
	case st.closedOnBoard():
		return Done, nil
	case st.Cancelled:
		return Cancelled, waitf(WaitCancelled, st.Since, "it was cancelled; `landfall resume %s` takes it up again", wording.ShellQuote(st.ID))
	default:
		return Held, b.heldWait(st)
	}
}

// boardUpdateWait describes the story's pending status, or returns nil.
// Once writing it has failed, a person is asked to edit the card.
func (b statusBuilder) boardUpdateWait(st *Story) *Wait {
	pending := st.PendingStatus
	if pending == nil {
		return nil
	}
	if b.state.WaitedForMergeQueue(events.JobUpdateBoard) {
		return b.state.jobKind(events.JobUpdateBoard).Retry.mergeQueueWait()
	}
	wait := waitf(WaitBoardUpdate, pending.Since, "its status on the board has yet to be set to %s: %s", pending.Status, pending.Message)
	if pending.Unwritable || b.state.jobKind(events.JobUpdateBoard).Retry.Total > 0 {
		return wait.withCommand(b.state.editCommand(st.Card()))
	}
	return wait.withCommand("landfall drive")
}

// heldWait says why a story that is not live is not dispatched.
func (b statusBuilder) heldWait(st *Story) *Wait {
	card := st.Card()
	switch {
	case len(st.Cards) == 0:
		return waitf(WaitNotReady, st.Since, "it is no longer on the board")
	case len(st.Cards) == 1 && card.Status == events.StatusDraft:
		return waitf(WaitNotReady, st.Since, "it is a draft").withCommand("landfall story ready " + wording.ShellQuote(st.ID))
	case len(st.Cards) == 1 && card.Status == events.StatusOther && card.StatusName != "" && len(card.Defects) == 0:
		return waitf(WaitNotReady, st.Since, "its status is %s", card.StatusName)
	default:
		return cmp.Or(b.state.cardWait(st), b.scheduler.dispatchWait(st, b.claimants), b.noSlot,
			waitf(WaitQueued, st.Since, "it is ready, and starts when drive next dispatches"))
	}
}

// progress says what a live story is doing, or waiting for.
func (b statusBuilder) progress(st *Story) *Wait {
	if st.Work.Phase != PhaseAccepted {
		job := b.state.JobOf(st)
		if running := b.state.Running[job.ID]; running != nil {
			return waitf(WaitRunning, running.Since, "%s", map[Phase]string{
				PhaseTurn: "the worker is at work", PhaseVerify: "Landfall is verifying it", PhaseJudge: "the judge is reading it",
			}[st.Work.Phase])
		}
		return cmp.Or(b.scheduler.workWait(st), waitf(WaitQueued, st.Since, "its %s waits for a slot in the %s lane", job.Kind, job.Lane))
	}
	kind, moving := events.JobIntegrate, waitf(WaitTrain, st.Since, "it waits for the next train")
	if t := b.state.Train; t.contains(st.ID) && t.Gated {
		kind, moving = events.JobApply, waitf(WaitRunning, st.Since, "it is landing with train %s", t.ID)
	} else if t.contains(st.ID) {
		return waitf(WaitRunning, st.Since, "it is being gated in train %s", t.ID)
	} else if wait := b.state.landingWait(st); wait != nil {
		return wait
	}
	if i := slices.IndexFunc(b.jobs, func(needed neededJob) bool { return needed.Kind == kind }); i >= 0 {
		return cmp.Or(b.jobs[i].wait, moving)
	}
	return moving
}

func (b statusBuilder) lanes() (lanes []LaneStatus) {
	for _, name := range events.Lanes() {
		lane := LaneStatus{Name: name, Peak: b.state.PeakRunning[name], Ceiling: b.state.Policy.MaxJobs(name)}
		for _, job := range b.state.Running {
			if job.Lane == name {
				lane.Jobs = append(lane.Jobs, RunningJobView{Job: job.Job, Machine: job.Machine, Since: job.Since, Waiting: b.reportedWait(job.ID)})
			}
		}
		slices.SortFunc(lane.Jobs, func(x, y RunningJobView) int {
			return cmp.Compare(b.state.Running[x.ID].Token, b.state.Running[y.ID].Token)
		})
		lane.Running = len(lane.Jobs)
		if lane.Running == 0 {
			idle := b.idleWait(name)
			lane.Idle, lane.IdleCode = idle.Message, idle.Code
		}
		lanes = append(lanes, lane)
	}
	return lanes
}

// idleWait names the condition that an idle lane waits for.
func (b statusBuilder) idleWait(lane events.Lane) *Wait {
	if wait := b.state.stageWait(events.Stage(lane)); wait != nil {
		return wait
	}
	var held *Wait
	for _, needed := range b.jobs {
		if needed.Lane != lane {
			continue
		}
		if needed.wait == nil {
			return waitf(WaitQueued, time.Time{}, "a job is ready, and starts when `landfall drive` takes it")
		}
		if held == nil && needed.wait.Command == "" || needed.Story == "" {
			held = needed.wait
		}
	}
	if lane == events.Turns && held == nil && len(b.state.graph().queue) > 0 {
		held = b.heldWait(b.state.graph().queue[0])
	}
	return cmp.Or(held, waitf(WaitNoWork, time.Time{}, "%s", map[events.Lane]string{
		events.Turns:        "waits for a ready story",
		events.Reviews:      "waits for a finished turn",
		events.Integrations: "waits for an accepted story",
		events.Applies:      "waits for a train that has passed the gate",
	}[lane]))
}
