package invariants

import (
	"cmp"
	"slices"

	"landfall/events"
)

// An account is what the witness keeps of one story.
type account struct {
	id    events.StoryID
	files []boardFile
	// dispatch is the event that pinned version. It is zero once that work is void.
	dispatch events.Seq
	version  events.Digest
	proof    proof

	// swapped is its car, from the swap until the record of it.
	swapped *events.Car
	landing events.SHA
	// revert is the landing that a person has asked to have undone.
	revert events.SHA
	// resolve is set if a worker may finish that revert.
	resolve bool
	// owed is set while the board's status is not a person's word, because the board has yet to be advanced.
	owed bool
	// lost is the event that found the landing missing, and excused is set once a person has let it stand.
	lost    events.Seq
	excused bool

	cancelled bool
	stops     []halt
}

type boardFile struct {
	path    string
	status  events.Status
	version events.Digest
	broken  bool
}

// A proof is what has been bought and shown since a story last went to its worker.
type proof struct {
	// worked and judged are the events that ended those turns, and replayed the one that last moved the work.
	worked, judged, replayed             events.Seq
	candidate, handoff, passed, approved events.SHA
	protected                            bool
}

// A halt is an open escalation. Limit is the story's budget when it was announced.
type halt struct {
	reason events.Reason
	seq    events.Seq
	limit  int64
}

func (p *Checker) account(id events.StoryID) *account {
	a := p.stories[id.Key()]
	if a == nil {
		a = &account{id: id}
		p.stories[id.Key()] = a
	}
	return a
}

// sendBack gives the story a reason for another turn, and voids what held for its last one.
func (a *account) sendBack() { a.proof = proof{} }

// letStand ends any revert.
func (a *account) letStand() {
	if a.revert != "" {
		a.revert, a.dispatch = "", 0
	}
	a.oweDone()
}

// cannotLand sends the story back to a worker. It ends a revert that no worker may finish.
func (a *account) cannotLand() {
	if a.sendBack(); a.revert == "" || !a.resolve {
		a.letStand()
	}
}

// oweDone notes that the board is to be put right, if it calls a story open whose landing stands.
func (a *account) oweDone() {
	if a.landing != "" && a.lost == 0 && len(a.files) == 1 && !a.has(events.StatusDone) {
		a.owed = true
	}
}

func (a *account) stop(h halt) {
	a.lift(h.reason)
	a.stops = append(a.stops, h)
}

func (a *account) lift(reasons ...events.Reason) {
	a.stops = slices.DeleteFunc(a.stops, func(h halt) bool { return slices.Contains(reasons, h.reason) })
}

func (a *account) checkMoving(doing string) *Violation {
	if len(a.stops) == 0 {
		return nil
	}
	return breach(PromiseEscalation, "%s %s although no person has dealt with its stop at event %d (%s)", a.id, doing, a.stops[0].seq, a.stops[0].reason)
}

func (p *Checker) seeStory(e events.Event, run openRun) *Violation {
	if e.Story == "" {
		return nil
	}
	a := p.account(e.Story)
	switch d := e.Data.(type) {
	case events.Dispatch:
		a.dispatch, a.version, a.proof = e.Seq, d.Contract.Digest(), proof{}
		if a.landing != "" {
			return breach(PromiseLandsOnce, "%s is dispatched again, although it has landed as %s", a.id, a.landing.Short())
		}
		if !a.onBoard() {
			a.dispatch = 0
		}
		return a.checkMoving("is dispatched")
	case events.Started:
		return cmp.Or(a.checkMoving("starts a job"), a.checkUnpaid(d.Kind))
	case events.Escalate:
		a.stop(halt{reason: d.Reason, seq: d.Stop, limit: p.policy.Budget.PerStoryTokens})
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
		return a.seeDecision(e)
	}
	return nil
}

func (a *account) checkUnpaid(kind events.JobKind) *Violation {
	if paid := map[events.JobKind]events.Seq{events.JobTurn: a.proof.worked, events.JobJudge: a.proof.judged}[kind]; paid != 0 {
		return breach(PromiseNoRepeat, "the %s of %s is bought again, although it finished at event %d and nothing has sent it back", kind, a.id, paid)
	}
	return nil
}

