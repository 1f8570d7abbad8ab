// Package explain turns recorded events into what people and agents read: a
// line for each event, a story's attempts, outputs and timeline, the audit of a
// landing, and the documents of a plan. It decides nothing, and changes no state.
//
// A State holds the sequence numbers of events, not the events. So most views
// take two steps: one function copies the numbers out of the State, the caller
// reads those events from the log, and a second function builds the view.
package explain

import (
	"cmp"
	"fmt"
	"strings"

	"landfall/events"
	"landfall/projections/evidence"
	"landfall/projections/wording"
)

// Headline returns Describe's line, prefixed with the story, plan or role that the event is about.
func Headline(e events.Event) string {
	if about := cmp.Or(string(e.Story), targetName(e.Data)); about != "" {
		return about + ": " + Describe(e)
	}
	return Describe(e)
}

// targetName returns the plan, role or other name that an escalation or a decision is about, if it is not about a
// story.
func targetName(data events.Data) string {
	switch d := data.(type) {
	case events.Escalate:
		return d.Subject
	case events.ApprovalRequested:
		return d.Subject
	case events.Approval:
		return d.Subject
	case events.Rejection:
		return d.Subject
	default:
		return ""
	}
}

// Describe says in one line what an event records. The line may quote users and agents, so the caller must escape it
// for wherever it is shown.
func Describe(e events.Event) string {
	for _, describe := range []func(events.Event) string{
		describeFleet, describeStory, describeTrain, describePersonEvent,
		describePlan, describeRetro, describeRelease, describeChannel, describeForge,
	} {
		if text := describe(e); text != "" {
			return wording.FirstLine(text)
		}
	}
	return string(e.Type())
}

// DescribeRun returns the purpose, result and duration of a run in one line.
func DescribeRun(run events.CommandRun) string {
	result := string(run.Result)
	if run.Cause != "" {
		result += " (" + string(run.Cause) + ")"
	} else if run.Unbuilt {
		result += " (does not build)"
	}
	if run.Cause == events.CauseSetup {
		run.WallMS += run.SetupMS
	}
	text := fmt.Sprintf("%s: %s at %s in %s", run.Purpose, result, run.Commit.Short(), wording.Millis(run.WallMS))
	if run.Tests != nil {
		text += "; " + DescribeTests(*run.Tests)
	}
	if len(run.Refused) > 0 {
		text += "; the sandbox refused " + wording.List(run.Refused)
	}
	if run.Beside != nil {
		text += "; run alone, after it had failed beside other runs"
	}
	return text
}

// DescribeTests returns what the test runners said of a run, in one line.
func DescribeTests(c events.TestCounts) string {
	text := fmt.Sprintf("%s: %d passed", wording.List(c.Runners), c.Passed)
	for _, more := range []struct {
		n    int
		what string
	}{{c.Failed, "failed"}, {c.Skipped, "skipped"}, {c.NotLoaded, "not loaded"}} {
		if more.n > 0 {
			text += fmt.Sprintf(", %d %s", more.n, more.what)
		}
	}
	if c.Problem != "" {
		text += "; " + wording.FirstLine(c.Problem)
	}
	return text
}

func describeFleet(e events.Event) string {
	switch d := e.Data.(type) {
	case events.Opened:
		return fmt.Sprintf("log %s opened, format %d", d.Log, d.Format)
	case events.Configured:
		return "policy recorded"
	case events.Observed:
		return fmt.Sprintf("the base is at %s, %s changed", d.Base.Commit.Short(), wording.Count(len(d.Cards)+len(d.Removed), "board file"))
	case events.Preflight:
		if d.Fault != nil {
			return "preflight fails: " + d.Fault.Message
		}
		return "preflight passes again"
	case events.TranscriptsDropped:
		return fmt.Sprintf("%s from before %s dropped by %s", wording.Count(len(d.Blobs), "transcript"), d.Before.UTC().Format("2006-01-02 15:04 MST"), e.Actor)
	case events.Gap:
		return d.Reason
	case events.Started:
		return fmt.Sprintf("%s started on %s", d.Kind, d.Machine)
	case events.Spawned:
		return fmt.Sprintf("the worker is process %d", d.PID)
	case events.Waiting:
		return cmp.Or(d.Message, "the wait is over")
	case events.Failure:
		return fmt.Sprintf("fault (%s): %s", d.Kind, d.Message)
	case events.Interrupted:
		return "interrupted: " + d.Reason
	case events.BaseChecked:
		if d.NoHooks {
			return "the base is green at " + d.Base.Commit.Short() + " only without the test runners' hooks"
		}
		if d.Green {
			return "the base is green at " + d.Base.Commit.Short()
		}
		if d.Cause == events.CauseSetup {
			return "gate.setup fails on the base at " + d.Base.Commit.Short()
		}
		return "the base is red at " + d.Base.Commit.Short()
	case events.Recheck:
		return "a retry of whatever has failed was requested"
	default:
		return ""
	}
}

