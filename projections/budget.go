package projections

import (
	"fmt"
	"time"

	"landfall/events"
)

// DailySpend counts the tokens of the most recent day (UTC) on which any were used.
type DailySpend struct {
	Date   string
	Tokens int64
	// Stop is set once the daily budget is exceeded. Limit and StopDate are the budget and the day at that time.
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

// OverBudget reports whether a running turn must be stopped because it exceeds the story's or the day's budget. The
// argument own is the tokens that this turn has used so far, and all is the sum over all running turns.
func (s *State) OverBudget(id events.StoryID, own, all int64, now time.Time) bool {
	if st := s.Story(id); st != nil && exceeds(st.Tokens+own, s.Policy.Budget.PerStoryTokens) {
		return true
	}
	return exceeds(s.spentOn(now)+all, s.Policy.Budget.PerDayTokens)
}

// countTokens adds a turn's tokens to the budgets, and raises a stop if one is exceeded. st is nil for a turn that
// belongs to no story.
func (r reducer) countTokens(st *Story, turn *events.Turn) {
	tokens := turn.Usage.Tokens()
	r.state.Daily.Tokens, r.state.Daily.Date = r.state.spentOn(r.event.Time)+tokens, dateOf(r.event.Time)
	budget := r.state.Policy.Budget
	if st != nil {
		st.Tokens += tokens
		r.updateBudgetStop(st)
		ranItsCourse := turn.Ending == events.EndFinished || turn.Ending == events.EndFailed || turn.Ending == events.EndTimedOut
		if st.Work != nil && ranItsCourse && !turn.Usage.Known() && budget != (events.Budget{}) {
			st.addStop(r.event, events.ReasonUnknownUsage, fmt.Sprintf("the %s reported no usage, so the budget cannot be enforced", turn.Role))
		}
	}
	// Concurrent turns can exceed the daily budget together before the sum of their recorded receipts does.
	stoppedForDay := turn.Ending == events.EndOverBudget && budget.PerDayTokens > 0 &&
		(st == nil || !exceeds(st.Tokens, budget.PerStoryTokens))
	if stoppedForDay || exceeds(r.state.Daily.Tokens, budget.PerDayTokens) {
		r.stopForDailyBudget()
	}
}

func (r reducer) stopForDailyBudget() {
	if r.state.Daily.Stop == nil {
		r.state.Daily.Limit, r.state.Daily.StopDate = r.state.Policy.Budget.PerDayTokens, dateOf(r.event.Time)
		r.state.Daily.Stop = newStop(r.event, events.ReasonBudget, "")
	}
	r.state.Daily.Stop.Message = fmt.Sprintf(
		"the fleet has passed its budget of %d tokens for %s: raise budget.per_day_tokens and start drive again, or resume the turns stage on a later day",
		r.state.Policy.Budget.PerDayTokens, r.state.Daily.StopDate)
}

// updateDailyStop raises or removes the daily budget's stop after a change of policy.
func (r reducer) updateDailyStop() {
	switch limit := r.state.Policy.Budget.PerDayTokens; {
	case exceeds(r.state.spentOn(r.event.Time), limit):
		r.stopForDailyBudget()
	case limit == 0 || limit > r.state.Daily.Limit:
		r.state.Daily.Stop = nil
	}
}

// updateBudgetStop raises or removes a story's budget stop. Only a higher limit removes it.
func (r reducer) updateBudgetStop(st *Story) {
	limit := r.state.Policy.Budget.PerStoryTokens
	if r.state.Policy.Budget == (events.Budget{}) {
		st.removeStops(events.ReasonUnknownUsage)
	}
	if !exceeds(st.Tokens, limit) {
		st.removeStops(events.ReasonBudget)
	} else if st.Work != nil && !st.Work.IsPlainRevert() {
		st.addStop(r.event, events.ReasonBudget, "")
	}
	if stop := st.stopFor(events.ReasonBudget); stop != nil {
		stop.Message = fmt.Sprintf("it has used %d tokens of a budget of %d: raise budget.per_story_tokens and start drive again", st.Tokens, limit)
	}
}

// dailyStopExpired reports whether the daily budget's stop was raised on an earlier day, so that a person may resume.
func (s *State) dailyStopExpired(now time.Time) bool {
	return s.Daily.Stop != nil && s.Daily.StopDate < dateOf(now)
}
