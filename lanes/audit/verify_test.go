package audit_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/lanes/audit"
	"landfall/lanes/lanestest"
	"landfall/lanes/machine"
)

var tamperingTests = map[string]func(*testing.T, history){
	"an edited event": func(t *testing.T, h history) {
		seq, _ := nth[events.Verdict](h, 1)
		h.events[seq-1].Actor = "someone else"
		lanestest.ReplaceEvents(t, h.dir(), h.events)
		found := h.verify()
		requireFirst(t, found.Faults, audit.FindingLog, seq, "the log is damaged")
		assert.Len(t, found.Others, 1, "the landings after the damage are not listed as someone else's")
	},
	"an edited event with new hashes after it": func(t *testing.T, h history) {
		seq, _ := nth[events.Verdict](h, 2)
		h.events[seq-1].Actor = "someone else"
		h.rewriteLog(h.events)
		_, lastIntact := nth[events.SwapIntent](h, 1)
		requireFirst(t, h.verify().Faults, audit.FindingLog, h.headNamedBy(lastIntact.To.Commit)+1, "holds another hash")
	},
	"a log cut before the head that a landing names": func(t *testing.T, h history) {
		seq, _ := nth[events.Receipt](h, 2)
		h.rewriteLog(h.events[:seq])
		requireFirst(t, h.verify().Faults, audit.FindingLog, seq+1, "the log ends before it")
	},
	"a log cut after the head that a landing names": func(t *testing.T, h history) {
		seq, _ := nth[events.SwapIntent](h, 2)
		h.rewriteLog(h.events[:seq-1])
		requireFirst(t, h.verify().Faults, audit.FindingLog, h.headNamedBy(h.landing(2))+1, "has no swap for it")
	},
	"a cut that a restore has recorded is only a note": func(t *testing.T, h history) {
		seq, _ := nth[events.Receipt](h, 2)
		_, receipt := nth[events.Receipt](h, 1)
		h.deleteBlob(receipt.Brief)
		h.rewriteLog(append(h.events[:seq:seq], events.Event{Actor: "Operator", Data: events.Gap{Log: "after", Reason: "restored"}}))
		found := h.verify()
		assert.Empty(t, found.Faults)
		requireFirst(t, found.Notes, audit.FindingLog, seq+1, "records a gap")
		assert.Equal(t, audit.FindingBlob, found.Notes[1].Kind)
		assert.Contains(t, found.Others, audit.OtherCommit{Commit: h.landing(2), Subject: "Land S-2: Second", Gap: seq + 1})
	},
	"a story that lands twice": func(t *testing.T, h history) {
		seq, _ := nth[events.Applied](h, 2)
		h.rewriteLog(append(h.events, h.events[seq-1]))
		requireFirst(t, h.verify().Faults, audit.FindingPromise, events.Seq(len(h.events)+1), "P3")
	},
	"a swap that names another tree and candidate": func(t *testing.T, h history) {
		_, first := nth[events.SwapIntent](h, 1)
		seq, swap := nth[events.SwapIntent](h, 2)
		swap.To.Tree, swap.Cars = first.To.Tree, slices.Clone(swap.Cars)
		swap.Cars[0].Candidate = first.Cars[0].Candidate
		h.events[seq-1].Data = swap
		h.rewriteLog(h.events)
		faults := slices.DeleteFunc(h.verify().Faults, func(f audit.Finding) bool { return f.Kind != audit.FindingLanding })
		requireFirst(t, faults, audit.FindingLanding, seq, "does not put")
		requireFirst(t, faults[1:], audit.FindingLanding, seq, "are not those that passed the gate")
	},
	"a lost blob": func(t *testing.T, h history) {
		_, handoff := nth[events.Handoff](h, 2)
		lost := handoff.Runs[slices.IndexFunc(handoff.Runs, func(run events.CommandRun) bool { return run.Output != "" })].Output
		h.deleteBlob(lost)
		found := h.verify()
		require.Len(t, found.Faults, 1)
		assert.Equal(t, audit.FindingBlob, found.Faults[0].Kind)
		assert.Contains(t, found.Faults[0].Message, lost.Short())

		f := lanestest.OpenFleet(t, h.Repo)
		evidence := lanestest.Must(audit.Explain(t.Context(), f, lanestest.Must(audit.QueryFor(t.Context(), f, "S-2"))))
		assert.Contains(t, evidence.Outputs[lost], "the store no longer has this output")
	},
	"a lost transcript, which gc does not take for a dropped one": func(t *testing.T, h history) {
		_, verdict := nth[events.Verdict](h, 2)
		lost := verdict.ReportedTurn().Transcript
		h.deleteBlob(lost)
		f := lanestest.OpenFleet(t, h.Repo)
		lanestest.Must(machine.CollectGarbage(t.Context(), f, machine.GCOptions{TranscriptsBefore: time.Now()}))
		f.Close()
		found := h.verify()
		require.Len(t, found.Faults, 1)
		assert.Contains(t, found.Faults[0].Message, lost.Short())
	},
	"a changed attempt's branch": func(t *testing.T, h history) {
		seq, receipt := nth[events.Receipt](h, 2)
		h.Sh("git branch --force " + receipt.Branch + " " + string(receipt.Base))
		requireFirst(t, h.verify().Faults, audit.FindingBranch, seq, "no longer holds")

		h.Sh("git branch -D " + receipt.Branch)
		found := h.verify()
		assert.Empty(t, found.Faults, "its mirror still has the commit")
		assert.Empty(t, found.Notes)

		h.Sh("git update-ref -d refs/landfall/" + receipt.Branch)
		requireFirst(t, h.verify().Faults, audit.FindingBranch, seq, "is gone")
	},
	"a landing that leaves the base": func(t *testing.T, h history) {
		seq, _ := nth[events.Swapped](h, 2)
		tip := h.Tip()
		h.Sh("git reset -q --hard main~2")
		requireFirst(t, h.verify().Faults, audit.FindingLanding, seq, "main no longer holds "+h.landing(2).Short())

		h.Sh("git merge -q --no-ff -m Merge " + string(tip))
		found := h.verify()
		assert.Empty(t, found.Faults)
		requireFirst(t, found.Notes, audit.FindingLanding, seq, "a merge has taken it off the first-parent line")
		assert.Equal(t, audit.OtherCommit{Commit: h.Tip(), Subject: "Merge"}, found.Others[0])
	},
}
