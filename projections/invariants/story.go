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
	protected                            bool
}

// An openStop is an escalation that no person has ended yet. limit is the story's budget when it was announced.
type openStop struct {
	reason events.Reason
	seq    events.Seq
	limit  int64
}

func (p *Checker) story(id events.StoryID) *storyRecord {
	a := p.stories[id.Key()]
	if a == nil {
		a = &storyRecord{id: id}
		p.stories[id.Key()] = a
	}
	return a
}

// sendBack discards the story's proof, which also allows it another turn.
func (a *storyRecord) sendBack() { a.proof = proof{} }

// keepLanding gives up any revert, so that the landing stays.
func (a *storyRecord) keepLanding() {
	if a.revert != "" {
		a.revert, a.dispatch = "", 0
	}
	a.requireDoneStatus()
}

// cannotLand sends the story back to its worker. If the work is a revert that no worker may finish, the revert is
// given up.
func (a *storyRecord) cannotLand() {
	a.sendBack()
	if a.revert == "" || !a.resolve {
		a.keepLanding()
	}
}

// requireDoneStatus records that the card must be set to done, if the story has landed and its card is still open.
func (a *storyRecord) requireDoneStatus() {
	if a.landing != "" && a.lost == 0 && len(a.files) == 1 && !a.has(events.StatusDone) {
		a.statusPending = true
	}
}

func (a *storyRecord) addStop(h openStop) {
	a.removeStops(h.reason)
	a.stops = append(a.stops, h)
}

func (a *storyRecord) removeStops(reasons ...events.Reason) {
	a.stops = slices.DeleteFunc(a.stops, func(h openStop) bool { return slices.Contains(reasons, h.reason) })
}

func (a *storyRecord) checkNotStopped(doing string) *Violation {
	if len(a.stops) == 0 {
		return nil
	}
	return violation(PromiseEscalation, "%s %s although no person has dealt with its stop at event %d (%s)", a.id, doing, a.stops[0].seq, a.stops[0].reason)
}

func (p *Checker) seeStory(e events.Event, run runningJob) *Violation {
	if e.Story == "" {
		return nil
	}
	a := p.story(e.Story)
	switch d := e.Data.(type) {
	case events.Dispatch:
		a.dispatch, a.version, a.proof = e.Seq, d.Contract.Digest(), proof{}
		if a.landing != "" {
			return violation(PromiseLandsOnce, "%s is dispatched again, although it has landed as %s", a.id, a.landing.Short())
		}
		if !a.onBoard() {
			a.dispatch = 0
		}
		return a.checkNotStopped("is dispatched")
	case events.Started:
		return cmp.Or(a.checkNotStopped("starts a job"), a.checkNotRepeated(d.Kind))
	case events.Escalate:
		a.addStop(openStop{reason: d.Reason, seq: d.Stop, limit: p.policy.Budget.PerStoryTokens})
	case events.Contest:
		switch d.Commit {
		case a.proof.candidate:
			a.sendBack()
		case a.revert:
			a.cannotLand()
		}
	case events.Outcome:
		if run.dispatch == a.dispatch && a.dispatch != 0 {
			a.seeOutcome(e)
		}
	default:
		return a.seePersonEvent(e)
	}
	return nil
}

func (a *storyRecord) checkNotRepeated(kind events.JobKind) *Violation {
	if paid := map[events.JobKind]events.Seq{events.JobTurn: a.proof.worked, events.JobJudge: a.proof.judged}[kind]; paid != 0 {
		return violation(PromiseNoRepeat, "the %s of %s is bought again, although it finished at event %d and nothing has sent it back", kind, a.id, paid)
	}
	return nil
}

func (a *storyRecord) seeOutcome(e events.Event) {
	switch d := e.Data.(type) {
	case events.Receipt:
		if d.Ending == events.EndStuck {
			a.addStop(openStop{reason: events.ReasonStuck, seq: e.Seq})
		}
		if d.Ending != events.EndFinished {
			return
		}
		a.proof = proof{worked: e.Seq, candidate: d.Head}
		if d.Answer.Question != "" {
			a.addStop(openStop{reason: events.ReasonQuestion, seq: e.Seq})
		}
	case events.Replayed:
		a.proof = proof{worked: a.proof.worked, replayed: e.Seq, candidate: d.Commit}
	case events.Handoff:
		a.proof.handoff, a.proof.protected = d.Commit, len(d.Protected) > 0
	case events.Refusal:
		a.sendBack()
	case events.Verdict:
		if d.Verdict == events.Pass {
			a.proof.passed, a.proof.judged = d.Commit, e.Seq
		} else {
			a.sendBack()
		}
	}
}

