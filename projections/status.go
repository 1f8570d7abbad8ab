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

// A RunningJobView is a running job, and who runs it.
type RunningJobView struct {
	Job
	Machine string    `json:"machine"`
	Since   time.Time `json:"since"`
	// Waiting is set while the job has been waiting for something for some seconds.
	Waiting *Wait `json:"waiting,omitempty"`
}

// IsPlanning reports whether a job is a turn of a plan or of a retro, which delivers no story.
func (j Job) IsPlanning() bool { return j.stage() == events.StagePlan }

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

// surroundings is what every story's view needs of the rest of the fleet, worked out once.
type surroundings struct {
	now       time.Time
	offers    []offer
	claimants []*Story
	full      *Wait
}

func (s *State) surroundings(now time.Time) surroundings {
	around := surroundings{now: now, offers: s.offers(now), claimants: s.claimants()}
	_, around.full = s.room(around.offers)
	return around
}

// Status returns the whole view. Its cost grows with the board; that of Lanes and Live does not.
func (s *State) Status(now time.Time) Status {
	around := s.surroundings(now)
	status := Status{
		Seq: s.Head.Seq, Base: BaseStatus{Branch: s.Policy.Base, Commit: s.Base.Commit},
		Lanes: s.lanes(around), Stories: make([]StoryView, 0, len(s.Stories)), Waves: s.waves(),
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
	status.Attention = s.fleetAttention(around)
	for _, st := range stories {
		view := s.view(st, around)
		status.Stories = append(status.Stories, view)
		status.Attention = append(status.Attention, storyAttention(st, view)...)
	}
	return status
}

// Lanes returns the four lanes.
func (s *State) Lanes(now time.Time) []LaneStatus { return s.lanes(s.surroundings(now)) }

// LiveStories returns the stories that are being worked on or need something.
func (s *State) LiveStories(now time.Time) (views []StoryView) {
	around := s.surroundings(now)
	for _, st := range s.live() {
		views = append(views, s.view(st, around))
	}
	return views
}

// StoryView returns one story.
func (s *State) StoryView(st *Story, now time.Time) StoryView { return s.view(st, s.surroundings(now)) }

func (s *State) fleetAttention(around surroundings) []Attention {
	all := append([]Attention{}, slices.Concat(s.orphanAttention(), s.stops(), s.trackAttention(false))...)
	if s.dayIsOver(around.now) {
		i := slices.IndexFunc(all, func(a Attention) bool { return a.stop == s.Daily.Stop })
		all[i].do(resumeStageCommand(events.Stage(events.Turns)))
	}
	if s.PreflightFailure != nil && !s.JobWaits.EmptyingCaches {
		all = append(all, Attention{Wait: *waitf(WaitPreflight, s.PreflightFailure.Since, "%s", s.PreflightFailure.Message).do("landfall doctor")})
	}
	if i := slices.IndexFunc(around.offers, func(o offer) bool { return o.wait != nil && o.wait.Code == WaitRebase }); i >= 0 {
		all = append(all, Attention{Wait: *around.offers[i].wait})
	}
	for _, checkout := range s.Base.Behind {
		all = append(all, Attention{Wait: *waitf(WaitCheckout, s.Base.BehindSince,
			"%s stays on %s, because it could not follow a landing without harm to its edits", checkout.Path, checkout.Branch).do("landfall sync")})
	}
	return all
}

// storyAttention returns what a story needs of a person, apart from its stops.
func storyAttention(st *Story, view StoryView) (all []Attention) {
	if wait := view.Reason; wait != nil && slices.Contains([]WaitCode{WaitDefect, WaitApproval, WaitBoardUpdate}, wait.Code) {
		all = append(all, Attention{Story: st.ID, Wait: *wait})
	}
	if st.openTask() {
		all = append(all, Attention{Story: st.ID, Wait: *st.taskWait()})
	}
	return all
}

func (st *Story) taskWait() *Wait {
	return waitf(WaitStandingTask, st.StandingTask.Since, "commit %s says Refs: %s, but the story is open: close it on the board, or record a correction",
		st.StandingTask.Commit.Short(), st.ID).do("landfall answer " + wording.ShellQuote(st.ID) + ` "…"`)
}

func (s *State) view(st *Story, around surroundings) StoryView {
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
	view.State, view.Reason = s.standing(st, around)
	if view.Reason != nil && view.Reason.Since.IsZero() {
		aged := *view.Reason
		aged.Since = st.Since
		view.Reason = &aged
	}
	return view
}

func (s *State) standing(st *Story, around surroundings) (StoryState, *Wait) {
	var owed *Wait
	if st.PendingStatus != nil {
		owed = waitf(WaitBoardUpdate, st.PendingStatus.Since, "the board has yet to say %s: %s", st.PendingStatus.Status, st.PendingStatus.Message).do("landfall drive")
		if st.PendingStatus.Unwritable || s.peek(events.JobSettle).Retry.Total > 0 {
			owed.do(s.editCommand(st.Card()))
		}
	}
	switch {
	case len(st.Stops) > 0:
		stop := cmp.Or(st.stop(events.ReasonBlocked), st.Stops[0])
		state := map[events.Reason]StoryState{events.ReasonBlocked: Blocked, events.ReasonPaused: Paused}[stop.Reason]
		return cmp.Or(state, Escalated), st.stopWait(stop)
	case st.Work != nil && s.needsApproval(st.Work):
		return AwaitingApproval, s.landingWait(st)
	case st.Work != nil:
		return Active, cmp.Or(s.orphanWait(func(run *RunningJob) bool { return s.serves(run, st) }), s.jobWait(st), s.progress(st, around))
	case st.Landing != nil && owed == nil && !st.closed() && (len(st.Cards) > 1 || len(st.Card().Defects) > 0):
		return Landed, s.defectWait(st) // A new story may have been given its id, or a reopening has gone wrong.
	case st.Landing != nil:
		return Landed, owed
	case owed != nil:
		return Held, owed
	case st.closed():
		return Done, nil
	case st.Cancelled:
		return Cancelled, waitf(WaitCancelled, st.Since, "it was cancelled; `landfall resume %s` takes it up again", wording.ShellQuote(st.ID))
	default:
		return Held, s.heldWait(st, around)
	}
}

// heldWait says why a story that is not live is not dispatched.
func (s *State) heldWait(st *Story, around surroundings) *Wait {
	card := st.Card()
	switch {
	case len(st.Cards) == 0:
		return waitf(WaitNotReady, st.Since, "it is no longer on the board")
	case len(st.Cards) == 1 && card.Status == events.StatusDraft:
		return waitf(WaitNotReady, st.Since, "it is a draft").do("landfall story ready " + wording.ShellQuote(st.ID))
	case len(st.Cards) == 1 && card.Status == events.StatusOther && card.StatusName != "" && len(card.Defects) == 0:
		return waitf(WaitNotReady, st.Since, "its status is %s", card.StatusName)
	default:
		return cmp.Or(s.cardWait(st), s.dispatchWait(st, around.claimants, around.now), around.full,
			waitf(WaitQueued, st.Since, "it is ready, and starts when drive next dispatches"))
	}
}

// progress says what a live story is doing, or waiting for.
func (s *State) progress(st *Story, around surroundings) *Wait {
	if st.Work.Phase != PhaseAccepted {
		job := s.JobOf(st)
		if run := s.Running[job.ID]; run != nil {
			return waitf(WaitRunning, run.Since, "%s", map[Phase]string{
				PhaseTurn: "the worker is at work", PhaseVerify: "the host is verifying it", PhaseJudge: "the judge is reading it",
			}[st.Work.Phase])
		}
		return cmp.Or(s.workWait(st, around.now), waitf(WaitQueued, st.Since, "its %s waits for a slot in the %s lane", job.Kind, job.Lane))
	}
	kind, moving := events.JobIntegrate, waitf(WaitTrain, st.Since, "it waits for the next train")
	if t := s.Train; t.carries(st.ID) && t.Gated {
		kind, moving = events.JobApply, waitf(WaitRunning, st.Since, "it is landing with train %s", t.ID)
	} else if t.carries(st.ID) {
		return waitf(WaitRunning, st.Since, "it is being gated in train %s", t.ID)
	} else if wait := s.landingWait(st); wait != nil {
		return wait
	}
	if i := slices.IndexFunc(around.offers, func(o offer) bool { return o.Kind == kind }); i >= 0 {
		return cmp.Or(around.offers[i].wait, moving)
	}
	return moving
}

func (s *State) lanes(around surroundings) (lanes []LaneStatus) {
	for _, name := range events.Lanes() {
		lane := LaneStatus{Name: name, Peak: s.PeakRunning[name], Ceiling: s.Policy.MaxJobs(name)}
		for _, run := range s.Running {
			if run.Lane == name {
				lane.Jobs = append(lane.Jobs, RunningJobView{Job: run.Job, Machine: run.Machine, Since: run.Since, Waiting: s.runWait(run.ID)})
			}
		}
		slices.SortFunc(lane.Jobs, func(a, b RunningJobView) int { return cmp.Compare(s.Running[a.ID].Token, s.Running[b.ID].Token) })
		if lane.Running = len(lane.Jobs); lane.Running == 0 {
			idle := s.idleWait(name, around)
			lane.Idle, lane.IdleCode = idle.Message, idle.Code
		}
		lanes = append(lanes, lane)
	}
	return lanes
}

// idleWait names the condition that an idle lane waits for.
func (s *State) idleWait(lane events.Lane, around surroundings) *Wait {
	if wait := s.stageWait(events.Stage(lane)); wait != nil {
		return wait
	}
	var held *Wait
	for _, o := range around.offers {
		if o.Lane != lane {
			continue
		}
		if o.wait == nil {
			return waitf(WaitQueued, time.Time{}, "a job is queued for drive")
		}
		if held == nil && o.wait.Command == "" || o.Story == "" {
			held = o.wait
		}
	}
	if lane == events.Turns && held == nil && len(s.graph().queue) > 0 {
		held = s.heldWait(s.graph().queue[0], around)
	}
	return cmp.Or(held, waitf(WaitNoWork, time.Time{}, "%s", map[events.Lane]string{
		events.Turns:        "waits for a ready story",
		events.Reviews:      "waits for a finished turn",
		events.Integrations: "waits for an accepted story",
		events.Applies:      "waits for a gated train",
	}[lane]))
}
