package projections

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"landfall/events"
	"landfall/internal/fleettest/longlog"
)

func (d *diary) pass(minutes time.Duration) { d.now = d.now.Add(minutes * time.Minute) }

func minutesOf(stretches []Stretch) map[WaitCode]float64 {
	minutes := map[WaitCode]float64{}
	for _, s := range stretches {
		minutes[s.Code] = s.Wall().Minutes()
	}
	return minutes
}

func TestReportSaysWhereTheHoursWent(t *testing.T) {
	d := newDiary()
	d.pass(1)
	turn := d.start("S-1", events.JobTurn)
	d.pass(10)
	turn(events.Failure{Fault: events.Fault{Kind: events.FaultUsageLimit, Until: d.now.Add(90 * time.Minute)}, Turn: &events.Turn{Ending: events.EndFault}})
	d.pass(92)
	question := d.ask()
	d.pass(200)
	d.person(events.Answer{Stop: question})
	d.add(events.Event{Actor: "Operator", Data: events.Paused{Stage: events.Stage(events.Turns)}})
	d.pass(7)
	d.add(events.Event{Actor: "Operator", Data: events.Resumed{Stage: events.Stage(events.Turns)}})
	d.accept("a", "Makefile")
	d.pass(50)

	r := d.state.Report(diaryStart, d.now)
	require.Equal(t, map[WaitCode]float64{
		WaitQueued: 3, DoingTurn: 10, WaitUsageLimit: 90, WaitCode(events.ReasonQuestion): 200, WaitStagePaused: 7, WaitApproval: 50,
	}, minutesOf(r.Hours))
	require.Equal(t, map[WaitCode]float64{WaitUsageLimit: 90, WaitStagePaused: 7}, minutesOf(r.Held))
	require.Equal(t, WaitApproval, r.Attention[0].Code)

	lastHour := d.state.Report(d.now.Add(-20*time.Minute), d.now)
	require.Equal(t, diaryStart.Add(5*time.Hour), lastHour.Since)
	require.Equal(t, map[WaitCode]float64{WaitCode(events.ReasonQuestion): 3, WaitStagePaused: 7, WaitApproval: 50}, minutesOf(lastHour.Hours))

	d.person(events.Approval{Gate: events.GateMerge, Target: "a"})
	d.pass(4)
	d.land("a")
	d.pass(600)
	r = d.state.Report(diaryStart, d.now)
	require.InDelta(t, 4, minutesOf(r.Hours)[WaitTrain], 0)
	require.Empty(t, d.state.Books.Clock.Counts)
	require.Equal(t, events.Actor("Operator"), r.Landed[0].ApprovedBy)
	require.Equal(t, 2, r.Landed[0].Attempts, "a turn that met a usage limit is no attempt")
}

func TestReportPutsTheWeakestEvidenceFirst(t *testing.T) {
	d := newDiary()
	for _, h := range []events.Handoff{
		{Commit: "sound", Ground: events.FailingFirst},
		{Commit: "caveat", Ground: events.FailingFirst, Caveats: []string{"no build"}},
		{Commit: "changed", Ground: events.FailingFirst, ChangedTests: []string{"a_test.go"}},
		{Commit: "untested", Ground: events.GateOnly},
		{Commit: "new", Ground: events.NoBaseOpinion},
	} {
		d.work(h.Commit)
		d.handOff(h)
		d.judge(h.Commit, events.Pass)
		d.land(h.Commit)
		d.edit(func(*events.Card) {})
		d.dispatch()
	}
	r := d.state.Report(diaryStart, d.now)
	var order []events.SHA
	for _, l := range r.Landed {
		order = append(order, l.Candidate)
	}
	require.Equal(t, []events.SHA{"untested", "new", "changed", "caveat", "sound"}, order)
	require.Equal(t, 5, r.FirstAttempt)
	require.Equal(t, Spend{UnknownTurns: 10}, r.Spend)

	// An earlier landing of a story that was reopened is explained by its own events alone.
	q := d.state.Inquire(d.state.Story("S-1"), "landed-changed", d.now)
	var history []events.Event
	for _, seq := range q.History {
		history = append(history, d.log[seq-1])
	}
	audit := Explain(q, history, nil)
	require.Len(t, audit.Attempts, 1)
	require.Equal(t, events.SHA("changed"), audit.Attempts[0].Handoff.Data.Commit)
	require.Equal(t, events.SHA("landed-caveat"), audit.Trains[0].Swap.Data.From)
}

// However the books are cut into hours and days, and wherever a snapshot is
// taken, they add up to what a plain count of the events gives.
func TestBooksAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		days := rapid.IntRange(1, 60).Draw(t, "days")
		end := diaryStart.Add(time.Duration(days) * day)
		snapshotAt := events.Seq(rapid.IntRange(1, 100).Draw(t, "snapshot"))
		s, dispatched := New(), map[events.StoryID]time.Time{}
		var tokens int64
		var underWay time.Duration
		for e := range longlog.Generate(longlog.Options{Stories: 6, Events: 120, Start: diaryStart, End: end, Policy: diaryPolicy()}) {
			if s.Apply(e); e.Seq == snapshotAt {
				snapshot, err := s.Snapshot()
				require.NoError(t, err)
				s, err = FromSnapshot(snapshot)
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
		r := s.Report(diaryStart, end)
		for _, shares := range [][]Share{r.ByStory, r.ByRole, r.ByModel} {
			var sum Spend
			for _, share := range shares {
				sum.add(share.Spend)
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
		require.LessOrEqual(t, len(s.Books.Periods), 16*24+days)
	})
}
