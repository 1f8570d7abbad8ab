// Package report builds what `landfall report` shows: what landed, weakest
// evidence first, what it cost, and where the time went. It reads the totals in
// a State, and no events.
package report

import (
	"cmp"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/evidence"
)

// A Report summarises a period that ends now.
type Report struct {
	// Since is the requested start, rounded down to the hour or, if it is more than two weeks ago, to the day (UTC).
	Since     time.Time               `json:"since"`
	Until     time.Time               `json:"until"`
	Attention []projections.Attention `json:"attention"`
	// Landed has the landings that deserve a closer look first, and the reverts last.
	Landed []LandingRow `json:"landed"`
	// GivenUpReverts are the landings that still stand because a person gave up their reverts.
	GivenUpReverts []projections.GivenUpRevert `json:"given_up_reverts"`
	// FirstAttempt counts the landings, out of Landings, that took one turn. Reverts are in neither.
	Landings     int `json:"landings"`
	FirstAttempt int `json:"first_attempt"`

	// ByStory, ByRole and ByModel each add up to Spend, and list the largest share first. In ByStory, turns that
	// belong to no story have an empty name.
	Spend   projections.Spend `json:"spend"`
	ByStory []Share           `json:"by_story"`
	ByRole  []Share           `json:"by_role"`
	ByModel []Share           `json:"by_model"`

	// Tests is where the host's test time went, what was saved, and which tests are flaky.
	Tests projections.TestTimeView `json:"tests"`

	// Hours is the time that dispatched or stopped stories spent on each activity, summed over the stories, the
	// longest first.
	Hours []TimeSpent `json:"hours"`
	// Held is the wall-clock time for which each reason kept a whole stage from starting any job.
	Held []TimeSpent `json:"held"`
}

// A LandingRow is a landing with the title of its story.
type LandingRow struct {
	projections.Landing
	Title string `json:"title"`
}

// A Share is what one story, role or model spent.
type Share struct {
	Name string `json:"name"`
	projections.Spend
}

// A TimeSpent is the time spent on one kind of work, or on one reason for waiting.
type TimeSpent struct {
	Code    projections.WaitCode `json:"code"`
	Working bool                 `json:"working"`
	WallMS  int64                `json:"wall_ms"`
}

// Build returns the report for the period from since to now.
func Build(s *projections.State, since, now time.Time) Report {
	totals := &s.Totals
	total := totals.Sum(since, now)
	since = total.Start
	r := Report{Since: since, Until: now.UTC(), Attention: s.Status(now).Attention, Landed: []LandingRow{}, Tests: s.TestTimeSince(since, now)}
	for _, l := range totals.Landings {
		if l.Time.Before(since) {
			continue
		}
		l.Concerns = slices.SortedStableFunc(slices.Values(l.Concerns), func(a, b evidence.Concern) int { return b.Kind.Weight() - a.Kind.Weight() })
		r.Landed = append(r.Landed, LandingRow{Landing: l, Title: cmp.Or(s.Story(l.Story), &projections.Story{}).Card().Title})
		if !l.Revert {
			r.Landings++
			if l.Attempts == 1 {
				r.FirstAttempt++
			}
		}
	}
	slices.SortStableFunc(r.Landed, func(a, b LandingRow) int { return cmp.Compare(reviewPriority(b.Landing), reviewPriority(a.Landing)) })

	r.GivenUpReverts = slices.DeleteFunc(append([]projections.GivenUpRevert{}, totals.GivenUp...), func(g projections.GivenUpRevert) bool {
		d := s.Story(g.Story).Landing
		return g.Time.Before(since) || d == nil || d.Commit != g.Landing
	})
	stories, roles, models := shares{}, shares{}, shares{}
	for _, entry := range total.Spending {
		r.Spend.Add(entry.Spend)
		stories.add(string(entry.Story), entry.Spend)
		roles.add(string(entry.Role), entry.Spend)
		models.add(entry.Model, entry.Spend)
	}
	r.ByStory, r.ByRole, r.ByModel = stories.sorted(), roles.sorted(), models.sorted()
	r.Hours, r.Held = timesSpent(total.Stories), timesSpent(total.Fleet)
	return r
}

// reviewPriority ranks a landing by how much it deserves a person's review: by its concerns and, less, by its ground.
func reviewPriority(l projections.Landing) int {
	if l.Revert {
		return -1
	}
	priority := map[events.Ground]int{events.NoBaseOpinion: 3, events.GateOnly: 4}[l.Ground]
	for _, concern := range l.Concerns {
		priority += concern.Kind.Weight()
	}
	return priority
}

type shares map[string]projections.Spend

func (s shares) add(name string, more projections.Spend) {
	sum := s[name]
	sum.Add(more)
	s[name] = sum
}

func (s shares) sorted() []Share {
	all := make([]Share, 0, len(s))
	for name, spend := range s {
		all = append(all, Share{Name: name, Spend: spend})
	}
	slices.SortFunc(all, func(a, b Share) int { return cmp.Or(cmp.Compare(b.Tokens, a.Tokens), cmp.Compare(a.Name, b.Name)) })
	return all
}

func timesSpent(times map[projections.WaitCode]time.Duration) []TimeSpent {
	all := make([]TimeSpent, 0, len(times))
	for code, d := range times {
		working := slices.Contains([]projections.WaitCode{projections.DoingTurn, projections.DoingVerify, projections.DoingJudge, projections.DoingLand}, code)
		all = append(all, TimeSpent{Code: code, Working: working, WallMS: d.Milliseconds()})
	}
	slices.SortFunc(all, func(a, b TimeSpent) int { return cmp.Or(cmp.Compare(b.WallMS, a.WallMS), cmp.Compare(a.Code, b.Code)) })
	return all
}
