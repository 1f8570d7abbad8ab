package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"landfall/events"
	"landfall/internal/term"
	"landfall/projections"
	"landfall/projections/wording"
)

// This file formats what several commands print.

func cells(texts ...string) []term.Cell {
	row := make([]term.Cell, len(texts))
	for i, text := range texts {
		row[i].Text = text
	}
	return row
}

func headings(texts ...string) []term.Cell {
	row := cells(texts...)
	for i := range row {
		row[i].Tone = term.Faint
	}
	return row
}

// routineEvents are left out of progress and of a story's history. The view of the lanes, or the event that follows,
// says the same.
var routineEvents = []events.Type{
	events.Opened{}.Type(), events.Configured{}.Type(), events.Started{}.Type(), events.Spawned{}.Type(),
	events.SwapIntent{}.Type(), events.Swapped{}.Type(),
}

func toneOf(e events.Event) term.Tone {
	switch d := e.Data.(type) {
	case events.Applied, events.Reverted:
		return term.Good
	case events.Escalate, events.ApprovalRequested:
		return term.Bad
	case events.Refusal, events.Failure, events.Contest, events.Flake, events.TrainReturned:
		return term.Warn
	case events.Verdict:
		if d.Verdict == events.Reject {
			return term.Warn
		}
	case events.TrainGated:
		if d.Blame != nil || d.Hold != nil {
			return term.Warn
		}
	}
	return term.Normal
}

func resultTone(result events.Result) term.Tone {
	if result == events.Green {
		return term.Good
	}
	return term.Bad
}

func (a *app) printAttention(attention []projections.Attention, now time.Time) {
	if len(attention) == 0 {
		return
	}
	a.out.Line(term.Strong, "Needs a person")
	for _, item := range attention {
		a.out.Line(term.Warn, "  "+strings.TrimSpace(fmt.Sprintf("%s %s, for %s", string(item.Story)+item.Subject, item.Code, term.Age(now.Sub(item.Since)))))
		// A message may end with an excerpt. That begins with the failure if one was found, and else it is likely at the end.
		const first, last = 6, 4
		lines := strings.Split(strings.TrimSpace(item.Message), "\n")
		if len(lines) > first+last+1 {
			lines = slices.Concat(lines[:first], []string{"[…]"}, lines[len(lines)-last:])
		}
		a.out.Indented(4, term.Normal, strings.Join(lines, "\n"))
		a.out.Indented(4, term.Strong, "$ "+item.Command)
	}
	a.out.Linef("")
}

// laneRows returns a table row for each lane. A job that runs on another machine is shown with that machine's name.
func laneRows(lanes []projections.LaneStatus) (rows [][]term.Cell) {
	here, _ := os.Hostname()
	for _, lane := range lanes {
		doing := term.Cell{Text: "idle: " + wording.FirstLine(lane.Idle), Tone: term.Faint}
		if lane.Running > 0 {
			jobs := make([]string, len(lane.Jobs))
			for i, job := range lane.Jobs {
				jobs[i] = strings.TrimSpace(string(job.Kind) + " " + string(job.Story))
				if job.Machine != here {
					jobs[i] += " on " + job.Machine
				}
			}
			doing = term.Cell{Text: wording.List(jobs)}
		}
		rows = append(rows, []term.Cell{{Text: string(lane.Name)}, {Text: fmt.Sprintf("%d/%d", lane.Running, lane.Ceiling)}, doing})
	}
	return rows
}

// storyRows returns a table row for each story. If now is zero, it leaves out how long each has waited.
func storyRows(stories []projections.StoryView, now time.Time) (rows [][]term.Cell) {
	const titleWidth = 40
	for _, st := range stories {
		tone, doing := term.Warn, ""
		switch st.State {
		case projections.Landed:
			tone, doing = term.Good, "as "+st.Commit.Short()
		case projections.Active:
			tone = term.Normal
		case projections.Held, projections.Done, projections.Cancelled:
			tone = term.Faint
		default:
		}
		if st.Reason != nil {
			doing = wording.FirstLine(st.Reason.Message)
			if !now.IsZero() {
				doing += " (" + term.Age(now.Sub(st.Reason.Since)) + ")"
			}
		}
		rows = append(rows, []term.Cell{
			{Text: string(st.ID)}, {Text: string(st.State), Tone: tone}, {Text: term.Clip(st.Title, titleWidth)}, {Text: doing, Tone: term.Faint},
		})
	}
	return rows
}

// storyCounts returns a sentence with the number of stories in each state.
func storyCounts(status projections.Status) string {
	if status.Base.Commit == "" {
		return "The board has not been read yet."
	}
	stories := status.Stories
	if len(stories) == 0 {
		return "The board has no story: write one with `landfall story new`."
	}
	counts := map[projections.StoryState]int{}
	for _, st := range stories {
		counts[st.State]++
	}
	var parts []string
	for _, state := range []projections.StoryState{
		projections.Landed, projections.Done, projections.Active, projections.Held, projections.AwaitingApproval,
		projections.Escalated, projections.Blocked, projections.Paused, projections.Cancelled,
	} {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	return wording.Count(len(stories), "story") + ": " + strings.Join(parts, ", ") + "."
}
