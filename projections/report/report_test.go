package report

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"landfall/events"
	"landfall/internal/fleettest/longlog"
	"landfall/projections"
	"landfall/projections/logtest"
)

func minutesOf(times []TimeSpent) map[projections.WaitCode]float64 {
	minutes := map[projections.WaitCode]float64{}
	for _, s := range times {
		minutes[s.Code] = (time.Duration(s.WallMS) * time.Millisecond).Minutes()
	}
	return minutes
}

func TestReportSaysWhereTheHoursWent(t *testing.T) {
	l := logtest.New()
	l.PassMinutes(1)
	turn := l.Start("S-1", events.JobTurn)
	l.PassMinutes(10)
	turn(events.Failure{Fault: events.Fault{Kind: events.FaultUsageLimit, Until: l.Now.Add(90 * time.Minute)}, Turn: &events.Turn{Ending: events.EndFault}})
	l.PassMinutes(92)
	question := l.Ask()
	l.PassMinutes(200)
	l.ByPerson(events.Answer{Stop: question})
	l.Add(events.Event{Actor: "Operator", Data: events.Paused{Stage: events.Stage(events.Turns)}})
	l.PassMinutes(7)
	l.Add(events.Event{Actor: "Operator", Data: events.Resumed{Stage: events.Stage(events.Turns)}})
	l.Accept("a", "Makefile")
	l.PassMinutes(50)

	r := Build(l.State, logtest.Start, l.Now)
	require.Equal(t, map[projections.WaitCode]float64{
		projections.WaitQueued: 3, projections.DoingTurn: 10, projections.WaitUsageLimit: 90,
		projections.WaitCode(events.ReasonQuestion): 200, projections.WaitStagePaused: 7, projections.WaitApproval: 50,
	}, minutesOf(r.Hours))
	require.Equal(t, map[projections.WaitCode]float64{projections.WaitUsageLimit: 90, projections.WaitStagePaused: 7}, minutesOf(r.Held))
	require.Equal(t, projections.WaitApproval, r.Attention[0].Code)

	lastHour := Build(l.State, l.Now.Add(-20*time.Minute), l.Now)
	require.Equal(t, logtest.Start.Add(5*time.Hour), lastHour.Since)
	require.Equal(t, map[projections.WaitCode]float64{projections.WaitCode(events.ReasonQuestion): 3, projections.WaitStagePaused: 7, projections.WaitApproval: 50}, minutesOf(lastHour.Hours))

	l.ByPerson(events.Approval{Gate: events.MergeApproval, Target: "a"})
	l.PassMinutes(4)
	l.Land("a")
	l.PassMinutes(600)
	r = Build(l.State, logtest.Start, l.Now)
	require.InDelta(t, 4, minutesOf(r.Hours)[projections.WaitTrain], 0)
	require.Empty(t, l.State.Totals.Timesheet.Counts)
	require.Equal(t, events.Actor("Operator"), r.Landed[0].ApprovedBy)
	require.Equal(t, 2, r.Landed[0].Attempts, "a turn that met a usage limit is no attempt")
}

func TestReportPutsTheWeakestEvidenceFirst(t *testing.T) {
	l := logtest.New()
	for _, h := range []events.Handoff{
		{Commit: "sound", Ground: events.FailingFirst},
		{Commit: "caveat", Ground: events.FailingFirst, Caveats: []string{"no build"}},
		{Commit: "changed", Ground: events.FailingFirst, ChangedTests: []string{"a_test.go"}},
		{Commit: "untested", Ground: events.GateOnly},
		{Commit: "new", Ground: events.NoBaseOpinion},
		{Commit: "large", Ground: events.FailingFirst, Lines: 500},
		{Commit: "no-kill", Ground: events.FailingFirst, Mutation: &events.Mutation{Mutants: []events.Mutant{{Result: events.MutantSurvived}}}},
		{Commit: "old-fail", Ground: events.FailingFirst, OldFailing: events.TestList{Count: 1}, ChangedTests: []string{"a_test.go"}},
	} {
		l.Work(h.Commit)
		l.HandOff(h)
		l.Judge(h.Commit, events.Pass)
		l.Land(h.Commit)
		l.Edit(func(*events.Card) {})
		l.Dispatch()
	}
	r := Build(l.State, logtest.Start, l.Now)
	var order []events.SHA
	for _, l := range r.Landed {
		order = append(order, l.Candidate)
	}
	require.Equal(t, []events.SHA{"old-fail", "no-kill", "large", "untested", "new", "changed", "caveat", "sound"}, order)
	require.Equal(t, 8, r.FirstAttempt)
	require.Equal(t, projections.Spend{UnknownTurns: 16}, r.Spend)
}

