package evidence

import (
	"slices"
	"strings"

	"landfall/events"
)

// An OldTestsRuling is the run to make next or, once there is none, what became of the tests that the base has.
type OldTestsRuling struct {
	Need *Request
	// Failing remain, but fail or cannot be loaded in their old form. Removed are gone or skipped, and pass in it.
	Failing, Removed []events.TestResult
	// Lost make the landing wait for a person.
	Lost events.LostTests
	// Accounted are the places of every test that went missing, whatever the ruling on it.
	Accounted []string
}

// The reasons for which lost tests need a person.
const (
	whyOldFormFails = "the old form does not pass with the change"
	whyUntouched    = "the test file is untouched"
	whyHelper       = "it fails without a helper that the change adds"
	whyMoreGo       = "more tests go than come"
)

// RuleOnOldTests decides whether the candidate makes a test vanish. It needs the green run of the candidate.
func RuleOnOldTests(f Findings) OldTestsRuling {
	candidate := f.candidateRun()
	// A result from a file that the candidate has deleted is forged, or comes from a stale build.
	deleted := setOf(f.paths(func(file TestFile) bool { return file.Deleted }))
	candidate.Report.Results = filter(candidate.Report.Results, func(r events.TestResult) bool { return !deleted[r.File] })
	old, request := f.oldForm(candidate)
	if request != nil {
		return OldTestsRuling{Need: request}
	}
	before, changed := f.baseline(candidate), setOf(f.OldTests())
	oldForm := indexOf(old.Report.Results)
	absent := Lost(before, candidate.Report)
	missing, came := withoutMoves(absent, gained(before, candidate.Report), func(r events.TestResult) bool {
		return changed[r.File] && r.Outcome == events.TestGone && oldForm.resultOf(r.Test).Outcome != events.TestFailed
	})

	// An edit that removes a test or whose old form fails explains itself. Anything else may be chance.
	explained := func(r events.TestResult) bool {
		was := oldForm.resultOf(r.Test)
		return changed[r.File] && (failedOrNotLoaded(was) || was.Outcome == events.TestPassed && r.Outcome == events.TestGone)
	}
	repeats := Repeats{Before: before, After: candidate.Report, BeforeRuns: f.Runs[events.ForRepeatBefore], AfterRuns: f.Runs[events.ForRepeatAfter]}
	steady, request := repeats.Confirm(filter(missing, func(r events.TestResult) bool { return !explained(r) }), f.Tests())
	if request != nil {
		return OldTestsRuling{Need: request}
	}
	failing := Without(filter(old.Report.Results, failedOrNotLoaded), withOutcome(f.Base.Results, events.TestFailed))
	hidden := f.alwaysHiddenByHelper(candidate)
	ruling := OldTestsRuling{Accounted: placesOf(absent), Failing: Without(slices.Concat(failing, f.leftOutOf(old)), slices.Concat(missing, hidden))}
	ruling.sort(slices.Concat(filter(missing, explained), steady), hidden, oldForm, changed, came)
	return ruling
}

// withoutMoves pairs each test that went and may have moved with one of the same name that came. It returns the rest.
func withoutMoves(went, came []events.TestResult, mayMove func(events.TestResult) bool) (_, _ []events.TestResult) {
	unpaired := countBy(came, shortName)
	take := func(r events.TestResult) bool {
		unpaired[shortName(r)]--
		return unpaired[shortName(r)] >= 0
	}
	went = filter(went, func(r events.TestResult) bool { return !mayMove(r) || !take(r) })
	return went, filter(came, take)
}

// sort divides the tests that went into those that are only removed and those that need a person, as all the hidden do.
func (o *OldTestsRuling) sort(went, hidden []events.TestResult, oldForm index, changed map[string]bool, came []events.TestResult) {
	var lost []events.TestResult
	var reasons []string
	if len(hidden) > 0 {
		lost, reasons = hidden, []string{whyHelper}
	}
	wentFrom, cameTo := countByPlace(went), countByPlace(came)
	for _, r := range went {
		was := oldForm.resultOf(r.Test)
		// Names that are made from a fixture change with it.
		renamed := r.Outcome == events.TestGone && cameTo[r.Place()] >= wentFrom[r.Place()]
		switch {
		case was.Outcome == events.TestPassed && (changed[r.File] || renamed):
			o.Removed = append(o.Removed, r)
			continue
		case changed[r.File]:
			reasons = append(reasons, whyOldFormFails)
		default:
			reasons = append(reasons, whyUntouched)
		}
		if r.Output == "" {
			r.Output = was.Output
		}
		lost = append(lost, r)
	}
	if len(o.Removed) > len(came) {
		lost, reasons, o.Removed = append(lost, o.Removed...), append(reasons, whyMoreGo), nil
	}
	slices.Sort(reasons)
	o.Lost = events.LostTests{TestList: ListOf(lost), Why: strings.Join(slices.Compact(reasons), ", or ")}
}

// baseline returns the base's tests that the candidate's run should have had.
func (f Findings) baseline(candidate Run) events.TestReport {
	switch {
	case len(candidate.Selection) == 0:
		return f.Base
	case candidate.Report.Reported():
		return events.TestReport{Results: inFiles(f.Base.Results, f.OldTests())}
	default:
		return events.TestReport{} // gate.validate names no tests, so only the train can compare.
	}
}

// Unaccounted returns the tests that a train loses, apart from those in places that its stories have accounted for.
func Unaccounted(tip, train events.TestReport, accounted []string) []events.TestResult {
	known := setOf(accounted)
	return filter(Lost(tip, train), func(r events.TestResult) bool { return !known[r.Place()] })
}

// HoldFor returns the hold of the story with which a train loses some tests.
func HoldFor(car events.Car, lost []events.TestResult) *events.Hold {
	return &events.Hold{
		Story: car.Story, Commit: car.Merged(), Accounted: placesOf(lost),
		Lost: events.LostTests{TestList: ListOf(lost), Why: "seen in a train, with this story and not without"},
	}
}
