package evidence

import (
	"slices"

	"landfall/events"
)

// This file has the handoff for a slow gate, which is narrowed to the candidate's own tests. Wherever those cannot
// decide, the whole gate is asked for.

// ruleWithoutGate runs the own tests until they have passed or failed for certain. They are refused only if the same
// selection passes on the base, since tests that are run alone may behave differently.
func (f Findings) ruleWithoutGate() Ruling {
	selection := f.Tests()
	if len(selection) == 0 {
		selection = f.Writes[:1] // This selects no test, and leaves the rest of the command, such as a linter.
	}
	var tally Tally
	for _, run := range f.Runs[events.ForOwnTests] {
		tally = tally.WithRun(run, 0, f.Flakes)
	}
	last, tried := f.last(events.ForOwnTests)
	onBase, triedBase := f.last(events.ForSelectionOnBase)
	switch {
	case tally.Green():
		return f.ruleOnOwnRun(last)
	case !tried, tally.Passed && !tally.Settled():
		return need(events.ForOwnTests, selection...)
	case tally.Passed, redWithoutFailure(last), triedBase && !isGreen(onBase):
		return need(events.ForCandidate)
	case !triedBase:
		return need(events.ForSelectionOnBase, selection...)
	case !tally.Red():
		return need(events.ForOwnTests, selection...)
	default:
		return Ruling{Defect: CheckDefect(last.CommandRun)}
	}
}

// redWithoutFailure reports whether a command failed although its runner reported no failure, as under a coverage threshold.
func redWithoutFailure(run Run) bool {
	return isRed(run) && run.Report.Reported() && !slices.ContainsFunc(run.Report.Results, failedOrNotLoaded)
}

// ruleOnOwnRun goes on from a green run of the own tests. Any test may use a helper, or a fixture that was there before,
// so a change to those needs the whole suite.
func (f Findings) ruleOnOwnRun(own Run) Ruling {
	results := own.Report.Results
	affectsOthers := func(file TestFile) bool {
		switch {
		case file.Inline, hasNamedTest(file.Path, results):
			return false
		case file.Deleted:
			return !hasNamedTest(file.Path, f.Base.Results)
		default:
			return !file.New || !isData(file.Path, f.Base)
		}
	}
	switch {
	case len(f.Files) == 0:
		return Ruling{Ground: events.GateOnly}
	case !own.Report.Reported(), own.Report.Problem != "", slices.ContainsFunc(f.Files, affectsOthers), len(f.Tests()) > 0 && len(results) == 0:
		return need(events.ForCandidate)
	default:
		return f.ruleByNames(own)
	}
}
