package evidence

import (
	"slices"

	"landfall/events"
)

// This file is about the old form: the run of the base's tests and fixtures against the candidate's code.

// oldForm returns that run, or the request for it. A candidate that only adds files of tests needs neither.
func (f Findings) oldForm(candidate Run) (Run, *Request) {
	files, runs := f.OldTests(), f.Runs[events.ForOldTests]
	last, tried := f.last(events.ForOldTests)
	named := f.Base.Reported() && candidate.Report.Reported()
	addsHelper := named && len(f.Base.Results) > 0 && candidate.Report.Problem == "" && slices.ContainsFunc(f.Files, f.isNewHelper(candidate))
	selection := f.ExitCodeSelection(files)
	if named {
		files = f.paths(func(file TestFile) bool { return !file.New && (!file.Inline || f.hasOldTests(file)) })
		selection = placesOf(inFiles(f.Base.Results, files))
		if len(selection) < len(files) || addsHelper {
			selection = nil // Any test may use a helper or a fixture.
		}
	}
	switch {
	case len(files) == 0 && !addsHelper:
	case !tried, len(runs) == 1 && (last.Result == events.CouldNotRun || len(f.hiddenByHelper(candidate, last)) > 0):
		return last, &Request{Purpose: events.ForOldTests, Select: selection}
	case named && last.Result == events.Green && len(placesOf(inFiles(last.Report.Results, last.Selection))) < len(last.Selection):
		return last, &Request{Purpose: events.ForOldTests} // The tests of some file may be in another now.
	}
	return last, nil
}

// hasOldTests reports whether the base's run has a test in a file. It is taken to if the runner gives no files.
func (f Findings) hasOldTests(file TestFile) bool {
	return slices.ContainsFunc(f.Base.Results, func(r events.TestResult) bool { return r.File == file.Path || r.File == "" })
}

// isNewHelper returns the test for a new file that is in the runner's language and has no test, such as a conftest.py.
func (f Findings) isNewHelper(candidate Run) func(TestFile) bool {
	return func(file TestFile) bool {
		return file.New && !hasNamedTest(file.Path, candidate.Report.Results) && !isData(file.Path, f.Base)
	}
}

// hiddenByHelper returns the tests in untouched files that fail in a run of the old form, if only a new helper can be
// why they pass with the candidate.
func (f Findings) hiddenByHelper(candidate, old Run) []events.TestResult {
	others := filter(f.Files, func(file TestFile) bool {
		return !hasNamedTest(file.Path, candidate.Report.Results) && !hasNamedTest(file.Path, f.Base.Results)
	})
	if len(others) == 0 || count(others, f.isNewHelper(candidate)) < len(others) {
		return nil
	}
	changed, before, now := setOf(f.OldTests()), indexOf(f.Base.Results), indexOf(candidate.Report.Results)
	return filter(withOutcome(old.Report.Results, events.TestFailed), func(r events.TestResult) bool {
		return !changed[r.File] && before.of(r.Test).passed > 0 && now.of(r.Test).passed > 0
	})
}

// alwaysHiddenByHelper returns the tests that hiddenByHelper finds in every run of the old form.
func (f Findings) alwaysHiddenByHelper(candidate Run) (hidden []events.TestResult) {
	for i, run := range f.Runs[events.ForOldTests] {
		found := f.hiddenByHelper(candidate, run)
		if i > 0 {
			found = Without(found, Without(found, hidden))
		}
		hidden = found
	}
	return hidden
}

// leftOutOf returns the tests of the changed files that a green run of the old form does not mention, so that nothing is
// known of them as they were.
func (f Findings) leftOutOf(old Run) []events.TestResult {
	if old.Result != events.Green || !old.Report.Reported() {
		return nil
	}
	mentioned := countBy(old.Report.Results, shortName)
	left := filter(withOutcome(inFiles(f.Base.Results, f.OldTests()), events.TestPassed), func(r events.TestResult) bool {
		return mentioned[shortName(r)] == 0
	})
	for i := range left {
		left[i].Outcome, left[i].Output = events.TestNotLoaded, "the runner does not find the old form in the changed code"
	}
	return left
}
