package explain

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/projections/logtest"
)

// landTwice lands S-1 as "landed-a", reverts that, and lands it again as "landed-b" after one rejection.
func landTwice() *logtest.Log {
	l := logtest.New()
	l.Accept("a")
	l.Land("a")
	l.ByPerson(l.State.Story("S-1").RevertRequest())
	l.LandRevert("landed-a")
	l.Edit(func(*events.Card) {})
	l.Dispatch()
	l.Accept("rejected", "Makefile")
	l.ByPerson(events.Rejection{Gate: events.MergeApproval, Target: "rejected", Reason: "no"})
	l.Accept("b")
	l.Land("b")
	return l
}

func auditOf(l *logtest.Log, commit events.SHA) Audit {
	q := QueryAudit(l.State, l.State.Story("S-1"), commit, l.Now)
	history := l.Get(q.History)
	return BuildAudit(q, history, l.Get(ReusedResults(history)))
}

func TestAnAuditCoversOnlyItsOwnLanding(t *testing.T) {
	for asked, want := range map[events.SHA]struct {
		landing, from events.SHA
		handoffs      []events.SHA
		decisions     int
		reverted      bool
	}{
		"landed-a":          {landing: "landed-a", from: "base", handoffs: []events.SHA{"a"}, reverted: true},
		"reverted-landed-a": {landing: "reverted-landed-a", from: "landed-a", decisions: 1},
		"":                  {landing: "landed-b", from: "reverted-landed-a", handoffs: []events.SHA{"rejected", "b"}, decisions: 1},
	} {
		t.Run(string(want.landing), func(t *testing.T) {
			audit := auditOf(landTwice(), asked)
			assert.Equal(t, want.landing, audit.Landing.Commit)
			assert.Equal(t, want.reverted, audit.RevertedBy != nil)
			assert.Len(t, audit.Decisions, want.decisions)
			var handoffs []events.SHA
			for _, attempt := range audit.Attempts {
				handoffs = append(handoffs, attempt.Handoff.Data.Commit)
			}
			assert.Equal(t, want.handoffs, handoffs)
			require.Len(t, audit.Trains, 1)
			assert.Equal(t, want.from, audit.Trains[0].Swap.Data.From)
		})
	}
}

func TestAnAuditOfAStoryThatHasNotLanded(t *testing.T) {
	l := logtest.New()
	l.Accept("a")
	audit := auditOf(l, "")
	assert.Nil(t, audit.Landing)
	handoff, gate := audit.Evidence()
	assert.Equal(t, events.SHA("a"), handoff.Data.Commit)
	assert.Nil(t, gate)
}

func TestAReusedGateResultLeadsToTheRunThatGaveIt(t *testing.T) {
	l := logtest.New()
	l.Accept("a")
	original := l.GateRun("tree", events.Green)
	original.WallMS = 1234
	from := l.Add(events.New(events.GateResult{CommandRun: original}))
	intent := l.SwapIntent("a")
	l.Start("", events.JobIntegrate)(
		events.TrainBuilt{Train: "t", Cars: intent.Cars},
		events.GateResult{Train: "t", CommandRun: l.GateRun("tree", events.Green), Reused: true, From: from},
		events.GateResult{Train: "t", CommandRun: l.GateRun("another tree", events.Red)},
		events.TrainGated{Train: "t", Green: 1})
	l.Start("", events.JobApply)(intent, events.Swapped{Train: "t"})

	_, gate := auditOf(l, "").Evidence()
	require.NotNil(t, gate)
	assert.Equal(t, original, gate.ActualRun())
}

func TestFindLanding(t *testing.T) {
	l := landTwice()
	l.Edit(func(*events.Card) {})
	l.Dispatch()
	l.Work("original")
	l.Start("S-1", events.JobVerify)(events.Replayed{Base: l.Tip, Commit: "replayed"})
	l.HandOff(events.Handoff{Commit: "replayed"})
	l.Judge("replayed", events.Pass)
	l.Land("replayed")

	for typed, want := range map[string]events.SHA{
		"landed-a": "landed-a", "LANDED-B": "landed-b", "reverte": "reverted-landed-a", "replaye": "landed-replayed",
	} {
		found, _ := FindLanding(l.State, typed)
		require.NotNil(t, found, typed)
		assert.Equal(t, want, found.Commit)
	}
	for _, typed := range []string{"landed", "unknown"} {
		found, unsure := FindLanding(l.State, typed)
		assert.Nil(t, found, typed)
		require.Len(t, unsure, 1, "only git knows the commits of a replayed candidate")
		assert.Equal(t, events.SHA("landed-replayed"), unsure[0].Commit)
	}
}

func TestPolicyAt(t *testing.T) {
	q := AuditQuery{Policies: []events.Seq{2, 10}}
	for seq, want := range map[events.Seq]events.Seq{1: 0, 3: 2, 9: 2, 11: 10} {
		assert.Equal(t, want, q.PolicyAt(seq), seq)
	}
}
