package projections

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"landfall/events"
)

// A TestUse is something that the host runs the project's commands for, or a way in which it has avoided that.
type TestUse string

// What test time is spent on.
const (
	TestsOfTrains   TestUse = "trains"
	TestsOfBase     TestUse = "base"
	TestsOfCulprits TestUse = "culprit-search"
	TestsOfHandoffs TestUse = "handoffs"
	TestsOfMutants  TestUse = "mutants"
	TestsOfSetup    TestUse = "set-up"
)

// How it is saved.
const (
	// SavedBySelection counts the handoffs, and the runs in search of a culprit, that did without the whole gate.
	SavedBySelection TestUse = "selection"
	// SavedByTrains counts the stories that landed with no run of their own.
	SavedByTrains TestUse = "shared-trains"
	// SavedBySetup counts the runs that used an earlier run's set-up.
	SavedBySetup TestUse = "shared-set-up"
)

// Runs is a number of runs, and their time.
type Runs struct {
	Count  int   `json:"runs"`
	WallMS int64 `json:"wall_ms"`
}

func (r Runs) plus(more Runs) Runs { return Runs{r.Count + more.Count, r.WallMS + more.WallMS} }

// TestTime is where a period's test time went.
type TestTime struct {
	Spent map[TestUse]Runs
	// Avoided counts the runs that were not needed, with the time of those that were made instead.
	Avoided map[TestUse]Runs
	Flakes  []FlakyTest
}

// A FlakyTest is a test that has both passed and failed on one tree. One with no name stands for failures that were no test's.
type FlakyTest struct {
	events.Test
	Flakes int `json:"flakes"`
	// Cost is the further runs that they took. Tests that flaked together each count all of those.
	Cost Runs `json:"cost"`
}

func newTestTime() TestTime {
	return TestTime{Spent: map[TestUse]Runs{}, Avoided: map[TestUse]Runs{}}
}

func addRuns(to map[TestUse]Runs, use TestUse, count int, wallMS int64) {
	if count > 0 {
		to[use] = to[use].plus(Runs{count, wallMS})
	}
}

func (t *TestTime) add(more TestTime) {
	for use, runs := range more.Spent {
		addRuns(t.Spent, use, runs.Count, runs.WallMS)
	}
	for use, runs := range more.Avoided {
		addRuns(t.Avoided, use, runs.Count, runs.WallMS)
	}
	for _, flaky := range more.Flakes {
		t.addFlake(flaky)
	}
}

func (t *TestTime) addFlake(more FlakyTest) {
	i := slices.IndexFunc(t.Flakes, func(f FlakyTest) bool { return f.Test == more.Test })
	if i < 0 {
		t.Flakes = append(t.Flakes, more)
		return
	}
	t.Flakes[i].Flakes, t.Flakes[i].Cost = t.Flakes[i].Flakes+more.Flakes, t.Flakes[i].Cost.plus(more.Cost)
}

// noteTestTime adds the runs of an event to its period.
func (t *Totals) noteTestTime(s *State, e events.Event) {
	tests := func() *TestTime { return &t.period(e.Time, e.Time).Tests }
	for _, run := range events.RunsOf(e.Data) {
		_, ownEvent := e.Data.(events.GateResult)
		if run.Cause != events.CauseSetup {
			addRuns(tests().Spent, useOf(run, ownEvent, s.Train), 1, run.WallMS)
		}
		if run.Purpose == events.ForFailedTests {
			addRuns(tests().Avoided, SavedBySelection, 1, run.WallMS)
		}
		if run.SharedSetup {
			addRuns(tests().Avoided, SavedBySetup, 1, 0)
		} else if run.SetupMS > 0 {
			t.LastSetupMS = run.SetupMS
			addRuns(tests().Spent, TestsOfSetup, 1, run.SetupMS)
		}
	}
	switch d := e.Data.(type) {
	case events.Handoff:
		// Only one run of the gate counts, although a proof by the whole gate would take three.
		i := slices.IndexFunc(d.Runs, func(run events.CommandRun) bool { return len(run.Selection) > 0 })
		if i >= 0 && !slices.ContainsFunc(d.Runs, func(run events.CommandRun) bool { return run.Key != "" }) {
			addRuns(tests().Avoided, SavedBySelection, 1, d.Runs[i].WallMS)
		}
		if m := d.Mutation; m != nil {
			addRuns(tests().Spent, TestsOfMutants, len(m.Mutants), m.WallMS)
		}
	case events.Swapped:
		if s.Train != nil {
			addRuns(tests().Avoided, SavedByTrains, len(s.Train.Cars)-1, 0)
		}
	case events.Flake:
		if len(d.Tests) == 0 {
			d.Tests = []events.Test{{}}
		}
		for _, test := range d.Tests {
			tests().addFlake(FlakyTest{Test: test, Flakes: 1, Cost: Runs{d.Runs, d.WallMS}})
		}
	}
}

