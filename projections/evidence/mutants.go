package evidence

import (
	"fmt"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections/wording"
)

// WhyNoMutants says why mutants would cost too much, if they would. Own are the files of the candidate's own tests.
func (f Findings) WhyNoMutants(own []string) string {
	candidate := f.candidateRun()
	selects := len(own) > 0 && (f.Gate.Validate != "" || !slices.Contains(candidate.Report.Runners, events.RunnerJUnit))
	if !selects && f.Gate.IsSlow(time.Duration(candidate.WallMS)*time.Millisecond) {
		return fmt.Sprintf("each would need the whole suite, which takes over %s", f.Gate.Quick)
	}
	return ""
}

// MutantRequest returns the run to make on each mutant. Where the own test files are slow, only the tests that are new or
// that failed on the base are asked for.
func (f Findings) MutantRequest(ruling Ruling) Request {
	r, candidate := Request{Purpose: events.ForMutant, Select: ruling.Own}, f.candidateRun()
	if candidate.Purpose == events.ForOwnTests && isSlow(candidate) {
		r.Only = testsOf(inFiles(slices.Concat(ruling.FailedOnBase, gained(f.Base, candidate.Report)), ruling.Own))
	}
	return r
}

// CanKill reports whether a run of the unchanged candidate passed, so that a failure with a mutant means something. A
// selection can exit with an error although its tests pass, as under a coverage threshold.
func CanKill(control Run) bool {
	return control.Result == events.Green || redWithoutFailure(control) && control.Report.Counts().Passed > 0
}

// RuleOnMutant says what the tests that passed in the control run made of a mutant.
func RuleOnMutant(control, run Run) events.MutantResult {
	named, counts := len(control.Report.Results) > 0, run.Report.Counts()
	switch {
	case run.Cause == events.CauseTimeout, run.Cause == events.CauseCrash:
		return events.MutantKilled
	case run.Result == events.CouldNotRun, run.Unbuilt:
		return events.MutantUnbuilt
	case !named && run.Result == events.Red, counts.Failed > control.Report.Counts().Failed:
		return events.MutantKilled
	case named && (counts.NotLoaded > 0 || !run.Report.Reported()):
		return events.MutantUnbuilt
	case named && run.Result == events.Red && counts.Problem != "": // The runner died.
		return events.MutantKilled
	default:
		return events.MutantSurvived
	}
}

// DescribeMutation returns what the mutants show, in one line.
func DescribeMutation(m events.Mutation) string {
	killed, survived := len(m.With(events.MutantKilled)), len(m.With(events.MutantSurvived))
	switch {
	case killed > 0:
		return fmt.Sprintf("killed %d of %s", killed, wording.Count(killed+survived, "mutant"))
	case survived > 0:
		return fmt.Sprintf("no mutant was killed (0 of %d)", survived)
	case len(m.Mutants) > 0:
		return "no mutant was killed: none of them builds"
	default:
		return "no mutant was killed: " + m.NotTried
	}
}
