package projections

import (
	"slices"

	"landfall/events"
)

// HasLanded reports whether a story has landed, and has not been reopened, reverted or lost since.
func (s *State) HasLanded(id events.StoryID) bool {
	st := s.Story(id)
	return st != nil && st.Landing != nil && st.done()
}

// IsUnderWay reports whether an event belongs to a story or a plan that is being worked on, or that waits for a person.
func (s *State) IsUnderWay(id events.StoryID, seq events.Seq) bool {
	if st := s.Story(id); st != nil {
		return st.Work != nil || s.InProgress(st) || len(st.Stops) > 0 && !st.Cancelled
	}
	return slices.ContainsFunc(s.Planning.Plans, func(p *PlanState) bool { return !p.finished() && slices.Contains(p.Events, seq) })
}
