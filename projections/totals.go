package projections

import (
	"cmp"
	"slices"
	"time"

	"landfall/events"
)

const (
	day = 24 * time.Hour
	// hourlyFor is how long the books are kept by the hour. Older hours are merged into days.
	hourlyFor = 14 * day
	// maxNamed bounds the commits and the changed tests that the books name for one landing.
	maxNamed = 20
)

// Totals is the track that keeps the totals for reports and the index for
// audits, so that neither has to read the whole log. It decides nothing.
type Totals struct {
	// Periods holds, in order, the hours and the days in which anything was spent.
	Periods []Period
	// Landings holds every landing and every revert, in order.
	Landings []Landing
	// Reverting holds the landing of each story whose revert is under way, and GivenUp those that a person let stand after all.
	Reverting map[events.StoryKey]events.SHA
	GivenUp   []GivenUpRevert
	// Policies are the events that recorded one.
	Policies []events.Seq
	// NextLandings holds what is known so far of each story's next landing.
	NextLandings map[events.StoryKey]*Landing
	Timesheet    Timesheet
}

// A Period is the totals of one hour, or of one day (UTC).
type Period struct {
	Start time.Time
	// Stories is the time that stories spent on each thing, and Fleet the time for which each thing held all of them.
	Stories, Fleet map[WaitCode]time.Duration
	Spending       []SpendEntry
}

// A SpendEntry is what one role spent with one model on one story.
type SpendEntry struct {
	Story events.StoryID
	Role  events.Role
	Model string
	Spend
}

// Spend is a sum of usage. The cost covers only what agent programs put a price on.
type Spend struct {
	Tokens       int64   `json:"tokens"`
	OutputTokens int64   `json:"output_tokens"`
	CostUSD      float64 `json:"cost_usd"`
	// UnpricedTokens are among Tokens, and not in CostUSD.
	UnpricedTokens int64 `json:"unpriced_tokens"`
	// UnknownTurns reported no usage, and are in no other figure.
	UnknownTurns int `json:"unknown_turns"`
}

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
	Seq    events.Seq     `json:"seq"`
	Time   time.Time      `json:"time"`
	// Candidate is the commit that was handed off or, for a revert, the landing that it undoes.
	Candidate events.SHA `json:"candidate"`
	Revert    bool       `json:"revert,omitempty"`
	// Commits are the candidate's own. It is empty where only git can tell.
	Commits  []events.SHA  `json:"-"`
	Attempts int           `json:"attempts"`
	Ground   events.Ground `json:"ground,omitempty"`
	// ChangedTests names the first of the TestsChanged existing tests that it changes or deletes.
	ChangedTests []string     `json:"changed_tests,omitempty"`
	TestsChanged int          `json:"tests_changed"`
	Caveats      []string     `json:"caveats,omitempty"`
	ApprovedBy   events.Actor `json:"approved_by,omitempty"`
}

// A GivenUpRevert is a landing that is still on the base although its revert was asked for.
type GivenUpRevert struct {
	Story   events.StoryID `json:"story"`
	Landing events.SHA     `json:"landing"`
	By      events.Actor   `json:"by"`
	Time    time.Time      `json:"time"`
}

func (*Totals) check(*State, events.Event) error { return nil }
func (*Totals) offers(*State, time.Time) []offer { return nil }
func (*Totals) records(*State) []events.Event    { return nil }
func (*Totals) attention(*State) []Attention     { return nil }

func (b *Totals) apply(s *State, e events.Event, _ *RunningJob) {
	b.passTime(e.Time)
	b.Timesheet.follow(s, e)
	if turn := events.TurnOf(e.Data); turn != nil {
		b.period(e.Time, e.Time).charge(e.Story, turn)
	}
	if _, configures := e.Data.(events.Configured); configures {
		b.Policies = append(b.Policies, e.Seq)
	}
	if st := s.Story(e.Story); st != nil {
		b.noteEvidence(e)
		b.noteRevert(e, st)
	}
}

func (b *Totals) noteRevert(e events.Event, st *Story) {
	key := st.ID.Key()
	if d, requested := e.Data.(events.RevertRequested); requested {
		if b.Reverting == nil {
			b.Reverting = map[events.StoryKey]events.SHA{}
		}
		b.Reverting[key] = d.Landing
	}
	landing, asked := b.Reverting[key]
	if !asked || st.reverting() {
		return
	}
	if st.Landing != nil {
		b.GivenUp = append(b.GivenUp, GivenUpRevert{Story: st.ID, Landing: landing, By: e.Actor, Time: e.Time})
	}
	delete(b.Reverting, key)
	delete(b.NextLandings, key)
}

