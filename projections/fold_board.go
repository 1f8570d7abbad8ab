package projections

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"landfall/events"
)

func (s *State) observe(e events.Event, d events.Observed) {
	s.moveBase(e, d.Base)
	s.Base.NeedsRescan = false
	s.observeCheckouts(e, d)
	for _, id := range d.Lost {
		if st := s.Story(id); st != nil && st.Landing != nil {
			st.raise(e, events.ReasonLostLanding, fmt.Sprintf(
				"%s no longer holds its landing %s: resume the story to deliver it again, or answer if its change is there all the same, as after a rebase",
				s.Policy.Base, st.Landing.Commit.Short()))
			s.touch(st)
		}
	}
	for _, id := range d.Found {
		if st := s.Story(id); st != nil {
			st.lift(events.ReasonLostLanding)
			s.touch(st)
		}
	}
	changed, before := s.changeCards(d.Cards, d.Removed)
	for _, st := range changed {
		st.Events = append(st.Events, e.Seq)
		if st.Landing != nil && slices.Contains(d.Unclosed, st.ID) {
			st.oweDone(e)
		}
		s.followCard(e, st, before[st].Status != st.Card().Status)
		s.touch(st)
	}
	for _, mention := range d.Mentions {
		if st := s.Story(mention.Story); st != nil && st.StandingTask == nil && !st.done() {
			st.StandingTask = &StandingTask{Commit: mention.Commit, Seq: e.Seq, Since: e.Time}
			s.touch(st)
		}
	}
}

func (s *State) observeCheckouts(e events.Event, d events.Observed) {
	if d.Rebasing == "" {
		s.Base.Rebasing = nil
	} else if s.Base.Rebasing == nil || s.Base.Rebasing.Message != d.Rebasing {
		s.Base.Rebasing = &Notice{Message: d.Rebasing, Since: e.Time}
	}
	if len(s.Base.Behind) == 0 {
		s.Base.BehindSince = e.Time
	}
	s.Base.Behind = d.Behind
}

// changeCards puts cards on the board and takes others off, and returns the stories affected, with the cards that they had.
func (s *State) changeCards(cards []events.Card, removed []string) (changed []*Story, before map[*Story]events.Card) {
	before = map[*Story]events.Card{}
	note := func(st *Story) {
		if _, seen := before[st]; !seen {
			before[st] = *st.Card()
			changed = append(changed, st)
		}
	}
	remove := func(path string) {
		if st := s.Stories[s.Paths[path]]; st != nil {
			note(st)
			st.Cards = slices.DeleteFunc(st.Cards, func(c events.Card) bool { return c.Path == path })
			delete(s.Paths, path)
		}
	}
	for _, path := range removed {
		remove(path)
	}
	for _, card := range cards {
		remove(card.Path)
		st := s.Story(card.ID)
		if st == nil {
			st = &Story{ID: card.ID}
			s.Stories[card.ID.Key()] = st
		}
		note(st)
		st.Cards = append(st.Cards, card)
		slices.SortFunc(st.Cards, func(a, b events.Card) int { return cmp.Compare(a.Path, b.Path) })
		s.Paths[card.Path] = card.ID.Key()
	}
	for st, old := range before {
		if now := st.Card(); old.Path == "" || now.Priority != old.Priority || !slices.Equal(now.DependsOn, old.DependsOn) {
			s.index.graph = nil
		}
	}
	return changed, before
}

// followCard draws the consequences of a person's edit to the board. Moved is set if it changed the story's status.
func (s *State) followCard(e events.Event, st *Story, moved bool) {
	card := st.Card()
	open := card.Status == events.StatusReady || card.Status == events.StatusDraft
	if st.Work == nil {
		st.Since = e.Time
	}
	if st.PendingStatus != nil {
		s.kind(events.JobSettle).Retry = Retry{}
		// A person who reopens the story first has chosen between ready and draft.
		overruled := moved && open && card.Status != st.PendingStatus.Status && st.PendingStatus.Status != events.StatusDone
		// An issue that was closed otherwise, as by a commit's message, is still owed its evidence.
		if len(st.Cards) == 0 || overruled || card.Status == st.PendingStatus.Status && !s.Policy.Board.OnForge() {
			st.PendingStatus = nil
		}
		if st.PendingStatus != nil || st.Landing != nil {
			return
		}
	}
	if st.Landing != nil {
		reopened := len(st.Cards) == 1 && open
		// A revert that is under way goes first: the story is to be delivered without its old change.
		if !reopened || len(card.Defects) > 0 || st.stop(events.ReasonLostLanding) != nil || st.Work != nil {
			return
		}
		st.Landing, st.Work, st.Stops = nil, nil, nil
	}

	ready := slices.ContainsFunc(st.Cards, func(c events.Card) bool { return c.Status == events.StatusReady })
	if w := st.Work; w != nil && !slices.ContainsFunc(st.Cards, func(c events.Card) bool {
		return c.Status == events.StatusReady && c.Digest() == w.Version
	}) {
		st.Work, st.Since = nil, e.Time
		st.lift(events.ReasonUnverifiable)
	}
	// A file that is only broken has not been withdrawn: what it waited for still stands. Nor has a draft that stays one.
	if !ready && len(card.Defects) == 0 && (moved || card.Status != events.StatusDraft) {
		st.Stops = nil
	}
	s.reviewQuestions(e, st)
}

// reviewQuestions escalates the open questions of a ready story, once for each version of them.
func (s *State) reviewQuestions(e events.Event, st *Story) {
	card := st.Card()
	message := card.Path + " needs clarification: " + strings.Join(card.Questions, "; ")
	open := card.Status == events.StatusReady && len(card.Questions) > 0 && !st.Cancelled &&
		st.Clarified != events.DigestOf([]byte(message))
	if stop := st.stop(events.ReasonClarification); stop != nil && (!open || stop.Message != message) {
		st.lift(events.ReasonClarification)
	}
	if open {
		st.raise(e, events.ReasonClarification, message)
	}
}