func describeStory(e events.Event) string {
	switch d := e.Data.(type) {
	case events.Dispatch:
		return fmt.Sprintf("dispatched in %s on %s: %s", e.Wave, d.Base.Short(), d.Contract.Title)
	case events.Receipt:
		text := fmt.Sprintf("turn %s after %s with %s on %s", d.Ending, wording.Millis(d.WallMS), wording.Count(len(d.Commits), "commit"), d.Branch)
		if d.Detail != "" {
			text += ": " + d.Detail
		}
		return text
	case events.Handoff:
		return fmt.Sprintf("handoff of %s, ground %s, %s", d.Commit.Short(), d.Ground, wording.Count(len(d.Writes), "file"))
	case events.Refusal:
		return "refused: " + strings.Join(d.Defects, "; ")
	case events.Replayed:
		return fmt.Sprintf("replayed on %s as %s, because its own base is red, outdated or rewritten, or a git filter now covers its files",
			d.Base.Commit.Short(), d.Commit.Short())
	case events.Verdict:
		return fmt.Sprintf("verdict %s on %s: %s", d.Verdict, d.Commit.Short(), d.Reason)
	case events.StandingTask:
		return "commit " + d.Commit.Short() + " names this open story"
	default:
		return ""
	}
}

func describeTrain(e events.Event) string {
	switch d := e.Data.(type) {
	case events.GateResult:
		if d.Reused {
			return fmt.Sprintf("gate for %s: green at %s, reused from event %d", d.Purpose, d.Commit.Short(), d.From)
		}
		return "gate for " + DescribeRun(d.CommandRun)
	case events.Flake:
		text := "flaky: " + d.Commit.Short() + " passed once and failed once"
		if len(d.Tests) > 0 {
			text += ", in " + wording.FirstLine(d.Tests[0].String())
		}
		if len(d.Tests) > 1 {
			text += fmt.Sprintf(" and %d more", len(d.Tests)-1)
		}
		return text
	case events.TrainBuilt:
		return fmt.Sprintf("train %s built on %s with %s", d.Train, d.Base.Commit.Short(), wording.List(storiesOf(d.Cars)))
	case events.Contest:
		if d.Refused != "" {
			return "contest: " + d.Refused
		}
		if d.Rewritten {
			return "contest: it must be replayed, because the base was rewritten or a git filter now covers its files"
		}
		return "contest: it conflicts with the base in " + wording.List(d.Paths)
	case events.TrainGated:
		if d.Hold != nil {
			return fmt.Sprintf("train %s holds %s for a person, and %s before it can land: %s",
				d.Train, d.Hold.Story, wording.Count(d.Green, "story"), evidence.DescribeLost(d.Hold.Lost))
		}
		if d.Blame != nil {
			return describeBlame(d)
		}
		return fmt.Sprintf("train %s gated: %s can land", d.Train, wording.Count(d.Green, "story"))
	case events.TrainReturned:
		return fmt.Sprintf("train %s goes back to integration: %s", d.Train, d.Reason)
	case events.SwapIntent:
		return fmt.Sprintf("train %s is to move the base from %s to %s", d.Train, d.From.Short(), d.To.Commit.Short())
	case events.Swapped:
		return fmt.Sprintf("train %s moved the base", d.Train)
	case events.SwapLost:
		if d.Blamed {
			return fmt.Sprintf("train %s is turned down because of this story: %s", d.Train, d.Reason)
		}
		return fmt.Sprintf("train %s could not move the base: %s", d.Train, d.Reason)
	case events.Applied:
		return "landed as " + d.Commit.Short()
	case events.Reverted:
		return fmt.Sprintf("landing %s reverted by %s", d.Landing.Short(), d.Commit.Short())
	case events.BoardAdvanced:
		return "board updated for " + wording.List(d.Stories)
	default:
		return ""
	}
}

func describeBlame(d events.TrainGated) string {
	text := fmt.Sprintf("train %s is red because of %s", d.Train, d.Blame.Story)
	if d.Blame.Race {
		text = fmt.Sprintf("train %s is red because %s passes alone but fails with newer work", d.Train, d.Blame.Story)
	}
	if d.Green > 0 {
		text += "; " + wording.Count(d.Green, "story") + " before it can land"
	}
	return text
}

func storiesOf(cars []events.Car) (ids []events.StoryID) {
	for _, car := range cars {
		ids = append(ids, car.Story)
	}
	return ids
}

func describePersonEvent(e events.Event) string {
	stage := func(stage events.Stage) string {
		if stage == "" {
			return ""
		}
		return "stage " + string(stage) + " "
	}
	switch d := e.Data.(type) {
	case events.Escalate:
		return fmt.Sprintf("escalated (%s): %s", d.Reason, d.Message)
	case events.ApprovalRequested:
		return fmt.Sprintf("%s waits at the %s gate: %s", events.SHA(d.Target).Short(), d.Gate, d.Message)
	case events.Approval:
		text := fmt.Sprintf("%s approved at the %s gate by %s", events.SHA(d.Target).Short(), d.Gate, e.Actor)
		if d.Tag != "" {
			text += ", to be tagged " + d.Tag
		}
		return text
	case events.Rejection:
		return fmt.Sprintf("%s rejected by %s: %s", events.SHA(d.Target).Short(), e.Actor, d.Reason)
	case events.Answer:
		return fmt.Sprintf("answered by %s: %s", e.Actor, d.Text)
	case events.Cancelled:
		return "cancelled by " + string(e.Actor)
	case events.Paused:
		return stage(d.Stage) + "paused by " + string(e.Actor)
	case events.Resumed:
		return stage(d.Stage) + "resumed by " + string(e.Actor)
	case events.RevertRequested:
		return fmt.Sprintf("revert of %s requested by %s", d.Landing.Short(), e.Actor)
	default:
		return ""
	}
}