// However the totals are divided into hours and days, and wherever a snapshot is taken, they equal a direct count of
// the events.
func TestTotalsAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		days := rapid.IntRange(1, 60).Draw(t, "days")
		end := logtest.Start.Add(time.Duration(days) * 24 * time.Hour)
		snapshotAt := events.Seq(rapid.IntRange(1, 100).Draw(t, "snapshot"))
		s, dispatched := projections.New(), map[events.StoryID]time.Time{}
		var tokens int64
		var underWay time.Duration
		for e := range longlog.Generate(longlog.Options{Stories: 6, Events: 120, Start: logtest.Start, End: end, Policy: logtest.Policy()}) {
			s.Apply(e)
			if e.Seq == snapshotAt {
				snapshot, err := s.Snapshot()
				require.NoError(t, err)
				s, err = projections.FromSnapshot(snapshot)
				require.NoError(t, err)
			}
			switch e.Data.(type) {
			case events.Dispatch:
				dispatched[e.Story] = e.Time
			case events.Applied:
				underWay += e.Time.Sub(dispatched[e.Story])
			case events.Receipt, events.Verdict:
				tokens += events.TurnOf(e.Data).Usage.Tokens()
			}
		}
		r := Build(s, logtest.Start, end)
		for _, shares := range [][]Share{r.ByStory, r.ByRole, r.ByModel} {
			var sum projections.Spend
			for _, share := range shares {
				sum.Add(share.Spend)
			}
			require.Equal(t, tokens, sum.Tokens)
			require.Equal(t, r.Spend, sum)
		}
		var hours time.Duration
		for _, spent := range r.Hours {
			hours += time.Duration(spent.WallMS) * time.Millisecond
		}
		require.InDelta(t, underWay, hours, float64(10*time.Millisecond))
		require.Equal(t, []int{6, 3}, []int{r.Landings, r.FirstAttempt})
		require.LessOrEqual(t, len(s.Totals.Periods), 16*24+days)
	})
}

func TestReportSplitsSpending(t *testing.T) {
	l := logtest.New()
	spend := func(story events.StoryID, role events.Role, usage events.Usage) {
		l.Add(events.About(story, events.Failure{Turn: &events.Turn{Role: role, Usage: usage}}))
	}
	spend("S-1", events.RoleWorker, events.Usage{{Model: "large", InputTokens: 80, OutputTokens: 20, CostUSD: new(0.5)}, {Model: "small", InputTokens: 5}})
	l.PassMinutes(90)
	spend("S-1", events.RoleJudge, events.Usage{{Model: "large", InputTokens: 30, CostUSD: new(0.25)}})
	spend("", events.RolePlanner, events.Usage{{InputTokens: 7}})
	spend("", events.RolePlanner, nil)

	r := Build(l.State, logtest.Start, l.Now)
	require.Equal(t, projections.Spend{Tokens: 142, OutputTokens: 20, CostUSD: 0.75, UnpricedTokens: 12, UnknownTurns: 1}, r.Spend)
	for name, c := range map[string]struct {
		shares []Share
		want   []string
	}{
		"by story":  {r.ByStory, []string{"S-1=135", "=7"}},
		"by role":   {r.ByRole, []string{"worker=105", "judge=30", "planner=7"}},
		"by model":  {r.ByModel, []string{"large=130", "unknown=7", "small=5"}},
		"this hour": {Build(l.State, l.Now, l.Now).ByRole, []string{"judge=30", "planner=7"}},
	} {
		var got []string
		for _, share := range c.shares {
			got = append(got, fmt.Sprintf("%s=%d", share.Name, share.Tokens))
		}
		require.Equal(t, c.want, got, name)
	}
}

func TestReportRoundsItsStartDown(t *testing.T) {
	now := logtest.Start.AddDate(0, 0, 30).Add(12 * time.Hour)
	for name, c := range map[string]struct {
		since, want time.Time
	}{
		"to the hour":                 {now.Add(-90 * time.Minute), now.Add(-2 * time.Hour)},
		"to the day, after two weeks": {logtest.Start.Add(5 * time.Hour), logtest.Start},
	} {
		require.Equal(t, c.want, Build(logtest.New().State, c.since, now).Since, name)
	}
}