func (b *Totals) noteEvidence(e events.Event) {
	switch d := e.Data.(type) {
	case events.Receipt:
		draft := b.draft(e.Story)
		*draft = Landing{Attempts: draft.Attempts}
		if !d.Ending.CutShort() {
			draft.Attempts++
		}
		if len(d.Commits) <= maxNamed {
			draft.Commits = d.Commits
		}
	case events.Replayed:
		b.draft(e.Story).Commits = nil
	case events.Handoff:
		draft := b.draft(e.Story)
		draft.Ground, draft.Caveats, draft.TestsChanged = d.Ground, d.Caveats, len(d.ChangedTests)
		draft.ChangedTests = slices.Clone(d.ChangedTests[:min(len(d.ChangedTests), maxNamed)])
	case events.Approval:
		b.draft(e.Story).ApprovedBy = e.Actor
	case events.Applied:
		b.land(e, *b.draft(e.Story), d.Commit, d.Candidate)
	case events.Reverted:
		b.land(e, Landing{Revert: true, Caveats: b.draft(e.Story).Caveats, ApprovedBy: b.draft(e.Story).ApprovedBy}, d.Commit, d.Landing)
	}
}

func (b *Totals) draft(id events.StoryID) *Landing {
	if b.NextLandings == nil {
		b.NextLandings = map[events.StoryKey]*Landing{}
	}
	if b.NextLandings[id.Key()] == nil {
		b.NextLandings[id.Key()] = &Landing{}
	}
	return b.NextLandings[id.Key()]
}

func (b *Totals) land(e events.Event, l Landing, commit, candidate events.SHA) {
	l.Story, l.Seq, l.Time, l.Commit, l.Candidate = e.Story, e.Seq, e.Time, commit, candidate
	b.Landings = append(b.Landings, l)
	delete(b.NextLandings, e.Story.Key())
}

// passTime enters the time since the last event.
func (b *Totals) passTime(now time.Time) {
	if now.Truncate(day).After(b.Timesheet.At) {
		b.mergeOldHours(now)
	}
	// A clock that leaps must not fill the books.
	from := latest(b.Timesheet.At, now.Add(-366*day))
	for b.Timesheet.busy() && from.Before(now) {
		start, length := periodOf(from, now)
		to := earliest(start.Add(length), now)
		b.Timesheet.enter(b.period(from, now), from, to)
		from = to
	}
	b.Timesheet.At = now
}

// periodOf returns the period in which the books, as they are at now, keep a moment.
func periodOf(moment, now time.Time) (start time.Time, length time.Duration) {
	length = time.Hour
	if moment.Before(now.Add(-hourlyFor).Truncate(day)) {
		length = day
	}
	return moment.UTC().Truncate(length), length
}

func (b *Totals) find(start time.Time) (int, bool) {
	return slices.BinarySearchFunc(b.Periods, start, func(p Period, t time.Time) int { return p.Start.Compare(t) })
}

// period returns the period that holds a moment, and opens it if need be.
func (b *Totals) period(moment, now time.Time) *Period {
	start, _ := periodOf(moment, now)
	i, found := b.find(start)
	if !found {
		b.Periods = slices.Insert(b.Periods, i, newPeriod(start))
	}
	return &b.Periods[i]
}

func newPeriod(start time.Time) Period {
	return Period{Start: start, Stories: map[WaitCode]time.Duration{}, Fleet: map[WaitCode]time.Duration{}}
}

func (b *Totals) mergeOldHours(now time.Time) {
	merged := b.Periods[:0]
	for _, p := range b.Periods {
		p.Start, _ = periodOf(p.Start, now)
		if n := len(merged); n == 0 || !merged[n-1].Start.Equal(p.Start) {
			merged = append(merged, p)
			continue
		}
		last := &merged[len(merged)-1]
		last.addHours(p)
		for _, bill := range p.Spending {
			last.bill(bill)
		}
	}
	clear(b.Periods[len(merged):])
	b.Periods = merged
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

func (p *Period) charge(story events.StoryID, turn *events.Turn) {
	if !turn.Usage.Known() {
		p.bill(SpendEntry{story, turn.Role, unknownModel, Spend{UnknownTurns: 1}})
	}
	for _, used := range turn.Usage {
		spend := Spend{Tokens: used.Tokens(), OutputTokens: used.OutputTokens, UnpricedTokens: used.Tokens()}
		if used.CostUSD != nil {
			spend.CostUSD, spend.UnpricedTokens = *used.CostUSD, 0
		}
		p.bill(SpendEntry{story, turn.Role, cmp.Or(used.Model, unknownModel), spend})
	}
}

func (p *Period) bill(bill SpendEntry) {
	for i := len(p.Spending) - 1; i >= 0; i-- {
		if old := &p.Spending[i]; old.Story == bill.Story && old.Role == bill.Role && old.Model == bill.Model {
			old.Add(bill.Spend)
			return
		}
	}
	p.Spending = append(p.Spending, bill)
}

// Sum adds up everything from since to now. The result starts with the period that holds since,
// and its Spending may have several entries for one story, role and model.
func (b *Totals) Sum(since, now time.Time) Period {
	since, _ = periodOf(since, latest(now, b.Timesheet.At))
	total := newPeriod(since)
	first, _ := b.find(since)
	for _, p := range b.Periods[first:] {
		total.addHours(p)
		total.Spending = append(total.Spending, p.Spending...)
	}
	if from := latest(b.Timesheet.At, since); from.Before(now) {
		b.Timesheet.enter(&total, from, now)
	}
	return total
}
