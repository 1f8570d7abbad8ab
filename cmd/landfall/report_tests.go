package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"landfall/internal/term"
	"landfall/projections"
	"landfall/projections/report"
	"landfall/projections/wording"
)

// maxFlakyNamed is how many flaky tests a status names.
const maxFlakyNamed = 3

var testUses = map[projections.TestUse]string{
	projections.TestsOfBase: "the base", projections.TestsOfCulprits: "finding culprits",
	projections.SavedBySelection: "running only some tests", projections.SavedByTrains: "stories sharing a train",
	projections.SavedBySetup: "runs sharing a set-up",
}

func describeUse(use projections.TestUse) string { return cmp.Or(testUses[use], string(use)) }

// roughTime returns milliseconds as a length of time, to the second once it is longer than that.
func roughTime(ms int64) string {
	wall := time.Duration(ms) * time.Millisecond
	if wall > time.Second {
		wall = wall.Round(time.Second)
	}
	return wall.String()
}

func percent(part, whole int64) string { return fmt.Sprintf("%d%%", 100*part/max(whole, 1)) }

func testTimeSection(r report.Report) reportSection {
	t, s := r.Tests, reportSection{title: "Where the test time went", intro: "No test ran."}
	if len(t.Spent) > 0 {
		s.intro = fmt.Sprintf("%s in all.", roughTime(t.SpentMS))
	}
	if r.Landings > 0 && t.GateMS > 0 {
		s.intro += fmt.Sprintf(" For each landing, that is as long as %.2f runs of the whole gate, which takes %s.",
			float64(t.SpentMS)/float64(t.GateMS)/float64(r.Landings), roughTime(t.GateMS))
	}
	spent := [][]term.Cell{headings("spent on", "runs", "time", "share")}
	for _, share := range t.Spent {
		spent = append(spent, cells(describeUse(share.Use), fmt.Sprint(share.Count), roughTime(share.WallMS), percent(share.WallMS, t.SpentMS)))
	}
	s.addTable(spent)
	saved := [][]term.Cell{headings("saved by", "runs avoided", "about")}
	for _, share := range t.Saved {
		saved = append(saved, cells(describeUse(share.Use), fmt.Sprint(share.Count), roughTime(share.WallMS)))
	}
	s.addTable(saved)
	return s
}

func flakySection(r report.Report) reportSection {
	s := reportSection{title: "Flaky tests", intro: "Each has both passed and failed on one tree."}
	rows := [][]term.Cell{headings("test", "flakes", "further runs", "time")}
	for _, f := range r.Tests.Flaky {
		rows = append(rows, cells(flakyName(f), fmt.Sprint(f.Flakes), fmt.Sprint(f.Cost.Count), roughTime(f.Cost.WallMS)))
	}
	s.addTable(rows)
	return s
}

func flakyName(f projections.FlakyTest) string {
	return cmp.Or(wording.FirstLine(f.String()), "(a failure that no runner named)")
}

// printTestTime prints the lines of a status about the last day's tests.
func (a *app) printTestTime(t projections.TestTimeView) {
	if len(t.Spent) == 0 {
		return
	}
	var shares, flaky []string
	for _, share := range t.Spent {
		shares = append(shares, describeUse(share.Use)+" "+roughTime(share.WallMS))
	}
	line := fmt.Sprintf("Test time in the last day: %s (%s).", roughTime(t.SpentMS), strings.Join(shares, ", "))
	if t.SavedMS > 0 {
		line += " About " + roughTime(t.SavedMS) + " was saved."
	}
	a.out.Line(term.Faint, line)
	for _, f := range t.Flaky[:min(len(t.Flaky), maxFlakyNamed)] {
		flaky = append(flaky, flakyName(f))
	}
	if len(flaky) > 0 {
		a.out.Line(term.Warn, "Flaky: "+strings.Join(flaky, "; ")+". `landfall report` lists them with their cost.")
	}
}