func TestReportOfReverts(t *testing.T) {
	for name, c := range map[string]struct {
		then    func(l *logtest.Log)
		landed  []events.SHA
		givenUp int
	}{
		"pending":  {then: func(*logtest.Log) {}, landed: []events.SHA{"landed-a"}},
		"given up": {then: func(l *logtest.Log) { l.ByPerson(events.Cancelled{}) }, landed: []events.SHA{"landed-a"}, givenUp: 1},
		"landed":   {then: func(l *logtest.Log) { l.LandRevert("landed-a") }, landed: []events.SHA{"landed-a", "reverted-landed-a"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := logtest.New()
			l.Accept("a")
			l.Land("a")
			l.ByPerson(l.State.Story("S-1").RevertRequest())
			c.then(l)

			r := Build(l.State, logtest.Start, l.Now)
			var landed []events.SHA
			for _, row := range r.Landed {
				landed = append(landed, row.Commit)
				require.Equal(t, "One", row.Title)
			}
			require.Equal(t, c.landed, landed)
			require.Len(t, r.GivenUpReverts, c.givenUp)
			require.Equal(t, 1, r.Landings, "a revert is not counted as a landing")

			l.PassMinutes(120)
			later := Build(l.State, l.Now, l.Now)
			require.Empty(t, later.Landed)
			require.Empty(t, later.GivenUpReverts)
		})
	}
}

func TestAnEmptyReportHasListsAndNoNulls(t *testing.T) {
	text, err := json.Marshal(Build(projections.New(), logtest.Start, logtest.Start))
	require.NoError(t, err)
	require.NotContains(t, string(text), "null")
}

func TestReportSaysWhereTheTestTimeWentAndWhatWasSaved(t *testing.T) {
	l := logtest.New()
	gateBase := func(wallMS, setupMS int64) {
		run := l.GateRun("tree", events.Green)
		run.Purpose, run.WallMS, run.SetupMS = events.ForBase, wallMS, setupMS
		l.Add(events.New(events.GateResult{CommandRun: run}))
	}
	gateBase(70_000, 5_000)
	gateBase(60_000, 0)
	l.Work("a")
	own := []string{"a_test.go"}
	l.HandOff(events.Handoff{Commit: "a", Mutation: &events.Mutation{Mutants: make([]events.Mutant, 3), WallMS: 3_000}, Runs: []events.CommandRun{
		{Purpose: events.ForOwnTests, Selection: own, WallMS: 1_000, SetupMS: 4_000},
		{Purpose: events.ForTestsOnBase, Selection: own, WallMS: 1_000, SharedSetup: true},
	}})
	flaky := events.Test{Suite: "b", Name: "TestB"}
	for _, tests := range [][]events.Test{{flaky}, nil, {flaky}} {
		l.Add(events.New(events.Flake{Tests: tests, Runs: 2, WallMS: 7}))
	}
	share := func(use projections.TestUse, runs int, ms int64) projections.TestShare {
		return projections.TestShare{Use: use, Runs: projections.Runs{Count: runs, WallMS: ms}}
	}

	require.Equal(t, projections.TestTimeView{
		GateMS: 60_000, SpentMS: 144_000, SavedMS: 63_000,
		Spent: []projections.TestShare{share("base", 2, 130_000), share("set-up", 2, 9_000), share("mutants", 3, 3_000), share("handoffs", 2, 2_000), share("trains", 1, 0)},
		Saved: []projections.TestShare{share("selection", 1, 59_000), share("shared-set-up", 1, 4_000)},
		Flaky: []projections.FlakyTest{{Test: flaky, Flakes: 2, Cost: projections.Runs{Count: 4, WallMS: 14}}, {Flakes: 1, Cost: projections.Runs{Count: 2, WallMS: 7}}},
	}, Build(l.State, logtest.Start, l.Now).Tests)

	gateBase(10_000, 0)
	require.Equal(t, []projections.TestShare{share("selection", 1, 9_000), share("shared-set-up", 1, 4_000)},
		l.State.Status(l.Now).Tests.Saved, "earlier savings are estimated again from what the gate usually takes")

	l.PassMinutes(25 * 60)
	require.Empty(t, l.State.Status(l.Now).Tests.Spent, "a status covers the last day")
}
