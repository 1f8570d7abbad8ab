package evidence

import (
	"slices"

	"landfall/events"
)

// This file has the handoff table for a gate whose runner reports nothing.

// ByExitCodes says what is left unproved where no runner names its tests.
const ByExitCodes = "a failure on the base may come from another test or a linter, and an existing test may be switched off unnoticed"

func exitCodeCaveat(candidate Run) string {
	why := "no test runner reported"
	switch {
	case candidate.NoHooks:
		why = "the test runners' hooks turn the gate red"
	case candidate.Report.Problem != "":
		why = candidate.Report.Problem
	case candidate.Report.Reported():
		why = "the test runner names no test"
	}
	return why + ", so only exit codes are known: " + ByExitCodes
}

func (f Findings) ruleByExitCodes() Ruling {
	if f.Exempt {
		return Ruling{Ground: events.GateOnly}
	}
	runs := f.Runs[events.ForTestsOnBase]
	onBase, tried := f.last(events.ForTestsOnBase)
	again := need(events.ForTestsOnBase, f.ExitCodeSelection(f.Tests())...)
	_, askedBuild := f.last(events.ForBuild)
	switch {
	case !tried, onBase.Result == events.CouldNotRun && len(runs) == 1:
		return again
	case hungOrCrashed(onBase):
		return Ruling{Defect: unfinishedDefect(f.Tests(), onBase)}
	case slices.ContainsFunc(runs, isGreen) && slices.ContainsFunc(runs, isRed):
		return Ruling{Defect: flakeDefect(f.Tests())}
	case onBase.Result == events.Green:
		return f.ruleOnGreenBase()
	case onBase.Unbuilt && !askedBuild:
		return need(events.ForBuild)
	case onBase.Cause == events.CauseSetup, onBase.Unbuilt && !f.buildIsBroken():
		return f.ruleWithoutBase()
	case count(runs, isRed) < f.Flakes.RedsNeeded(Run{}):
		return again
	}
	ruling := Ruling{Ground: events.FailingFirst, Own: again.Need.Select}
	if f.Gate.Build == "" {
		ruling.Caveats = []string{"gate.build is not set, so the red on the base may only mean that the tests do not build there"}
	} else if f.buildIsBroken() {
		ruling.Caveats = []string{"gate.build fails even on the base itself, so the red on the base may only mean that the tests do not build there"}
	}
	return ruling
}

// ExitCodeSelection returns the selection for some test files where no runner reports. Only gate.validate can select then.
func (f Findings) ExitCodeSelection(files []string) []string {
	if f.Gate.Validate == "" {
		return nil
	}
	return files
}

func isGreen(run Run) bool { return run.Result == events.Green }
func isRed(run Run) bool   { return run.Result == events.Red }

// buildIsBroken reports whether gate.build fails on the base itself, although the base's tests pass. Its result is
// then ignored, as if gate.build were not set.
func (f Findings) buildIsBroken() bool {
	build, tried := f.last(events.ForBuild)
	return tried && build.Result != events.Green && build.Cause != events.CauseSetup
}

// ruleOnGreenBase handles tests that pass on the base. Running them garbled shows whether they really pass without
// the change, or the base never runs them.
func (f Findings) ruleOnGreenBase() Ruling {
	switch garbled, tried := f.last(events.ForGarbledOnBase); {
	case f.allNew() && !tried:
		return need(events.ForGarbledOnBase, f.ExitCodeSelection(f.Tests())...)
	case f.allNew() && garbled.Result == events.Green:
		return f.ruleWithoutBase()
	default:
		return Ruling{Defect: passesDefect(f.Tests())}
	}
}

// ruleWithoutBase handles tests that the base cannot build or does not run. It accepts them if garbling them turns the
// candidate red, which shows that they are run.
func (f Findings) ruleWithoutBase() Ruling {
	selection := f.ExitCodeSelection(f.Tests())
	switch garbled, tried := f.last(events.ForGarbledCandidate); {
	case !tried:
		return need(events.ForGarbledCandidate, selection...)
	// gate.setup may be what compiles the tests, so its failure counts too.
	case garbled.Result == events.Red || garbled.Cause == events.CauseSetup:
		return Ruling{Ground: events.NoBaseOpinion, Own: selection}
	default:
		return Ruling{Defect: neverRunDefect(f.Tests(), "validation does not turn red when they are garbled")}
	}
}
