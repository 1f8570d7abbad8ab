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

// A LandingOnBase is a landing that the base should hold.
type LandingOnBase struct {
	Story events.StoryID
	// Commit is the one that landed, and Held the one in which its change was last seen.
	Commit, Held events.SHA
	// Began and Landed are events. The commit's trailer names one between them.
	Began, Landed events.Seq
	// Lost is set if the base is known to lack it.
	Lost bool
}

// IsNamedBy reports whether it is the landing of its story whose trailer names that event.
func (l LandingOnBase) IsNamedBy(seq events.Seq) bool { return l.Began <= seq && seq < l.Landed }

// LandingsOnBase returns the landings that the base should hold, oldest first.
func (s *State) LandingsOnBase() (all []LandingOnBase) {
	for _, st := range s.Stories {
		if l := st.Landing; l != nil && !l.LossAccepted {
			all = append(all, LandingOnBase{
				Story: st.ID, Commit: l.Commit, Held: l.Held(), Began: l.Began, Landed: l.Seq, Lost: st.stopFor(events.ReasonLostLanding) != nil,
			})
		}
	}
	slices.SortFunc(all, func(a, b LandingOnBase) int { return cmp.Compare(a.Landed, b.Landed) })
	return all
}
