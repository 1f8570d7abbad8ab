package projections

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"landfall/events"
)

func (r reducer) observe(d events.Observed) {
	r.moveBase(d.Base)
	r.state.Base.NeedsRescan = false
	r.observeCheckouts(d)
	for _, id := range d.Lost {
		if st := r.state.Story(id); st != nil && st.Landing != nil {
			st.addStop(r.event, events.ReasonLostLanding, fmt.Sprintf(
				"%s no longer holds its landing %s, nor its change: resume the story to deliver it again, or answer if it is there in another form",
				r.state.Policy.Base, st.Landing.Held().Short()))
			r.state.reindex(st)
		}
	}
	for _, moved := range d.Moved {
		if st := r.state.Story(moved.Story); st != nil && st.Landing != nil && st.Landing.Commit == moved.Landing {
			st.Landing.Moved = moved.Commit
		}
	}
	for _, id := range d.Found {
		if st := r.state.Story(id); st != nil {
			st.removeStops(events.ReasonLostLanding)
			r.state.reindex(st)
		}
	}
	changed, before := r.changeCards(d.Cards, d.Removed)
	for _, st := range changed {
		st.Events = append(st.Events, r.event.Seq)
		if st.Landing != nil && slices.Contains(d.Unclosed, st.ID) {
			st.requireDoneStatus(r.event)
		}
		r.applyCardEdit(st, before[st].Status != st.Card().Status)
		r.state.reindex(st)
	}
	for _, mention := range d.Mentions {
		if st := r.state.Story(mention.Story); st != nil && st.StandingTask == nil && !st.done() {
			st.StandingTask = &StandingTask{Commit: mention.Commit, Seq: r.event.Seq, Since: r.event.Time}
			r.state.reindex(st)
		}
	}
}

func (r reducer) observeCheckouts(d events.Observed) {
	if d.Rebasing == "" {
		r.state.Base.Rebasing = nil
	} else if r.state.Base.Rebasing == nil || r.state.Base.Rebasing.Message != d.Rebasing {
		r.state.Base.Rebasing = &Notice{Message: d.Rebasing, Since: r.event.Time}
	}
	if len(r.state.Base.Behind) == 0 {
		r.state.Base.BehindSince = r.event.Time
	}
	r.state.Base.Behind = d.Behind
}

// changeCards adds, replaces and removes cards. It returns the stories that are affected, and the card that each had
// before.
func (r reducer) changeCards(cards []events.Card, removed []string) (changed []*Story, before map[*Story]events.Card) {
	before = map[*Story]events.Card{}
	note := func(st *Story) {
		if _, seen := before[st]; !seen {
			before[st] = *st.Card()
			changed = append(changed, st)
		}
	}
	remove := func(path string) {
		if st := r.state.Stories[r.state.Paths[path]]; st != nil {
			note(st)
			st.Cards = slices.DeleteFunc(st.Cards, func(c events.Card) bool { return c.Path == path })
			delete(r.state.Paths, path)
		}
	}
	for _, path := range removed {
		remove(path)
	}
	for _, card := range cards {
		remove(card.Path)
		st := r.state.Story(card.ID)
		if st == nil {
			st = &Story{ID: card.ID}
			r.state.Stories[card.ID.Key()] = st
		}
		note(st)
		st.Cards = append(st.Cards, card)
		slices.SortFunc(st.Cards, func(a, b events.Card) int { return cmp.Compare(a.Path, b.Path) })
		r.state.Paths[card.Path] = card.ID.Key()
	}
	for st, old := range before {
		if now := st.Card(); old.Path == "" || now.Priority != old.Priority || !slices.Equal(now.DependsOn, old.DependsOn) {
			r.state.index.graph = nil
		}
	}
	return changed, before
}

// applyCardEdit updates a story after its card changed on the board. statusChanged is set if the edit changed the
// card's status.
func (r reducer) applyCardEdit(st *Story, statusChanged bool) {
	card := st.Card()
	open := card.Status == events.StatusReady || card.Status == events.StatusDraft
	if st.Work == nil {
		st.Since = r.event.Time
	}
	if st.PendingStatus != nil {
		r.ensureJobKind(events.JobUpdateBoard).Retry = Retry{}
		// If a person reopens the story before the pending update is written, their choice of ready or draft wins.
		overruled := statusChanged && open && card.Status != st.PendingStatus.Status && st.PendingStatus.Status != events.StatusDone
		// Outside the repository, the update stays pending even if the story has that status already, as when a commit
		// message closed its issue, because the evidence has yet to be posted.
		if len(st.Cards) == 0 || overruled || card.Status == st.PendingStatus.Status && r.state.Policy.Board.InRepository() {
			st.PendingStatus = nil
		}
		if st.PendingStatus != nil || st.Landing != nil {
			return
		}
	}
	if st.Landing != nil {
		reopened := len(st.Cards) == 1 && open
		// A revert in progress must finish first, so that the story is redone without its old change.
		if !reopened || len(card.Defects) > 0 || st.stopFor(events.ReasonLostLanding) != nil || st.Work != nil {
			return
		}
		st.Landing, st.Work, st.Stops = nil, nil, nil
	}

	ready := slices.ContainsFunc(st.Cards, func(c events.Card) bool { return c.Status == events.StatusReady })
	if w := st.Work; w != nil && !slices.ContainsFunc(st.Cards, func(c events.Card) bool {
		return c.Status == events.StatusReady && c.Digest() == w.Version
	}) {
		st.Work, st.Since = nil, r.event.Time
		st.removeStops(events.ReasonUnverifiable)
	}
	// Withdrawing the story ends its stops. A card with defects does not count as withdrawn, and neither does a draft
	// that stays a draft.
	if !ready && len(card.Defects) == 0 && (statusChanged || card.Status != events.StatusDraft) {
		st.Stops = nil
	}
	r.updateClarificationStop(st)
}

// updateClarificationStop escalates the open questions of a ready story, once for each version of them.
func (r reducer) updateClarificationStop(st *Story) {
	card := st.Card()
	message := card.Path + " needs clarification: " + strings.Join(card.Questions, "; ")
	open := card.Status == events.StatusReady && len(card.Questions) > 0 && !st.Cancelled &&
		st.Clarified != events.DigestOf([]byte(message))
	if stop := st.stopFor(events.ReasonClarification); stop != nil && (!open || stop.Message != message) {
		st.removeStops(events.ReasonClarification)
	}
	if open {
		st.addStop(r.event, events.ReasonClarification, message)
	}
}
