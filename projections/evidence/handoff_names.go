package evidence

import (
	"cmp"
	"path"
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

// This file has the handoff table for a gate whose runner names its tests.

func (f Findings) ruleByNames(whole Run) Ruling {
	tests, report := f.Tests(), whole.Report
	if report.Problem != "" && !f.Exempt {
		// The cause may be in another test, which RuleOnOldTests deals with.
		alone, tried := f.last(events.ForOwnTests)
		if !tried {
			return need(events.ForOwnTests, tests...)
		}
		report = alone.Report
	}
	own := inFiles(report.Results, tests)
	passed := withOutcome(own, events.TestPassed)
	switch failing := f.failingUnnoticed(own); {
	case len(failing) > 0:
		return Ruling{Defect: "a test fails with your change, although `" + whole.Command + "` exits 0\n" + Failures(failing)}
	case f.Exempt:
		return Ruling{Ground: events.GateOnly}
	case len(passed) > 0:
		ruling := f.ruleOnOwnTests(passed)
		if ruling.Defect != "" && slices.ContainsFunc(tests, func(file string) bool { return !hasNamedTest(file, own) }) {
			// A changed golden file or helper may be used by a test in another file.
			if wider := f.ruleOnFixtures(report); wider.Need != nil || wider.Ground == events.FailingFirst {
				return wider
			}
		}
		return ruling
	case report.Problem != "" && report.Problem != f.Base.Problem:
		return Ruling{Defect: "no test of yours was seen to pass, because " + report.Problem}
	case len(own) > 0:
		return Ruling{Defect: neverRunDefect(tests, "the runner skips them all")}
	case len(withOutcome(report.Results, events.TestPassed)) == 0:
		return Ruling{Defect: neverRunDefect(tests, "`"+whole.Command+"` exits 0, but no test was seen to pass")}
	default:
		return f.ruleOnFixtures(report)
	}
}

// failingUnnoticed returns the tests that fail in a green run, unless a retry passed or they fail on the base too.
func (f Findings) failingUnnoticed(results []events.TestResult) []events.TestResult {
	now, before := indexOf(results), indexOf(f.Base.Results)
	return filter(results, func(r events.TestResult) bool {
		return failedOrNotLoaded(r) && now.of(r.Test).passed == 0 && before.of(r.Test).failed == 0
	})
}

// hasNamedTest reports whether one of the results is of a named test in a file.
func hasNamedTest(file string, results []events.TestResult) bool {
	return slices.ContainsFunc(results, func(r events.TestResult) bool { return r.File == file && r.Name != "" })
}

// isData reports whether a file is in another language than every test of a report.
func isData(file string, report events.TestReport) bool {
	return !slices.ContainsFunc(report.Results, func(r events.TestResult) bool { return r.File != "" && path.Ext(r.File) == path.Ext(file) })
}

// ruleOnOwnTests runs the tests that passed in the candidate's test files on the base.
func (f Findings) ruleOnOwnTests(passed []events.TestResult) Ruling {
	files := placesOf(passed)
	runs := filter(f.Runs[events.ForTestsOnBase], func(run Run) bool { return len(run.Selection) > 0 })
	again := need(events.ForTestsOnBase, files...)
	// A selection that ran nothing may have been misunderstood by the command, so the whole suite is asked instead.
	if len(runs) > 0 && runs[0].Result == events.Green && len(inFiles(runs[0].Report.Results, files)) == 0 {
		runs, again = f.wholeRunsOnBase(), need(events.ForTestsOnBase)
	}
	if ruling, decided := f.ruleOnFailures(passed, runs, again); decided {
		ruling.Own = again.Need.Select
		return ruling
	}
	last := runs[len(runs)-1]
	if !f.someNotRun(passed, last.Report) {
		return Ruling{Defect: passesDefect(files)}
	}
	return Ruling{Ground: events.NoBaseOpinion, Own: again.Need.Select, Caveats: stoppedEarly(last)}
}

// ruleOnFixtures handles a candidate in whose test files no runner has found a test. Its own tests are then the whole suite.
func (f Findings) ruleOnFixtures(report events.TestReport) Ruling {
	if f.candidateRun().Purpose == events.ForOwnTests {
		return need(events.ForCandidate)
	}
	tests, runs := f.Tests(), f.wholeRunsOnBase()
	if ruling, decided := f.ruleOnFailures(withOutcome(report.Results, events.TestPassed), runs, need(events.ForTestsOnBase)); decided {
		return ruling
	}
	last := runs[len(runs)-1]
	counts := last.Report.Counts()
	onlyNewCode := f.allNew() && !slices.ContainsFunc(tests, func(file string) bool { return isData(file, report) })
	switch {
	case last.Result != events.Green && counts.Passed > 0 && counts.Failed+counts.NotLoaded == 0 && !last.Direct:
		return Ruling{Ground: events.NoBaseOpinion, Caveats: []string{
			"the gate fails twice on the base after its test runner has passed, so the failure has no name and may be a linter's",
		}}
	case onlyNewCode && len(gained(f.Base, report)) == 0:
		return Ruling{Defect: neverRunDefect(tests, "the runner reports no test in them")}
	case counts.NotLoaded > 0, last.Result != events.Green && len(last.Report.Results) == 0:
		return Ruling{Ground: events.NoBaseOpinion, Caveats: stoppedEarly(last)}
	default:
		return Ruling{Defect: "the runner reports no test in " + wording.List(tests) + ", and with those files every test passes without the change: " +
			"add a test that fails on the base, where the test runner collects it"}
	}
}

func (f Findings) wholeRunsOnBase() []Run {
	return filter(f.Runs[events.ForTestsOnBase], func(run Run) bool { return len(run.Selection) == 0 })
}

// ruleOnFailures looks for a test that passed at the candidate and fails in two runs on the base. If it decides nothing,
// there is at least one run, and the last one can be believed.
func (f Findings) ruleOnFailures(passed []events.TestResult, runs []Run, again Ruling) (_ Ruling, decided bool) {
	if len(runs) == 0 {
		return again, true
	}
	atCandidate := indexOf(passed)
	failures := func(run Run) []events.TestResult {
		here := indexOf(run.Report.Results)
		return filter(run.Report.Results, func(r events.TestResult) bool {
			return r.Outcome == events.TestFailed && here.of(r.Test).passed < atCandidate.of(r.Test).passed
		})
	}
	first := failures(runs[0])
	earlier := indexOf(first)
	repeated := func(run Run) []events.TestResult {
		return filter(failures(run), func(r events.TestResult) bool { return earlier.of(r.Test).failed > 0 })
	}
	// A slow run is repeated with only the tests that failed. They may pass alone, so that counts only if they fail.
	if len(runs) == 1 && isSlow(runs[0]) {
		again.Need.Only = testsOf(inFiles(first, again.Need.Select))
	}
	runs = filter(runs, func(run Run) bool { return len(run.Only) == 0 || len(repeated(run)) > 0 })
	last := runs[len(runs)-1]
	second := failures(last)
	counts := last.Report.Counts()
	unexplained := last.Result != events.Green && counts.NotLoaded == 0 && (counts.Passed == 0 || len(last.Selection) == 0)
	if len(runs) == 1 {
		return again, len(first) > 0 || unexplained || hungOrCrashed(last)
	}
	switch twice := repeated(last); {
	case len(twice) > 0:
		// New tests come first, since they are the ones that the story is about.
		old := indexOf(f.Base.Results)
		slices.SortStableFunc(twice, func(a, b events.TestResult) int {
			return cmp.Compare(min(old.of(a.Test).ran(), 1), min(old.of(b.Test).ran(), 1))
		})
		return Ruling{Ground: events.FailingFirst, FailedOnBase: twice}, true
	case hungOrCrashed(last):
		return Ruling{Defect: unfinishedDefect(f.Tests(), last)}, true
	case len(first)+len(second) > 0 && counts.NotLoaded == 0, runs[0].Result == events.Green && last.Result != events.Green:
		return Ruling{Defect: flakeDefect(f.Tests())}, true
	default:
		return Ruling{}, false
	}
}

// someNotRun reports whether the base could not run some of the candidate's tests: none in a file, or not a new one.
// It counts the tests of each file, because a name can differ from run to run.
func (f Findings) someNotRun(passed []events.TestResult, onBase events.TestReport) bool {
	there, old := indexOf(onBase.Results), indexOf(f.Base.Results)
	wanted, got := countByPlace(passed), countByPlace(filter(onBase.Results, hasRun))
	return slices.ContainsFunc(passed, func(r events.TestResult) bool {
		n := got[r.Place()]
		return n == 0 || n < wanted[r.Place()] && there.of(r.Test).ran() == 0 && old.of(r.Test).ran() == 0
	})
}

// stoppedEarly returns the caveat for a run on the base that failed before any runner could say why.
func stoppedEarly(run Run) []string {
	if run.Result == events.Green || len(run.Report.Results) > 0 {
		return nil
	}
	return []string{"on the base, the command fails before it runs a test"}
}
