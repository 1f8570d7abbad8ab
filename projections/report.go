package projections

import (
	"cmp"
	"slices"
	"time"

	"landfall/events"
)

// A Report is the digest of a stretch of time that ends now.
type Report struct {
	// Since is the start of the hour that was asked for or, more than two weeks back, of the day (UTC).
	Since     time.Time   `json:"since"`
	Until     time.Time   `json:"until"`
	Attention []Attention `json:"attention"`
	// Landed has the landings that deserve a closer look first, and the reverts last.
	Landed []Reported `json:"landed"`
	// GivenUpReverts are the landings that still stand because a person gave up their reverts.
	GivenUpReverts []GivenUpRevert `json:"given_up_reverts"`
	// FirstAttempt counts the landings, out of Landings, that took one turn. Reverts are in neither.
	Landings     int `json:"landings"`
	FirstAttempt int `json:"first_attempt"`

	// Each of the shares adds up to Spend, the largest first. Turns that serve no story have an empty name in ByStory.
	Spend   Spend   `json:"spend"`
	ByStory []Share `json:"by_story"`
	ByRole  []Share `json:"by_role"`
	ByModel []Share `json:"by_model"`

	// Hours adds up the time of all stories that were dispatched or stopped, the longest first.
	Hours []Stretch `json:"hours"`
	// Held is the time by the clock for which a whole stage could start nothing.
	Held []Stretch `json:"held"`
}

// Reported is a landing in a report.
type Reported struct {
	Landing
	Title string `json:"title"`
}

// A Share is what one story, role or model spent.
type Share struct {
	Name string `json:"name"`
	Spend
}

// A Stretch is the time that went on one kind of work, or one reason for waiting.
type Stretch struct {
	Code    WaitCode `json:"code"`
	Working bool     `json:"working"`
	WallMS  int64    `json:"wall_ms"`
}

// Wall returns the length of the stretch.
func (s Stretch) Wall() time.Duration { return time.Duration(s.WallMS) * time.Millisecond }

// Report returns the digest from since to now. It reads the books, and no event.
func (s *State) Report(since, now time.Time) Report {
	b := &s.Books
	since, _ = periodOf(since, latest(now, s.Time))
	r := Report{Since: since, Until: now.UTC(), Attention: s.Status(now).Attention, Landed: []Reported{}}
	for _, l := range b.Landings {
		if l.Time.Before(since) {
			continue
		}
		r.Landed = append(r.Landed, Reported{Landing: l, Title: cmp.Or(s.Story(l.Story), &Story{}).Card().Title})
		if !l.Revert {
			r.Landings++
			if l.Attempts == 1 {
				r.FirstAttempt++
			}
		}
	}
	slices.SortStableFunc(r.Landed, func(a, b Reported) int { return cmp.Compare(b.doubt(), a.doubt()) })

	r.GivenUpReverts = slices.DeleteFunc(append([]GivenUpRevert{}, b.GivenUp...), func(g GivenUpRevert) bool {
		d := s.Story(g.Story).Delivery
		return g.Time.Before(since) || d == nil || d.Commit != g.Landing
	})
	first, _ := b.find(since)
	total := newPeriod(since)
	stories, roles, models := shares{}, shares{}, shares{}
	for _, p := range b.Periods[first:] {
		total.addHours(p)
		for _, bill := range p.Bills {
			r.Spend.add(bill.Spend)
			stories.add(string(bill.Story), bill.Spend)
			roles.add(string(bill.Role), bill.Spend)
			models.add(bill.Model, bill.Spend)
		}
	}
	if from := latest(b.Clock.At, since); from.Before(now) {
		b.Clock.enter(&total, from, now)
	}
	r.ByStory, r.ByRole, r.ByModel = stories.sorted(), roles.sorted(), models.sorted()
	r.Hours, r.Held = stretches(total.Stories), stretches(total.Fleet)
	return r
}

// doubt ranks a landing by how much it deserves a person's look: a weak
// ground first, then changed tests, then caveats.
func (l Landing) doubt() int {
	if l.Revert {
		return -1
	}
	ground := slices.Index([]events.Ground{events.FailingFirst, events.NoBaseOpinion, events.GateOnly}, l.Ground)
	const caveats = 10
	return (2*ground+min(l.TestsChanged, 1))*caveats + min(len(l.Caveats), caveats-1)
}

type shares map[string]Spend

func (s shares) add(name string, more Spend) {
	sum := s[name]
	sum.add(more)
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

func stretches(times map[WaitCode]time.Duration) []Stretch {
	all := make([]Stretch, 0, len(times))
	for code, d := range times {
		working := slices.Contains([]WaitCode{DoingTurn, DoingVerify, DoingJudge, DoingLand}, code)
		all = append(all, Stretch{Code: code, Working: working, WallMS: d.Milliseconds()})
	}
	slices.SortFunc(all, func(a, b Stretch) int { return cmp.Or(cmp.Compare(b.WallMS, a.WallMS), cmp.Compare(a.Code, b.Code)) })
	return all
}
