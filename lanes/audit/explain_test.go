package audit_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/lanes/audit"
	"landfall/lanes/fleet"
	"landfall/lanes/lanestest"
	"landfall/projections"
)

var readOnlyTests = map[string]func(*testing.T, *fleet.Fleet, history){
	"a sound history has no findings": func(t *testing.T, f *fleet.Fleet, h history) {
		found := lanestest.Must(audit.Verify(t.Context(), f))
		assert.Empty(t, found.Faults)
		assert.Empty(t, found.Notes)
		assert.Equal(t, events.Seq(len(h.events)), found.Events)
		assert.Equal(t, 2, found.Landings)
		assert.Positive(t, found.Blobs)
		assert.Equal(t, []audit.OtherCommit{{Commit: h.First, Subject: "Change"}}, found.Others)
	},
	"a landing is found from its story and from each of its commits": func(t *testing.T, f *fleet.Fleet, h history) {
		_, receipt := nth[events.Receipt](h, 1)
		_, swap := nth[events.SwapIntent](h, 1)
		require.NotEqual(t, h.landing(1), swap.To.Commit)
		for name, subject := range map[string]string{
			"the story":          "S-1",
			"the landing":        string(h.landing(1)),
			"an abbreviation":    h.landing(1).Short(),
			"the worker's work":  string(receipt.Head),
			"the branch's name":  receipt.Branch,
			"the board's commit": string(swap.To.Commit),
		} {
			query, err := audit.QueryFor(t.Context(), f, subject)
			require.NoError(t, err, name)
			assert.Equal(t, events.StoryID("S-1"), query.Story.ID, name)
			assert.Equal(t, h.landing(1), query.Landing.Commit, name)
		}
		assert.Equal(t, h.landing(2), lanestest.Must(audit.QueryFor(t.Context(), f, "main")).Landing.Commit)
	},
	"a subject that is no landing": func(t *testing.T, f *fleet.Fleet, h history) {
		_, err := audit.QueryFor(t.Context(), f, "S-9")
		require.ErrorContains(t, err, "neither a story that the log knows nor a commit")
		_, err = audit.QueryFor(t.Context(), f, string(h.First))
		require.ErrorContains(t, err, "Landfall did not land "+h.First.Short())

		draft := lanestest.Must(audit.QueryFor(t.Context(), f, "S-3"))
		assert.Nil(t, draft.Landing)
		_, err = audit.Rerun(t.Context(), f, draft, lanestest.Must(audit.Explain(t.Context(), f, draft)), nil)
		require.ErrorContains(t, err, "nothing to run again")
	},
	"the evidence has the output of its runs, which can be repeated": func(t *testing.T, f *fleet.Fleet, h history) {
		query := lanestest.Must(audit.QueryFor(t.Context(), f, "S-2"))
		evidence := lanestest.Must(audit.Explain(t.Context(), f, query))
		handoff, gate := evidence.Evidence()
		seq, _ := nth[events.Handoff](h, 2)
		assert.Equal(t, seq, handoff.Seq)
		assert.Equal(t, "all passed\n", evidence.Outputs[gate.ActualRun().Output])

		repeated, err := audit.Rerun(t.Context(), f, query, evidence, func(string) func() { return func() {} })
		require.NoError(t, err)
		results := map[events.Purpose]events.Result{}
		for _, run := range repeated {
			assert.True(t, run.Agrees, run.Recorded.Purpose)
			results[run.Recorded.Purpose] = run.Repeated.Result
		}
		assert.Equal(t, events.Red, results[events.ForTestsOnBase])
		assert.Equal(t, events.Green, results[events.ForCandidate])
		assert.Equal(t, events.Green, results[gate.Data.Purpose])
	},
	"the state at an earlier event": func(t *testing.T, f *fleet.Fleet, h history) {
		landed, _ := nth[events.Applied](h, 1)
		stateAt := func(seq events.Seq) *projections.State {
			return lanestest.Must(audit.StateAt(t.Context(), f, func(e events.Event) bool { return e.Seq > seq }))
		}
		assert.Empty(t, stateAt(0).Stories)
		assert.Nil(t, stateAt(landed-1).Story("S-1").Landing)
		then := stateAt(landed)
		assert.Equal(t, landed, then.Head.Seq)
		assert.NotNil(t, then.Story("S-1").Landing)
		assert.Nil(t, then.Story("S-2").Landing)
		assert.Equal(t, f.Ledger.Head(), stateAt(1_000_000).Head)
	},
}
