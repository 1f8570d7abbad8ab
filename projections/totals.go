package projections

import (
	"cmp"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections/evidence"
)

const (
	day = 24 * time.Hour
	// hourlyFor is how long totals are kept by the hour. Older hours are merged into days.
	hourlyFor = 14 * day
	// maxNamed bounds the commits and the changed tests that are listed for one landing.
	maxNamed = 20
)

// Totals is the subsystem that keeps the sums for reports and the index for audits, so that neither has to read the
// whole log.
type Totals struct {
	// Periods holds, in order, the hours and days in which any time or tokens were spent.
	Periods []Period
	// Landings holds every landing and every revert, in order.
	Landings []Landing
	// Reverting holds the landing of each story whose revert is in progress. GivenUp lists the reverts that a person
	// gave up.
	Reverting map[events.StoryKey]events.SHA
	GivenUp   []GivenUpRevert
	// Policies lists the events that recorded a policy, oldest first.
	Policies []events.Seq
	// NextLandings holds what is known so far of each story's next landing.
	NextLandings map[events.StoryKey]*Landing
	Timesheet    Timesheet
	// LastSetupMS is how long gate.setup last took.
	LastSetupMS int64
}

// A Period is the totals of one hour, or of one day (UTC).
type Period struct {
	Start time.Time
	// Stories is the time that stories spent on each activity, and Fleet the time for which each reason held a whole
	// phase.
	Stories, Fleet map[WaitCode]time.Duration
	Spending       []SpendEntry
	Tests          TestTime
}

// A SpendEntry is what one role spent with one model on one story.
type SpendEntry struct {
	Story events.StoryID
	Role  events.Role
	Model string
	Spend
}

// Spend is a sum of token usage. CostUSD covers only the usage for which the agent program reported a price.
type Spend struct {
	Tokens       int64   `json:"tokens"`
	OutputTokens int64   `json:"output_tokens"`
	CostUSD      float64 `json:"cost_usd"`
	// UnpricedTokens are among Tokens, and not in CostUSD.
	UnpricedTokens int64 `json:"unpriced_tokens"`
	// UnknownTurns counts the turns that reported no usage, and so are in no other figure.
	UnknownTurns int `json:"unknown_turns"`
}

// Add adds more to the sum.
func (s *Spend) Add(more Spend) {
	s.Tokens += more.Tokens
	s.OutputTokens += more.OutputTokens
	s.CostUSD += more.CostUSD
	s.UnpricedTokens += more.UnpricedTokens
	s.UnknownTurns += more.UnknownTurns
}

// A Landing is a commit that Landfall put on the base for a story, with the strength of its evidence.
type Landing struct {
	Story  events.StoryID `json:"story"`
	Commit events.SHA     `json:"commit"`
	// Moved, if set, is the commit that holds its change since the base was rewritten.
	Moved events.SHA `json:"moved,omitempty"`
	Seq   events.Seq `json:"seq"`
	Time  time.Time  `json:"time"`
	// Candidate is the commit that was handed off or, for a revert, the landing that it undoes.
	Candidate events.SHA `json:"candidate"`
	Revert    bool       `json:"revert,omitempty"`
	// Commits are the candidate's commits. It is empty if they are too many or were replayed; git then has to be
	// asked.
	Commits  []events.SHA  `json:"-"`
	Attempts int           `json:"attempts"`
	Ground   events.Ground `json:"ground,omitempty"`
	// TestsChanged counts the existing test files in which it changes or deletes lines. ChangedTests names up to maxNamed of them.
	ChangedTests []string `json:"changed_tests,omitempty"`
	TestsChanged int      `json:"tests_changed"`
	Caveats      []string `json:"caveats,omitempty"`
	// Concerns are the weak points of its evidence.
	Concerns   []evidence.Concern `json:"concerns,omitempty"`
	ApprovedBy events.Actor       `json:"approved_by,omitempty"`
}

// A GivenUpRevert is a landing that is still on the base although its revert was asked for.
type GivenUpRevert struct {
	Story   events.StoryID `json:"story"`
	Landing events.SHA     `json:"landing"`
	By      events.Actor   `json:"by"`
	Time    time.Time      `json:"time"`
}

func (*Totals) check(*State, events.Event) error         { return nil }
func (*Totals) neededJobs(*State, time.Time) []neededJob { return nil }
func (*Totals) dueEvents(*State) []events.Event          { return nil }
func (*Totals) attention(*State) []Attention             { return nil }

