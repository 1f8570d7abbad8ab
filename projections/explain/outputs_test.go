package explain

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/projections/logtest"
)

func TestOutputs(t *testing.T) {
	l := logtest.New()
	receipt := logtest.FinishedAt("a")
	receipt.Brief, receipt.Transcript = "prompt", "transcript"
	l.Start("S-1", events.JobTurn)(receipt)
	run := events.CommandRun{Purpose: events.ForTrain, Commit: "a", Result: events.Green, Output: "output"}
	l.HandOff(events.Handoff{Commit: "a", Runs: []events.CommandRun{run}})
	l.ByFleet(events.GateResult{CommandRun: run, Reused: true})

	var got []string
	for _, output := range Outputs("S-1", history(l)) {
		got = append(got, fmt.Sprintf("%s %s: %s", output.Kind, output.Blob, output.Title))
	}
	assert.Equal(t, []string{
		"prompt prompt: attempt 1, the worker's prompt",
		"transcript transcript: attempt 1, the worker's transcript",
		"run output: attempt 1, train: green at a in 0s",
	}, got, "a reused result has no output of its own")
}
