package report

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"landfall/events"
	"landfall/internal/fleettest/longlog"
	"landfall/projections"
	"landfall/projections/explain"
	"landfall/projections/logtest"
)

func minutesOf(stretches []TimeSpent) map[projections.WaitCode]float64 {
	minutes := map[projections.WaitCode]float64{}
	for _, s := range stretches {
		minutes[s.Code] = s.Wall().Minutes()
	}
	return minutes
}

func TestReportSaysWhereTheHoursWent(t *testing.T) {
	d := logtest.New()
	d.PassMinutes(1)
	turn := d.Start("S-1", events.JobTurn)
	d.PassMinutes(10)
	turn(events.Failure{Fault: events.Fault{Kind: events.FaultUsageLimit, Until: d.Now.Add(90 * time.Minute)}, Turn: &events.Turn{Ending: events.EndFault}})
	d.PassMinutes(92)
	question := d.Ask()
	d.PassMinutes(200)
	d.ByPerson(events.Answer{Stop: question})
	d.Add(events.Event{Actor: "Operator", Data: events.Paused{Stage: events.Stage(events.Turns)}})
	d.PassMinutes(7)
	d.Add(events.Event{Actor: "Operator", Data: events.Resumed{Stage: events.Stage(events.Turns)}})
	d.Accept("a", "Makefile")
	d.PassMinutes(50)

	r := Build(d.State, logtest.Start, d.Now)
	require.Equal(t, map[projections.WaitCode]float64{
		projections.WaitQueued: 3, projections.DoingTurn: 10, projections.WaitUsageLimit: 90, projections.WaitCode(events.ReasonQuestion): 200, projections.WaitStagePaused: 7, projections.WaitApproval: 50,
	}, minutesOf(r.Hours))
	require.Equal(t, map[projections.WaitCode]float64{projections.WaitUsageLimit: 90, projections.WaitStagePaused: 7}, minutesOf(r.Held))
	require.Equal(t, projections.WaitApproval, r.Attention[0].Code)

	lastHour := Build(d.State, d.Now.Add(-20*time.Minute), d.Now)
	require.Equal(t, logtest.Start.Add(5*time.Hour), lastHour.Since)
	require.Equal(t, map[projections.WaitCode]float64{projections.WaitCode(events.ReasonQuestion): 3, projections.WaitStagePaused: 7, projections.WaitApproval: 50}, minutesOf(lastHour.Hours))

	d.ByPerson(events.Approval{Gate: events.GateMerge, Target: "a"})
	d.PassMinutes(4)
	d.Land("a")
	d.PassMinutes(600)
	r = Build(d.State, logtest.Start, d.Now)
	require.InDelta(t, 4, minutesOf(r.Hours)[projections.WaitTrain], 0)
	require.Empty(t, d.State.Totals.Timesheet.Counts)
	require.Equal(t, events.Actor("Operator"), r.Landed[0].ApprovedBy)
	require.Equal(t, 2, r.Landed[0].Attempts, "a turn that met a usage limit is no attempt")
}

func TestReportPutsTheWeakestEvidenceFirst(t *testing.T) {
	d := logtest.New()
	for _, h := range []events.Handoff{
		{Commit: "sound", Ground: events.FailingFirst},
		{Commit: "caveat", Ground: events.FailingFirst, Caveats: []string{"no build"}},
		{Commit: "changed", Ground: events.FailingFirst, ChangedTests: []string{"a_test.go"}},
		{Commit: "untested", Ground: events.GateOnly},
		{Commit: "new", Ground: events.NoBaseOpinion},
	} {
		d.Work(h.Commit)
		d.HandOff(h)
		d.Judge(h.Commit, events.Pass)
		d.Land(h.Commit)
		d.Edit(func(*events.Card) {})
		d.Dispatch()
	}
	r := Build(d.State, logtest.Start, d.Now)
	var order []events.SHA
	for _, l := range r.Landed {
		order = append(order, l.Candidate)
	}
	require.Equal(t, []events.SHA{"untested", "new", "changed", "caveat", "sound"}, order)
	require.Equal(t, 5, r.FirstAttempt)
	require.Equal(t, projections.Spend{UnknownTurns: 10}, r.Spend)

	// An earlier landing of a story that was reopened is explained by its own events alone.
	q := explain.QueryAudit(d.State, d.State.Story("S-1"), "landed-changed", d.Now)
	var history []events.Event
	for _, seq := range q.History {
		history = append(history, d.Events[seq-1])
	}
	audit := explain.BuildAudit(q, history, nil)
	require.Len(t, audit.Attempts, 1)
	require.Equal(t, events.SHA("changed"), audit.Attempts[0].Handoff.Data.Commit)
	require.Equal(t, events.SHA("landed-caveat"), audit.Trains[0].Swap.Data.From)
}

// However the totals are divided into hours and days, and wherever a snapshot is taken, they equal a direct count of
// the events.
func TestBooksAddUp(t *testing.T) {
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
		for _, stretch := range r.Hours {
			hours += stretch.Wall()
		}
		require.InDelta(t, underWay, hours, float64(10*time.Millisecond))
		require.Equal(t, []int{6, 3}, []int{r.Landings, r.FirstAttempt})
		require.LessOrEqual(t, len(s.Totals.Periods), 16*24+days)
	})
}
