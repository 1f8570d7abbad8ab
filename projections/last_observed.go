package projections

import (
	"cmp"
	"maps"
	"slices"

	"landfall/events"
)

// LastObserved is the base, the board and the checkouts as the log last recorded them. An observer compares it with
// what it finds.
type LastObserved struct {
	Seen        events.Seq
	Tip         events.Tip
	NeedsRescan bool
	// Swapping is set while a swap is in progress. Check refuses observations until it has ended.
	Swapping bool
	Rebasing string
	Behind   []events.Checkout
	// LandingLost is set if the base is known to lack a landing.
	LandingLost bool
	// BoardDown is set while the board is unreachable.
	BoardDown bool
}

// LastObserved returns what the log last recorded of the base, the board and the checkouts.
func (s *State) LastObserved() LastObserved {
	l := LastObserved{
		Seen: s.Base.Seen, Tip: s.Base.Tip, NeedsRescan: s.Base.NeedsRescan, Swapping: s.Train.swapping(), Behind: s.Base.Behind,
		BoardDown:   s.Forge.IsDown(events.ServiceBoard),
		LandingLost: slices.ContainsFunc(s.liveStories(), func(st *Story) bool { return st.stopFor(events.ReasonLostLanding) != nil }),
	}
	if s.Base.Rebasing != nil {
		l.Rebasing = s.Base.Rebasing.Message
	}
	return l
}

// BasesInUse returns the commits that live stories are pinned to, and the one that the next dispatch would pin.
func (s *State) BasesInUse() (bases []events.SHA) {
	if s.Base.Commit != "" {
		bases = append(bases, s.Base.Commit)
	}
	for _, st := range s.liveStories() {
		if st.Work != nil && st.Work.Base.Commit != "" {
			bases = append(bases, st.Work.Base.Commit)
		}
	}
	return bases
}

// BoardPaths returns the path of every card.
func (s *State) BoardPaths() []string { return slices.Sorted(maps.Keys(s.Paths)) }

// Cards returns every card, in the order of their paths.
func (s *State) Cards() (cards []events.Card) {
	for _, st := range s.Stories {
		cards = append(cards, st.Cards...)
	}
	slices.SortFunc(cards, func(a, b events.Card) int { return cmp.Compare(a.Path, b.Path) })
	return cards
}

// Reopens returns the landed story that a new version of a card would reopen, or nil.
func (s *State) Reopens(card events.Card) *Story {
	st := s.Story(card.ID)
	if st == nil || st.Landing == nil || !st.done() || !st.closedOnBoard() || card.Status != events.StatusReady {
		return nil
	}
	return st
}

// CompareLandings returns the landed stories whose commits are newly missing from the base, and those whose missing
// commits are back.
func (s *State) CompareLandings(onBase map[events.SHA]bool) (lost, found []events.StoryID) {
	for _, st := range s.Stories {
		if st.Landing == nil || st.Landing.LossAccepted {
			continue
		}
		switch held, missed := onBase[st.Landing.Commit], st.stopFor(events.ReasonLostLanding) != nil; {
		case !held && !missed:
			lost = append(lost, st.ID)
		case held && missed:
			found = append(found, st.ID)
		}
	}
	slices.Sort(lost)
	slices.Sort(found)
	return lost, found
}
