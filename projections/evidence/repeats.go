package evidence

import (
	"slices"

	"landfall/events"
)

// skipRepeats is how many more times a skipped test is tried on each side. One that skips at random half of the time
// then stops one story in 4,096.
const skipRepeats = 5

// Repeats are the further runs that tell a test which a change has switched off from one that comes and goes by chance.
type Repeats struct {
	// Before and After are the reports that were first compared.
	Before, After events.TestReport
	// BeforeRuns and AfterRuns are the repeats so far, without the change and with it.
	BeforeRuns, AfterRuns []Run
}

// Confirm returns those of the suspects that have run every time without the change and never with it, or else the run to
// make next. Beside are test files to run along with them, since one test can switch off another.
func (r Repeats) Confirm(suspects []events.TestResult, beside []string) ([]events.TestResult, *Request) {
	for _, run := range r.AfterRuns {
		suspects = StillLost(suspects, r.Before, run.Report)
	}
	for _, run := range r.BeforeRuns {
		// A run that failed, or that missed a test's whole file, does not show that the test can be absent.
		counts, places := run.Report.Counts(), countByPlace(run.Report.Results)
		lost, here := indexOf(Lost(run.Report, r.After)), indexOf(run.Report.Results)
		complete := counts.Failed+counts.NotLoaded == 0 && counts.Problem == ""
		suspects = filter(suspects, func(s events.TestResult) bool {
			return lost.of(s.Test) != outcomeCounts{} || here.of(s.Test) == outcomeCounts{} && (!complete || places[s.Place()] == 0)
		})
	}
	wanted := 1
	if slices.ContainsFunc(suspects, func(s events.TestResult) bool { return s.Outcome != events.TestGone }) {
		wanted = skipRepeats
	}
	made := len(r.BeforeRuns) + len(r.AfterRuns)
	switch {
	case len(suspects) == 0 || made >= 2*wanted:
		return suspects, nil
	// The order is after, before, before, after, so that a test which skips on every other run is seen on both sides.
	case made%4 == 0 || made%4 == 3:
		return nil, &Request{Purpose: events.ForRepeatAfter, Select: SelectionFor(suspects, beside)}
	default:
		return nil, &Request{Purpose: events.ForRepeatBefore, Select: SelectionFor(suspects, nil)}
	}
}

// StillLost returns those of the suspects that are lost in another report too.
func StillLost(suspects []events.TestResult, before, after events.TestReport) []events.TestResult {
	lost := indexOf(Lost(before, after))
	return filter(suspects, func(s events.TestResult) bool { return lost.of(s.Test) != outcomeCounts{} })
}

// Without returns the tests that are not among some others.
func Without(tests, others []events.TestResult) []events.TestResult {
	among := indexOf(others)
	return filter(tests, func(r events.TestResult) bool { return among.of(r.Test) == outcomeCounts{} })
}

// SelectionFor returns the files to select in order to run some tests and some further files. It returns none, which
// selects everything, if a test's file is not known.
func SelectionFor(tests []events.TestResult, beside []string) []string {
	if slices.ContainsFunc(tests, func(r events.TestResult) bool { return r.File == "" }) {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(placesOf(tests), beside))))
}