func (a *account) seeOutcome(e events.Event) {
	switch d := e.Data.(type) {
	case events.Receipt:
		if d.Ending == events.EndStuck {
			a.stop(halt{reason: events.ReasonStuck, seq: e.Seq})
		}
		if d.Ending != events.EndFinished {
			return
		}
		a.proof = proof{worked: e.Seq, candidate: d.Head}
		if d.Answer.Question != "" {
			a.stop(halt{reason: events.ReasonQuestion, seq: e.Seq})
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

func (a *account) seeDecision(e events.Event) *Violation {
	switch d := e.Data.(type) {
	case events.Approval:
		if d.Target != events.Target(a.proof.candidate) || d.Target == "" {
			return breach(PromiseApproved, "the approval names %s, which is not the candidate of %s", events.SHA(d.Target).Short(), a.id)
		}
		if d.Gate == events.GateMerge {
			a.proof.approved = a.proof.candidate
		} else {
			a.lift(events.ReasonUnverifiable)
		}
	case events.Rejection:
		a.lift(events.ReasonUnverifiable)
		a.sendBack()
	case events.Answer:
		a.seeAnswer(d)
	case events.Paused:
		a.stop(halt{reason: events.ReasonPaused, seq: e.Seq})
	case events.Resumed:
		if a.lost != 0 {
			a.landing, a.revert, a.lost, a.owed = "", "", 0, false
		}
		a.cancelled = false
		a.lift(events.ReasonBlocked, events.ReasonPaused, events.ReasonStuck, events.ReasonUnknownUsage,
			events.ReasonLostLanding, events.ReasonRevertFailed)
	case events.Cancelled:
		a.cancelled, a.dispatch, a.stops = a.landing == "", 0, nil
		a.letStand()
	case events.RevertRequested:
		a.revert, a.resolve, a.dispatch, a.proof = d.Landing, d.Resolve, e.Seq, proof{}
		a.lift(events.ReasonRevertFailed)
	}
	return nil
}

func (a *account) seeAnswer(d events.Answer) {
	a.stops = slices.DeleteFunc(a.stops, func(h halt) bool { return h.seq == d.Stop && h.reason != events.ReasonBudget })
	if d.Stop != 0 && (d.Stop == a.proof.worked || d.Stop == a.proof.replayed) {
		a.proof.worked = 0
	}
	if a.lost != 0 && d.Stop == a.lost {
		a.lost, a.excused = 0, true
		a.oweDone()
	}
}

func (a *account) seeBudget(budget events.Budget) {
	a.stops = slices.DeleteFunc(a.stops, func(h halt) bool {
		higher := budget.PerStoryTokens == 0 || budget.PerStoryTokens > h.limit
		return h.reason == events.ReasonBudget && higher || h.reason == events.ReasonUnknownUsage && budget == events.Budget{}
	})
}

func (p *Checker) seeBoard(e events.Event, d events.Observed) {
	for _, id := range d.Lost {
		if a := p.account(id); a.landing != "" && a.lost == 0 {
			a.lost = e.Seq
		}
	}
	for _, id := range d.Found {
		a := p.account(id)
		a.lost = 0
		a.lift(events.ReasonLostLanding)
	}
	edited := map[*account]bool{}
	for _, path := range d.Removed {
		edited[p.unfile(path)] = true
	}
	for _, card := range d.Cards {
		edited[p.unfile(card.Path)] = true
		edited[p.file(card)] = true
	}
	for _, id := range d.Unclosed {
		p.account(id).owed = true
	}
	delete(edited, nil)
	for a := range edited {
		a.seeEdit()
	}
}

func (p *Checker) file(card events.Card) *account {
	a := p.account(card.ID)
	a.files = append(a.files, boardFile{path: card.Path, status: card.Status, version: card.Digest(), broken: len(card.Defects) > 0})
	p.files[card.Path] = a
	return a
}

// unfile takes a file off the board, and returns the story that it belonged to, if any.
func (p *Checker) unfile(path string) *account {
	a := p.files[path]
	if a != nil {
		a.files = slices.DeleteFunc(a.files, func(f boardFile) bool { return f.path == path })
		delete(p.files, path)
	}
	return a
}

func (a *account) has(statuses ...events.Status) bool {
	return slices.ContainsFunc(a.files, func(f boardFile) bool { return slices.Contains(statuses, f.status) })
}

// onBoard reports whether the board asks for the version that was dispatched.
func (a *account) onBoard() bool {
	return slices.ContainsFunc(a.files, func(f boardFile) bool { return f.status == events.StatusReady && f.version == a.version })
}

// seeEdit follows a change to the story's files.
func (a *account) seeEdit() {
	open := a.has(events.StatusReady, events.StatusDraft)
	if a.owed && a.landing != "" {
		a.owed = open
	} else if a.landing != "" && open && a.lost == 0 && a.revert == "" && len(a.files) == 1 && !a.files[0].broken {
		a.landing, a.stops = "", nil
	}
	if !a.onBoard() && a.revert == "" {
		a.dispatch = 0
		a.lift(events.ReasonUnverifiable)
	}
	a.lift(events.ReasonClarification)
	if !a.has(events.StatusReady) && a.revert == "" {
		a.stops = nil
	}
}