// useOf says what a run was for. One that has an event of its own is no part of a handoff.
func useOf(run events.CommandRun, ownEvent bool, train *Train) TestUse {
	switch {
	case !ownEvent:
		return TestsOfHandoffs
	case run.Purpose == events.ForBase:
		return TestsOfBase
	case run.Purpose == events.ForApply, run.Purpose == events.ForTrain && (train == nil || len(train.Cars) == 0 || run.Commit == train.Cars[len(train.Cars)-1].Commit):
		return TestsOfTrains
	case train == nil:
		return TestsOfHandoffs
	default:
		return TestsOfCulprits
	}
}

// A TestShare is the runs that were made, or saved, in one way.
type TestShare struct {
	Use TestUse `json:"use"`
	Runs
}

// TestTimeView is a period's test time as status and the report show it. Each list has the longest time first.
type TestTimeView struct {
	SpentMS int64       `json:"spent_ms"`
	Spent   []TestShare `json:"spent"`
	// SavedMS is an estimate of the runs of the gate, and of its set-up, that were avoided.
	SavedMS int64       `json:"saved_ms"`
	Saved   []TestShare `json:"saved"`
	Flaky   []FlakyTest `json:"flaky"`
	// GateMS is the usual time of a green run of the whole gate.
	GateMS int64 `json:"gate_ms"`
}

// TestTimeSince returns the test time from the start of the period that holds a moment.
func (s *State) TestTimeSince(since, now time.Time) TestTimeView {
	total := newTestTime()
	for _, p := range s.Totals.periodsSince(since, now) {
		total.add(p.Tests)
	}
	view := TestTimeView{Flaky: append([]FlakyTest{}, total.Flakes...), GateMS: s.GateCache.Times.Usual().Milliseconds()}
	view.Spent, view.SpentMS = sharesOf(total.Spent)
	view.Saved, view.SavedMS = sharesOf(s.savedBy(total.Avoided))
	slices.SortStableFunc(view.Flaky, func(a, b FlakyTest) int { return cmp.Compare(b.Cost.WallMS, a.Cost.WallMS) })
	return view
}

// savedBy estimates the time that avoided runs have saved. It uses what is known now of the gate and of its set-up, since
// their first runs are cold.
func (s *State) savedBy(avoided map[TestUse]Runs) map[TestUse]Runs {
	saved := map[TestUse]Runs{}
	for use, runs := range avoided {
		each := s.GateCache.Times.Usual().Milliseconds()
		if use == SavedBySetup {
			each = s.Totals.LastSetupMS
		}
		saved[use] = Runs{runs.Count, max(0, int64(runs.Count)*each-runs.WallMS)}
	}
	return saved
}

func sharesOf(byUse map[TestUse]Runs) (shares []TestShare, totalMS int64) {
	shares = []TestShare{}
	for _, use := range slices.Sorted(maps.Keys(byUse)) {
		shares, totalMS = append(shares, TestShare{use, byUse[use]}), totalMS+byUse[use].WallMS
	}
	slices.SortStableFunc(shares, func(a, b TestShare) int { return cmp.Compare(b.WallMS, a.WallMS) })
	return shares, totalMS
}