func (t *Totals) apply(s *State, e events.Event, _ *RunningJob) {
	t.advanceTo(e.Time)
	t.Timesheet.update(s, e)
	t.noteTestTime(s, e)
	if turn := events.TurnOf(e.Data); turn != nil {
		t.period(e.Time, e.Time).addTurn(e.Story, turn)
	}
	if _, configures := e.Data.(events.Configured); configures {
		t.Policies = append(t.Policies, e.Seq)
	}
	if d, observed := e.Data.(events.Observed); observed && len(d.Moved) > 0 {
		t.noteMoved(d.Moved)
	}
	if st := s.Story(e.Story); st != nil {
		t.noteEvidence(e)
		t.noteRevert(e, st)
	}
}

func (t *Totals) noteMoved(all []events.MovedLanding) {
	to := map[events.SHA]events.SHA{}
	for _, moved := range all {
		to[moved.Landing] = moved.Commit
	}
	for i, l := range t.Landings {
		if commit, moved := to[l.Commit]; moved && commit == l.Commit {
			t.Landings[i].Moved = ""
		} else if moved {
			t.Landings[i].Moved = commit
		}
	}
}

func (t *Totals) noteRevert(e events.Event, st *Story) {
	key := st.ID.Key()
	if d, requested := e.Data.(events.RevertRequested); requested {
		if t.Reverting == nil {
			t.Reverting = map[events.StoryKey]events.SHA{}
		}
		t.Reverting[key] = d.Landing
	}
	landing, asked := t.Reverting[key]
	if !asked || st.reverting() {
		return
	}
	if st.Landing != nil {
		t.GivenUp = append(t.GivenUp, GivenUpRevert{Story: st.ID, Landing: landing, By: e.Actor, Time: e.Time})
	}
	delete(t.Reverting, key)
	delete(t.NextLandings, key)
}

func (t *Totals) noteEvidence(e events.Event) {
	switch d := e.Data.(type) {
	case events.Receipt:
		draft := t.nextLanding(e.Story)
		*draft = Landing{Attempts: draft.Attempts, Concerns: evidence.ConcernsOfWorker(d.Answer)}
		if !d.Ending.CutShort() {
			draft.Attempts++
		}
		if len(d.Commits) <= maxNamed {
			draft.Commits = d.Commits
		}
	case events.Replayed:
		t.nextLanding(e.Story).Commits = nil
	case events.Handoff:
		draft := t.nextLanding(e.Story)
		draft.Ground, draft.Caveats, draft.TestsChanged = d.Ground, d.Caveats, len(d.ChangedTests)
		draft.ChangedTests = slices.Clone(d.ChangedTests[:min(len(d.ChangedTests), maxNamed)])
		draft.Concerns = evidence.WithHandoff(draft.Concerns, d)
	case events.Verdict:
		draft := t.nextLanding(e.Story)
		draft.Concerns = append(draft.Concerns, evidence.ConcernsOfJudge(d.JudgeAnswer)...)
	case events.TrainGated:
		if d.Hold != nil {
			draft := t.nextLanding(e.Story)
			draft.Concerns = append(draft.Concerns, evidence.ConcernOfLost(d.Hold.Lost))
		}
	case events.Approval:
		t.nextLanding(e.Story).ApprovedBy = e.Actor
	case events.Applied:
		t.addLanding(e, *t.nextLanding(e.Story), d.Commit, d.Candidate)
	case events.Reverted:
		draft := t.nextLanding(e.Story)
		t.addLanding(e, Landing{Revert: true, Caveats: draft.Caveats, Concerns: draft.Concerns, ApprovedBy: draft.ApprovedBy}, d.Commit, d.Landing)
	}
}

func (t *Totals) nextLanding(id events.StoryID) *Landing {
	if t.NextLandings == nil {
		t.NextLandings = map[events.StoryKey]*Landing{}
	}
	if t.NextLandings[id.Key()] == nil {
		t.NextLandings[id.Key()] = &Landing{}
	}
	return t.NextLandings[id.Key()]
}

func (t *Totals) addLanding(e events.Event, l Landing, commit, candidate events.SHA) {
	l.Story, l.Seq, l.Time, l.Commit, l.Candidate = e.Story, e.Seq, e.Time, commit, candidate
	t.Landings = append(t.Landings, l)
	delete(t.NextLandings, e.Story.Key())
}

