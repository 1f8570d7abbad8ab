package evidence

import (
	"fmt"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections/wording"
)

// quickSuite is the longest that a whole suite may take, if each mutant has to run all of it.
const quickSuite = 10 * time.Second

// WhyNoMutants says why mutants would cost too much, if they would. Own are the files of the candidate's own tests.
func (f Findings) WhyNoMutants(own []string) string {
	candidate, _ := f.last(events.ForCandidate)
	selects := len(own) > 0 && (f.Gate.Validate != "" || !slices.Contains(candidate.Report.Runners, events.RunnerJUnit))
	if wall := time.Duration(candidate.WallMS) * time.Millisecond; !selects && wall > quickSuite {
		return fmt.Sprintf("each would need the whole suite, which takes over %s", quickSuite)
	}
	return ""
}

// CanKill reports whether a run of the unchanged candidate passed, so that a failure with a mutant means something. A
// selection can exit with an error although its tests pass, as under a coverage threshold.
func CanKill(control Run) bool {
	counts := control.Report.Counts()
	return control.Result == events.Green || control.Result == events.Red && counts.Passed > 0 && counts.Failed+counts.NotLoaded == 0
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
