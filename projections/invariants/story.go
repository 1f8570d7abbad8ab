package invariants

import (
	"cmp"
	"slices"

	"landfall/events"
)

// A storyRecord is the checker's record of one story.
type storyRecord struct {
	id    events.StoryID
	files []boardFile
	// dispatch is the event that dispatched version of the contract. It is zero once that work is void.
	dispatch events.Seq
	version  events.Digest
	proof    proof

	// swapped is the story's car, from the swap until the applied or reverted event.
	swapped *events.Car
	landing events.SHA
	// revert is the landing that a person has asked to have undone.
	revert events.SHA
	// resolve is set if a worker may finish that revert.
	resolve bool
	// statusPending is set while Landfall has yet to update the card. Until then, an open status does not mean that a
	// person reopened the story.
	statusPending bool
	// lost is the event that found the landing missing from the base. lossAccepted is set once a person has said that
	// the story counts as landed anyway.
	lost         events.Seq
	lossAccepted bool

	cancelled bool
	stops     []openStop
}

type boardFile struct {
	path    string
	status  events.Status
	version events.Digest
	broken  bool
}

// A proof holds the turns, checks and approvals that a story has had since it was last sent to its worker.
type proof struct {
	// worked and judged are the events that ended the worker's and the judge's turns. replayed is the event that last
	// replayed the work on a new base.
	worked, judged, replayed             events.Seq
	candidate, handoff, passed, approved events.SHA
	// needsPerson is set if the candidate changes protected files or loses tests.
	needsPerson bool
}

// An openStop is an escalation that no person has ended yet. limit is the story's budget when it was announced.
type openStop struct {
	reason events.Reason
	seq    events.Seq
	limit  int64
}

func (c *Checker) story(id events.StoryID) *storyRecord {
	st := c.stories[id.Key()]
	if st == nil {
		st = &storyRecord{id: id}
		c.stories[id.Key()] = st
	}
	return st
}

// sendBack discards the story's proof, which also allows it another turn.
func (st *storyRecord) sendBack() { st.proof = proof{} }

// keepLanding gives up any revert, so that the landing stays.
func (st *storyRecord) keepLanding() {
	if st.revert != "" {
		st.revert, st.dispatch = "", 0
	}
	st.requireDoneStatus()
}

// cannotLand sends the story back to its worker. If the work is a revert that no worker may finish, the revert is
// given up.
func (st *storyRecord) cannotLand() {
	st.sendBack()
	if st.revert == "" || !st.resolve {
		st.keepLanding()
	}
}

// requireDoneStatus records that the card must be set to done, if the story has landed and its card is still open.
func (st *storyRecord) requireDoneStatus() {
	if st.landing != "" && st.lost == 0 && len(st.files) == 1 && !st.has(events.StatusDone) {
		st.statusPending = true
	}
}

func (st *storyRecord) addStop(stop openStop) {
	st.removeStops(stop.reason)
	st.stops = append(st.stops, stop)
}

func (st *storyRecord) removeStops(reasons ...events.Reason) {
	st.stops = slices.DeleteFunc(st.stops, func(stop openStop) bool { return slices.Contains(reasons, stop.reason) })
}

func (st *storyRecord) checkNotStopped(doing string) *Violation {
	if len(st.stops) == 0 {
		return nil
	}
	return violation(PromiseEscalation, "%s %s although no person has dealt with its stop at event %d (%s)", st.id, doing, st.stops[0].seq, st.stops[0].reason)
}

func (c *Checker) seeStory(e events.Event, run runningJob) *Violation {
	if e.Story == "" {
		return nil
	}
	st := c.story(e.Story)
	switch d := e.Data.(type) {
	case events.Dispatch:
		st.dispatch, st.version, st.proof = e.Seq, d.Contract.Digest(), proof{}
		if st.landing != "" {
			return violation(PromiseLandsOnce, "%s is dispatched again, although it has landed as %s", st.id, st.landing.Short())
		}
		if !st.onBoard() {
			st.dispatch = 0
		}
		return st.checkNotStopped("is dispatched")
	case events.Started:
		return cmp.Or(st.checkNotStopped("starts a job"), st.checkNotRepeated(d.Kind))
	case events.Escalate:
		if d.Reason != events.ReasonChecksOverdue { // That ends when the checks come, with no decision.
			st.addStop(openStop{reason: d.Reason, seq: d.Stop, limit: c.policy.Budget.PerStoryTokens})
		}
	case events.Contest:
		switch d.Commit {
		case st.proof.candidate:
			st.sendBack()
		case st.revert:
			st.cannotLand()
		}
	case events.Outcome:
		if run.dispatch == st.dispatch && st.dispatch != 0 {
			st.seeOutcome(e)
		}
	default:
		return st.seePersonEvent(e)
	}
	return nil
}

func (st *storyRecord) checkNotRepeated(kind events.JobKind) *Violation {
	if finished := map[events.JobKind]events.Seq{events.JobTurn: st.proof.worked, events.JobJudge: st.proof.judged}[kind]; finished != 0 {
		return violation(PromiseNoRepeat, "the %s of %s is run again, although it finished at event %d and nothing has sent it back", kind, st.id, finished)
	}
	return nil
}