func (a *storyRecord) seePersonEvent(e events.Event) *Violation {
	switch d := e.Data.(type) {
	case events.Approval:
		if d.Target != events.Target(a.proof.candidate) || d.Target == "" {
			return violation(PromiseApproved, "the approval names %s, which is not the candidate of %s", events.SHA(d.Target).Short(), a.id)
		}
		if d.Gate == events.GateMerge {
			a.proof.approved = a.proof.candidate
		} else {
			a.removeStops(events.ReasonUnverifiable)
		}
	case events.Rejection:
		a.removeStops(events.ReasonUnverifiable)
		a.sendBack()
	case events.Answer:
		a.seeAnswer(d)
	case events.Paused:
		a.addStop(openStop{reason: events.ReasonPaused, seq: e.Seq})
	case events.Resumed:
		if a.lost != 0 {
			a.landing, a.revert, a.lost, a.statusPending = "", "", 0, false
		}
		a.cancelled = false
		a.removeStops(events.ReasonBlocked, events.ReasonPaused, events.ReasonStuck, events.ReasonUnknownUsage,
			events.ReasonLostLanding, events.ReasonRevertFailed)
	case events.Cancelled:
		a.cancelled, a.dispatch, a.stops = a.landing == "", 0, nil
		a.keepLanding()
	case events.RevertRequested:
		a.revert, a.resolve, a.dispatch, a.proof = d.Landing, d.Resolve, e.Seq, proof{}
		a.removeStops(events.ReasonRevertFailed)
	}
	return nil
}

func (a *storyRecord) seeAnswer(d events.Answer) {
	a.stops = slices.DeleteFunc(a.stops, func(h openStop) bool { return h.seq == d.Stop && h.reason != events.ReasonBudget })
	if d.Stop != 0 && (d.Stop == a.proof.worked || d.Stop == a.proof.replayed) {
		a.proof.worked = 0
	}
	if a.lost != 0 && d.Stop == a.lost {
		a.lost, a.lossAccepted = 0, true
		a.requireDoneStatus()
	}
}

func (a *storyRecord) seeBudget(budget events.Budget) {
	a.stops = slices.DeleteFunc(a.stops, func(h openStop) bool {
		higher := budget.PerStoryTokens == 0 || budget.PerStoryTokens > h.limit
		return h.reason == events.ReasonBudget && higher || h.reason == events.ReasonUnknownUsage && budget == events.Budget{}
	})
}

func (p *Checker) seeBoard(e events.Event, d events.Observed) {
	for _, id := range d.Lost {
		if a := p.story(id); a.landing != "" && a.lost == 0 {
			a.lost = e.Seq
		}
	}
	for _, id := range d.Found {
		a := p.story(id)
		a.lost = 0
		a.removeStops(events.ReasonLostLanding)
	}
	edited := map[*storyRecord]bool{}
	for _, path := range d.Removed {
		edited[p.removeFile(path)] = true
	}
	for _, card := range d.Cards {
		edited[p.removeFile(card.Path)] = true
		edited[p.addFile(card)] = true
	}
	for _, id := range d.Unclosed {
		p.story(id).statusPending = true
	}
	delete(edited, nil)
	for a := range edited {
		a.seeEdit()
	}
}

func (p *Checker) addFile(card events.Card) *storyRecord {
	a := p.story(card.ID)
	a.files = append(a.files, boardFile{path: card.Path, status: card.Status, version: card.Digest(), broken: len(card.Defects) > 0})
	p.files[card.Path] = a
	return a
}

// removeFile takes a file off the board, and returns the story that it belonged to, if any.
func (p *Checker) removeFile(path string) *storyRecord {
	a := p.files[path]
	if a != nil {
		a.files = slices.DeleteFunc(a.files, func(f boardFile) bool { return f.path == path })
		delete(p.files, path)
	}
	return a
}

func (a *storyRecord) has(statuses ...events.Status) bool {
	return slices.ContainsFunc(a.files, func(f boardFile) bool { return slices.Contains(statuses, f.status) })
}

// onBoard reports whether the board asks for the version that was dispatched.
func (a *storyRecord) onBoard() bool {
	return slices.ContainsFunc(a.files, func(f boardFile) bool { return f.status == events.StatusReady && f.version == a.version })
}

// seeEdit updates the record after a change to the story's files on the board.
func (a *storyRecord) seeEdit() {
	open := a.has(events.StatusReady, events.StatusDraft)
	if a.statusPending && a.landing != "" {
		a.statusPending = open
	} else if a.landing != "" && open && a.lost == 0 && a.revert == "" && len(a.files) == 1 && !a.files[0].broken {
		a.landing, a.stops = "", nil
	}
	if !a.onBoard() && a.revert == "" {
		a.dispatch = 0
		a.removeStops(events.ReasonUnverifiable)
	}
	a.removeStops(events.ReasonClarification)
	if !a.has(events.StatusReady) && a.revert == "" {
		a.stops = nil
	}
}
