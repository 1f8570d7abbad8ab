package projections

import (
	"fmt"
	"time"

	"landfall/events"
)

// DailySpend is the fleet's spending on the last day (UTC) on which it spent anything.
type DailySpend struct {
	Date   string
	Tokens int64
	// Stop is set once the day's budget is exceeded, Limit is that budget, and StopDate that day.
	Stop     *Stop
	Limit    int64
	StopDate string
}

func dateOf(t time.Time) string { return t.UTC().Format(time.DateOnly) }

func (s *State) spentOn(now time.Time) int64 {
	if s.Daily.Date != dateOf(now) {
		return 0
	}
	return s.Daily.Tokens
}

func exceeds(tokens, limit int64) bool { return limit > 0 && tokens > limit }

// OverBudget reports whether a running turn must stop. It has used own tokens
// so far, and all running turns together have used all.
func (s *State) OverBudget(id events.StoryID, own, all int64, now time.Time) bool {
	if st := s.Story(id); st != nil && exceeds(st.Tokens+own, s.Policy.Budget.PerStoryTokens) {
		return true
	}
	return exceeds(s.spentOn(now)+all, s.Policy.Budget.PerDayTokens)
}

// spend counts a turn against the budgets. st is nil for a turn that serves no story.
func (s *State) spend(e events.Event, st *Story, turn *events.Turn) {
	tokens := turn.Usage.Tokens()
	s.Daily.Tokens, s.Daily.Date = s.spentOn(e.Time)+tokens, dateOf(e.Time)
	budget := s.Policy.Budget
	if st != nil {
		st.Tokens += tokens
		s.reviewBudget(e, st)
		ranItsCourse := turn.Ending == events.EndFinished || turn.Ending == events.EndFailed || turn.Ending == events.EndTimedOut
		if st.Work != nil && ranItsCourse && !turn.Usage.Known() && budget != (events.Budget{}) {
			st.raise(e, events.ReasonUnknownUsage, fmt.Sprintf("the %s reported no usage, so the budget cannot be kept", turn.Role))
		}
	}
	// Turns that ran side by side can pass the day's budget together before any one receipt shows it.
	stoppedForDay := turn.Ending == events.EndOverBudget && budget.PerDayTokens > 0 &&
		(st == nil || !exceeds(st.Tokens, budget.PerStoryTokens))
	if stoppedForDay || exceeds(s.Daily.Tokens, budget.PerDayTokens) {
		s.stopDay(e)
	}
}

func (s *State) stopDay(e events.Event) {
	if s.Daily.Stop == nil {
		s.Daily.Limit, s.Daily.StopDate = s.Policy.Budget.PerDayTokens, dateOf(e.Time)
		s.Daily.Stop = newStop(e, events.ReasonBudget, "")
	}
	s.Daily.Stop.Message = fmt.Sprintf(
		"the fleet has passed its budget of %d tokens for %s: raise budget.per_day_tokens and start drive again, or resume the turns stage on a later day",
		s.Policy.Budget.PerDayTokens, s.Daily.StopDate)
}

// reviewDayBudget follows a change of policy.
func (s *State) reviewDayBudget(e events.Event) {
	switch limit := s.Policy.Budget.PerDayTokens; {
	case exceeds(s.spentOn(e.Time), limit):
		s.stopDay(e)
	case limit == 0 || limit > s.Daily.Limit:
		s.Daily.Stop = nil
	}
}

// reviewBudget raises or lifts a story's budget stop. Only a higher limit lifts it.
func (s *State) reviewBudget(e events.Event, st *Story) {
	limit := s.Policy.Budget.PerStoryTokens
	if s.Policy.Budget == (events.Budget{}) {
		st.lift(events.ReasonUnknownUsage)
	}
	if !exceeds(st.Tokens, limit) {
		st.lift(events.ReasonBudget)
	} else if st.Work != nil && !st.Work.IsPlainRevert() {
		st.raise(e, events.ReasonBudget, "")
	}
	if stop := st.stop(events.ReasonBudget); stop != nil {
		stop.Message = fmt.Sprintf("it has used %d tokens of a budget of %d: raise budget.per_story_tokens and start drive again", st.Tokens, limit)
	}
}
