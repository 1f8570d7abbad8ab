package evidence

import (
	"slices"
	"time"

	"landfall/events"
)

// This file says when fewer tests than the whole suite may be run, and which.

const (
	// slowFiles is the time from which it pays to ask for tests by name, and not only by file.
	slowFiles = 2 * time.Second
	// maxByName bounds the tests that are asked for by name.
	maxByName = 50
	// maxSuspectFiles bounds the files whose failures are traced to a story. One failure is enough to find one.
	maxSuspectFiles = 3
)

// SelectsByHooks reports whether the runners of a report can be narrowed to some files with no command of the user's.
func SelectsByHooks(report events.TestReport) bool {
	return report.Problem == "" && !slices.Contains(report.Runners, events.RunnerJUnit) &&
		slices.ContainsFunc(report.Results, func(r events.TestResult) bool { return r.File != "" })
}

func isSlow(run Run) bool { return run.WallMS > slowFiles.Milliseconds() }

// testsOf returns the tests to ask for by name. It returns none, which asks for whole files, if they are too many.
func testsOf(results []events.TestResult) []events.Test {
	if tests := distinctTests(results); len(tests) <= maxByName {
		return tests
	}
	return nil
}

func distinctTests(results []events.TestResult) (tests []events.Test) {
	seen := map[events.Test]bool{}
	for _, r := range results {
		if !seen[r.Test] {
			seen[r.Test], tests = true, append(tests, r.Test)
		}
	}
	return tests
}

// Suspects are failures of a train's run, with which the story that caused them can be looked for.
type Suspects []events.TestResult

// SuspectsOf returns some of a run's failures that can be run alone. It prefers tests that have not flaked.
func SuspectsOf(run Run, known Flakes) Suspects {
	if run.Result != events.Red {
		return nil
	}
	failed := filter(run.Report.Results, func(r events.TestResult) bool { return failedOrNotLoaded(r) && r.File != "" })
	if steady := known.without(failed); len(steady) > 0 {
		failed = steady
	}
	files := placesOf(failed)
	return inFiles(failed, files[:min(len(files), maxSuspectFiles)])
}

// Request returns the run of the suspects alone.
func (s Suspects) Request() Request {
	return Request{Purpose: events.ForFailedTests, Select: placesOf(s), Only: testsOf(s)}
}

// Judge returns such a run as the search counts it. A selection can exit with an error for reasons of its own, such as
// a coverage threshold, so it is red only if a suspect fails or no test can run. It never lets a tree land.
func (s Suspects) Judge(run Run) Run {
	suspected := indexOf(s)
	fails := slices.ContainsFunc(run.Report.Results, func(r events.TestResult) bool {
		return r.Outcome == events.TestNotLoaded || r.Outcome == events.TestFailed && suspected.of(r.Test).failed > 0
	})
	if run.Result == events.Red && run.Report.Reported() && run.Report.Problem == "" && !fails {
		run.Result = events.Green
	}
	return run
}
