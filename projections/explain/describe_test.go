package explain

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
)

func TestEveryTypeOfEventHasADescription(t *testing.T) {
	for _, data := range events.Catalog() {
		if _, isGap := data.(events.Gap); isGap {
			data = events.Gap{Reason: "restored from a backup"}
		}
		assert.NotContains(t, []string{"", string(data.Type())}, Describe(events.New(data)))
	}
}

func TestHeadline(t *testing.T) {
	const sha = "0123456789abcdef"
	run := events.CommandRun{Purpose: events.ForTrain, Commit: sha, Result: events.Red, WallMS: 1260}
	timedOut, unbuilt := run, run
	timedOut.Result, timedOut.Cause, unbuilt.Unbuilt = events.CouldNotRun, events.CauseTimeout, true
	for _, c := range []struct {
		story events.StoryID
		data  events.Data
		want  string
	}{
		{"S-1", events.Applied{Commit: sha}, "S-1: landed as 0123456"},
		{"S-1", events.Refusal{Defects: []string{"one", "two\nwith detail"}}, "S-1: refused: one; two"},
		{"S-1", events.Paused{}, "S-1: paused by ann"},
		{"S-1", events.Contest{Paths: []string{"a.go", "b.go"}}, "S-1: contest: it conflicts with the base in a.go, b.go"},
		{"", events.Paused{Stage: events.StagePlan}, "stage plan paused by ann"},
		{"", events.Approval{Gate: events.PRDApproval, Subject: "P-1", Target: sha}, "P-1: 0123456 approved at the prd gate by ann"},
		{"", events.Escalate{Subject: "P-1", Reason: events.ReasonQuestion, Message: "who?"}, "P-1: escalated (question): who?"},
		{"", events.GateResult{CommandRun: run}, "gate for train: red at 0123456 in 1.3s"},
		{"", events.GateResult{CommandRun: unbuilt}, "gate for train: red (does not build) at 0123456 in 1.3s"},
		{"", events.GateResult{CommandRun: timedOut}, "gate for train: could-not-run (timeout) at 0123456 in 1.3s"},
		{"", events.GateResult{CommandRun: run, Reused: true, From: 7}, "gate for train: green at 0123456, reused from event 7"},
		{"", events.BaseChecked{Base: events.Tip{Commit: sha}, Cause: events.CauseSetup}, "gate.setup fails on the base at 0123456"},
		{"", events.TrainGated{Train: "t1", Green: 2}, "train t1 gated: 2 stories can land"},
		{"", events.TrainGated{Train: "t1", Green: 1, Blame: &events.Blame{Story: "S-2"}}, "train t1 is red because of S-2; 1 story before it can land"},
		{"", events.PullSeen{Number: 4, Commit: sha, State: events.PullOpen, Failed: []string{"lint"}}, "pull request 4 for 0123456 is open; failed lint"},
		{"", events.StepResult{Step: events.StepDeploy, Result: events.Red, Exit: 3, WallMS: 20}, "deploy failed (exit 3) in 20ms"},
		{"", events.Waiting{}, "the wait is over"},
	} {
		assert.Equal(t, c.want, Headline(events.Event{Story: c.story, Actor: "ann", Data: c.data}))
	}
}