// advanceTo adds the time since the last event to the periods.
func (t *Totals) advanceTo(now time.Time) {
	if now.Truncate(day).After(t.Timesheet.At) {
		t.mergeOldHours(now)
	}
	// Count at most a year, so that a clock that jumps ahead cannot create periods without bound.
	from := latest(t.Timesheet.At, now.Add(-366*day))
	for t.Timesheet.busy() && from.Before(now) {
		start, length := periodOf(from, now)
		to := earliest(start.Add(length), now)
		t.Timesheet.addTime(t.period(from, now), from, to)
		from = to
	}
	t.Timesheet.At = now
}

// periodOf returns the start and length of the period that holds a moment. That is an hour, or a day if the moment is
// more than hourlyFor before now.
func periodOf(moment, now time.Time) (start time.Time, length time.Duration) {
	length = time.Hour
	if moment.Before(now.Add(-hourlyFor).Truncate(day)) {
		length = day
	}
	return moment.UTC().Truncate(length), length
}

func (t *Totals) find(start time.Time) (int, bool) {
	return slices.BinarySearchFunc(t.Periods, start, func(p Period, at time.Time) int { return p.Start.Compare(at) })
}

// period returns the period that holds a moment, and adds it if it does not exist.
func (t *Totals) period(moment, now time.Time) *Period {
	start, _ := periodOf(moment, now)
	i, found := t.find(start)
	if !found {
		t.Periods = slices.Insert(t.Periods, i, newPeriod(start))
	}
	return &t.Periods[i]
}

func newPeriod(start time.Time) Period {
	return Period{Start: start, Stories: map[WaitCode]time.Duration{}, Fleet: map[WaitCode]time.Duration{}, Tests: newTestTime()}
}

func (t *Totals) mergeOldHours(now time.Time) {
	merged := t.Periods[:0]
	for _, p := range t.Periods {
		p.Start, _ = periodOf(p.Start, now)
		if n := len(merged); n == 0 || !merged[n-1].Start.Equal(p.Start) {
			merged = append(merged, p)
			continue
		}
		last := &merged[len(merged)-1]
		last.addHours(p)
		last.Tests.add(p.Tests)
		for _, entry := range p.Spending {
			last.addSpend(entry)
		}
	}
	clear(t.Periods[len(merged):])
	t.Periods = merged
}

func (p *Period) addHours(other Period) {
	for code, d := range other.Stories {
		p.Stories[code] += d
	}
	for code, d := range other.Fleet {
		p.Fleet[code] += d
	}
}

// unknownModel stands for the model of a turn that did not name one.
const unknownModel = "unknown"

func (p *Period) addTurn(story events.StoryID, turn *events.Turn) {
	if !turn.Usage.Known() {
		p.addSpend(SpendEntry{story, turn.Role, unknownModel, Spend{UnknownTurns: 1}})
	}
	for _, used := range turn.Usage {
		spend := Spend{Tokens: used.Tokens(), OutputTokens: used.OutputTokens, UnpricedTokens: used.Tokens()}
		if used.CostUSD != nil {
			spend.CostUSD, spend.UnpricedTokens = *used.CostUSD, 0
		}
		p.addSpend(SpendEntry{story, turn.Role, cmp.Or(used.Model, unknownModel), spend})
	}
}

func (p *Period) addSpend(entry SpendEntry) {
	for i := len(p.Spending) - 1; i >= 0; i-- {
		if old := &p.Spending[i]; old.Story == entry.Story && old.Role == entry.Role && old.Model == entry.Model {
			old.Add(entry.Spend)
			return
		}
	}
	p.Spending = append(p.Spending, entry)
}

// periodsSince returns the periods from the one that holds a moment.
func (t *Totals) periodsSince(since, now time.Time) []Period {
	start, _ := periodOf(since, latest(now, t.Timesheet.At))
	first, _ := t.find(start)
	return t.Periods[first:]
}

// Sum adds up everything from since to now. The result starts with the period that holds since,
// and its Spending may have several entries for one story, role and model.
func (t *Totals) Sum(since, now time.Time) Period {
	since, _ = periodOf(since, latest(now, t.Timesheet.At))
	total := newPeriod(since)
	for _, p := range t.periodsSince(since, now) {
		total.addHours(p)
		total.Spending = append(total.Spending, p.Spending...)
	}
	if from := latest(t.Timesheet.At, since); from.Before(now) {
		t.Timesheet.addTime(&total, from, now)
	}
	return total
}
