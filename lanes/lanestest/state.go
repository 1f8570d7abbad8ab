package lanestest

import (
	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// CardOf returns a story's card as the log last saw it, or the zero card if the log does not know the story.
func CardOf(state ledger.Viewer, id events.StoryID) events.Card {
	return ledger.Read(state, func(s *projections.State) (card events.Card) {
		if st := s.Story(id); st != nil {
			card = *st.Card()
		}
		return card
	})
}

// OfType returns the events whose payload is a T.
func OfType[T events.Data](all []events.Event) (found []events.Event) {
	for _, e := range all {
		if _, ok := e.Data.(T); ok {
			found = append(found, e)
		}
	}
	return found
}