func (st *storyRecord) seeOutcome(e events.Event) {
	switch d := e.Data.(type) {
	case events.Receipt:
		if d.Ending == events.EndStuck {
			st.addStop(openStop{reason: events.ReasonStuck, seq: e.Seq})
		}
		if d.Ending != events.EndFinished {
			return
		}
		st.proof = proof{worked: e.Seq, candidate: d.Head}
		if d.Answer.Question != "" {
			st.addStop(openStop{reason: events.ReasonQuestion, seq: e.Seq})
		}
	case events.Replayed:
		st.proof = proof{worked: st.proof.worked, replayed: e.Seq, candidate: d.Commit}
	case events.Handoff:
		st.proof.handoff, st.proof.needsPerson = d.Commit, len(d.Protected) > 0 || d.Lost.Count > 0
	case events.Refusal:
		st.sendBack()
	case events.Verdict:
		if d.Verdict == events.Pass {
			st.proof.passed, st.proof.judged = d.Commit, e.Seq
		} else {
			st.sendBack()
		}
	}
}

func (st *storyRecord) seePersonEvent(e events.Event) *Violation {
	switch d := e.Data.(type) {
	case events.Approval:
		if d.Target != events.Target(st.proof.candidate) || d.Target == "" {
			return violation(PromiseApproved, "the approval names %s, which is not the candidate of %s", events.SHA(d.Target).Short(), st.id)
		}
		if d.Gate == events.MergeApproval {
			st.proof.approved = st.proof.candidate
		} else {
			st.removeStops(events.ReasonUnverifiable)
		}
	case events.Rejection:
		st.removeStops(events.ReasonUnverifiable)
		st.sendBack()
	case events.Answer:
		st.seeAnswer(d)
	case events.Paused:
		st.addStop(openStop{reason: events.ReasonPaused, seq: e.Seq})
	case events.Resumed:
		if st.lost != 0 {
			st.landing, st.revert, st.lost, st.statusPending = "", "", 0, false
		}
		st.cancelled = false
		st.removeStops(events.ReasonBlocked, events.ReasonPaused, events.ReasonStuck, events.ReasonUnknownUsage,
			events.ReasonLostLanding, events.ReasonRevertFailed)
	case events.Cancelled:
		st.cancelled, st.dispatch, st.stops = st.landing == "", 0, nil
		st.keepLanding()
	case events.RevertRequested:
		st.revert, st.resolve, st.dispatch, st.proof = d.Landing, d.Resolve, e.Seq, proof{}
		st.removeStops(events.ReasonRevertFailed)
	}
	return nil
}

func (st *storyRecord) seeAnswer(d events.Answer) {
	st.stops = slices.DeleteFunc(st.stops, func(stop openStop) bool { return stop.seq == d.Stop && stop.reason != events.ReasonBudget })
	if d.Stop != 0 && (d.Stop == st.proof.worked || d.Stop == st.proof.replayed) {
		st.proof.worked = 0
	}
	if st.lost != 0 && d.Stop == st.lost {
		st.lost, st.lossAccepted = 0, true
		st.requireDoneStatus()
	}
}

func (st *storyRecord) seeBudget(budget events.Budget) {
	st.stops = slices.DeleteFunc(st.stops, func(stop openStop) bool {
		higher := budget.PerStoryTokens == 0 || budget.PerStoryTokens > stop.limit
		return stop.reason == events.ReasonBudget && higher || stop.reason == events.ReasonUnknownUsage && budget == events.Budget{}
	})
}

func (c *Checker) seeBoard(e events.Event, d events.Observed) {
	for _, id := range d.Lost {
		if st := c.story(id); st.landing != "" && st.lost == 0 {
			st.lost = e.Seq
		}
	}
	for _, id := range d.Found {
		st := c.story(id)
		st.lost = 0
		st.removeStops(events.ReasonLostLanding)
	}
	edited := map[*storyRecord]bool{}
	for _, path := range d.Removed {
		edited[c.removeFile(path)] = true
	}
	for _, card := range d.Cards {
		edited[c.removeFile(card.Path)] = true
		edited[c.addFile(card)] = true
	}
	for _, id := range d.Unclosed {
		c.story(id).statusPending = true
	}
	delete(edited, nil)
	for st := range edited {
		st.seeEdit()
	}
}

func (c *Checker) addFile(card events.Card) *storyRecord {
	st := c.story(card.ID)
	st.files = append(st.files, boardFile{path: card.Path, status: card.Status, version: card.Digest(), broken: len(card.Defects) > 0})
	c.files[card.Path] = st
	return st
}

// removeFile takes a file off the board, and returns the story that it belonged to, if any.
func (c *Checker) removeFile(path string) *storyRecord {
	st := c.files[path]
	if st != nil {
		st.files = slices.DeleteFunc(st.files, func(f boardFile) bool { return f.path == path })
		delete(c.files, path)
	}
	return st
}

func (st *storyRecord) has(statuses ...events.Status) bool {
	return slices.ContainsFunc(st.files, func(f boardFile) bool { return slices.Contains(statuses, f.status) })
}

// onBoard reports whether the board asks for the version that was dispatched.
func (st *storyRecord) onBoard() bool {
	return slices.ContainsFunc(st.files, func(f boardFile) bool { return f.status == events.StatusReady && f.version == st.version })
}

// seeEdit updates the record after a change to the story's files on the board.
func (st *storyRecord) seeEdit() {
	open := st.has(events.StatusReady, events.StatusDraft)
	if st.statusPending && st.landing != "" {
		st.statusPending = open
	} else if st.landing != "" && open && st.lost == 0 && st.revert == "" && len(st.files) == 1 && !st.files[0].broken {
		st.landing, st.stops = "", nil
	}
	if !st.onBoard() && st.revert == "" {
		st.dispatch = 0
		st.removeStops(events.ReasonUnverifiable)
	}
	st.removeStops(events.ReasonClarification)
	if !st.has(events.StatusReady) && st.revert == "" {
		st.stops = nil
	}
}
