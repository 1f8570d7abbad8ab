package evidence

import (
	"fmt"
	"strings"

	"landfall/events"
	"landfall/projections/wording"
)

// This file puts a handoff into words, once for the judge, `check`, `audit`, the dashboard and pull requests.

// A Point is one thing that a handoff shows.
type Point struct {
	Text string `json:"text"`
	// Detail is output, names or code that the candidate wrote. It may have many lines.
	Detail string `json:"detail,omitempty"`
	// Weak is set if it deserves a closer look.
	Weak bool `json:"weak,omitempty"`
}

// Points returns what a handoff shows beyond its ground and its runs.
func Points(h events.Handoff) (points []Point) {
	add := func(weak bool, text, detail string) { points = append(points, Point{text, detail, weak}) }
	if n := h.FailedOnBase.Count; n > 0 {
		add(false, wording.Count(n, "test")+" failed twice without the change", describeTests(h.FailedOnBase, false))
	} else if run, ok := lastRun(h, events.ForTestsOnBase); ok && run.Excerpt != "" && h.Ground == events.FailingFirst {
		add(false, "without the change, the tests fail", run.Excerpt)
	} else if h.Ground == events.NoBaseOpinion {
		add(false, "without the change, the tests cannot be loaded or are not run", run.Excerpt)
	}
	_, validated := lastRun(h, events.ForCandidate)
	if _, own := lastRun(h, events.ForOwnTests); own && !validated {
		add(false, "the gate is slow, so the whole suite is left to its train", "")
	}
	if m := h.Mutation; m != nil {
		survivors := m.With(events.MutantSurvived)
		add(len(survivors) > 0 || len(m.With(events.MutantKilled)) == 0, DescribeMutation(*m), describeSurvivors(survivors))
	}
	if h.Lost.Count > 0 {
		add(true, lostHeading(h.Lost), describeTests(h.Lost.TestList, true))
	}
	if detail, fail := failingOldTests(h); fail {
		add(true, "as they were before the change, the old tests FAIL with it", detail)
	} else if len(h.ChangedTests) > 0 && h.Lost.Count == 0 {
		add(false, "it changes existing tests, which still pass as they were", strings.Join(h.ChangedTests, "\n"))
	}
	if n := h.Removed.Count; n > 0 {
		add(true, "it removes, renames or skips "+wording.Count(n, "existing test")+" that would still pass", describeTests(h.Removed, true))
	}
	for _, caveat := range h.Caveats {
		add(true, "caveat: "+caveat, "")
	}
	return points
}

// HoldPoint returns what a train has found about a story that it holds.
func HoldPoint(h events.Hold) Point {
	return Point{Text: lostHeading(h.Lost), Detail: describeTests(h.Lost.TestList, true), Weak: true}
}

// failingOldTests reports whether tests that remain fail in their old form, and returns their names and output.
func failingOldTests(h events.Handoff) (detail string, fail bool) {
	if h.OldFailing.Count > 0 {
		return describeTests(h.OldFailing, true), true
	}
	old, ran := lastRun(h, events.ForOldTests)
	named := old.Tests != nil && old.Tests.Passed+old.Tests.Failed+old.Tests.NotLoaded > 0
	return old.Excerpt, ran && !named && old.Result != events.Green
}

func lastRun(h events.Handoff, purpose events.Purpose) (last events.CommandRun, found bool) {
	for _, run := range h.Runs {
		if run.Purpose == purpose {
			last, found = run, true
		}
	}
	return last, found
}

func describeTests(list events.TestList, withOutcome bool) string {
	var lines []string
	for _, r := range list.First {
		line := r.String()
		if withOutcome {
			line += " (" + string(r.Outcome) + ")"
		}
		if r.Output != "" {
			line += "\n    " + strings.ReplaceAll(r.Output, "\n", "\n    ")
		}
		lines = append(lines, line)
	}
	if more := list.Count - len(list.First); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n")
}

func describeSurvivors(survivors []events.Mutant) string {
	var lines []string
	for _, m := range survivors {
		after := "  + " + strings.TrimSpace(m.After)
		if strings.TrimSpace(m.After) == "" {
			after = "  (deleted)"
		}
		lines = append(lines, fmt.Sprintf("the tests still pass with this edit to %s:%d", m.Path, m.Line), "  - "+strings.TrimSpace(m.Before), after)
	}
	return strings.Join(lines, "\n")
}

func lostHeading(lost events.LostTests) string {
	if lost.Count == 1 {
		return "1 of the existing tests no longer runs (" + lost.Why + ")"
	}
	return fmt.Sprintf("%d of the existing tests no longer run (%s)", lost.Count, lost.Why)
}

// DescribeLost names lost tests in one line. It returns "" if there are none.
func DescribeLost(lost events.LostTests) string {
	const most = 5
	if lost.Count == 0 {
		return ""
	}
	var names []string
	for _, r := range lost.First[:min(len(lost.First), most)] {
		names = append(names, wording.FirstLine(r.String()))
	}
	if more := lost.Count - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return lostHeading(lost) + ": " + strings.Join(names, "; ")
}

// WhyApproval says why a candidate itself needs a person's approval, given what DescribeLost says and its protected files.
// It returns "" if it needs none.
func WhyApproval(lostTests string, protected []string) string {
	if len(protected) == 0 {
		return lostTests
	}
	return strings.TrimSuffix("it changes protected files: "+wording.List(protected)+"; "+lostTests, "; ")
}
