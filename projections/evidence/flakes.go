package evidence

import (
	"slices"

	"landfall/events"
)

// How often in a row a failure has to come before it is believed.
const (
	usualReds = 2
	// RedsAlone is for a few tests that are run alone. That is cheap, and keeps a test's first flake from blaming a story.
	RedsAlone = 3
	// RedsAfterFlake is for one that may be a flake.
	RedsAfterFlake = 4
)

// Flakes are the failures that have lately come and gone on one tree.
type Flakes struct {
	Tests []events.Test
	// Unnamed is set if one of them was no test's.
	Unnamed bool
}

// RedsNeeded returns how often a run's failure has to come in a row. It is more often only if the same has flaked before.
func (f Flakes) RedsNeeded(run Run) int {
	failed := withOutcome(run.Report.Results, events.TestFailed)
	if len(failed) == 0 && f.Unnamed || len(failed) > 0 && len(f.without(failed)) == 0 {
		return RedsAfterFlake
	}
	return usualReds
}

// without returns the results of the tests that have not flaked.
func (f Flakes) without(results []events.TestResult) []events.TestResult {
	return filter(results, func(r events.TestResult) bool { return !slices.Contains(f.Tests, r.Test) })
}

// FlakeOf returns the flake that the runs of one command on one tree show, if some are green and some are not. All
// but one of them count as its cost, as do the further runs that it has caused.
func FlakeOf(runs, further []Run) (flake events.Flake, found bool) {
	green := slices.IndexFunc(runs, isGreen)
	if green < 0 || count(runs, isGreen) == len(runs) {
		return flake, false
	}
	passed := indexOf(runs[green].Report.Results)
	var flaky []events.TestResult
	for _, run := range runs {
		flaky = append(flaky, filter(withOutcome(run.Report.Results, events.TestFailed), func(r events.TestResult) bool {
			return passed.of(r.Test).failed == 0
		})...)
	}
	for _, run := range slices.Concat(runs[:green], runs[green+1:], further) {
		flake.Runs, flake.WallMS = flake.Runs+1, flake.WallMS+run.SetupMS+run.WallMS
	}
	tests := distinctTests(flaky)
	flake.Commit, flake.Tree, flake.Tests = runs[0].Commit, runs[0].Tree, tests[:min(len(tests), maxListed)]
	return flake, true
}
