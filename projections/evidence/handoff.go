// Package evidence holds the rules of proof: when a tree counts as green or red,
// whether a candidate's tests prove its change, and which story turned a train
// red. The rules run nothing. They name the next run to make, and the caller
// makes it and asks again.
package evidence

import (
	"strings"

	"landfall/events"
	"landfall/projections/wording"
)

// Findings is what verification has found out so far about a candidate that passes the gate.
type Findings struct {
	// Exempt is set if no test is required, because of the story's labels, a person's waiver, or the kind of files
	// that it changes.
	Exempt bool
	// Tests are the test files that the candidate adds or changes.
	Tests []string
	// AllNew is set if none of Tests exists on the base.
	AllNew bool
	// Trials holds the runs made so far. A trial for which there was nothing to run holds a zero Run.
	Trials map[events.Purpose]events.CommandRun
}

// A Ruling is one of three things: the trial to make next, the ground on
// which the candidate is accepted, or the defect for which it is refused.
type Ruling struct {
	Need   events.Purpose
	Ground events.Ground
	Defect string
}

// RuleOnHandoff decides whether the candidate's tests prove its change. The cases are the rows of the handoff table,
// and the first that matches decides.
func RuleOnHandoff(f Findings) Ruling {
	if f.Exempt {
		return Ruling{Ground: events.GateOnly}
	}
	if len(f.Tests) == 0 {
		return Ruling{Defect: "the change has no test: add one that fails without the change and passes with it"}
	}
	onBase, tried := f.Trials[events.ForTestsOnBase]
	switch {
	case !tried:
		return Ruling{Need: events.ForTestsOnBase}
	case onBase.ProvesFailure():
		return Ruling{Ground: events.FailingFirst}
	case onBase.Result == events.Green:
		return f.ruleOnGreenBase()
	}
	redCommit, tried := f.Trials[events.ForRedCommit]
	_, askedBuild := f.Trials[events.ForBuild]
	switch {
	case !tried:
		return Ruling{Need: events.ForRedCommit}
	case redCommit.ProvesFailure():
		return Ruling{Ground: events.FailingFirst}
	case !onBase.Unbuilt && onBase.Cause != events.CauseSetup:
		return Ruling{Defect: "without the change, the tests (" + wording.List(f.Tests) + ") end in a " + string(onBase.Cause) +
			", which proves nothing: make them fail by an assertion"}
	case onBase.Unbuilt && !askedBuild:
		return Ruling{Need: events.ForBuild}
	case f.BuildIsBroken():
		return Ruling{Ground: events.FailingFirst}
	case !f.AllNew:
		return Ruling{Defect: wording.WithExcerpt("the tests ("+wording.List(f.Tests)+") do not build on the base, "+
			"and no earlier commit has the same tests, builds and fails: "+
			"first commit the final tests with empty stubs that make them build, then commit the change", onBase.Excerpt)}
	default:
		return f.ruleWithoutBase()
	}
}

// BuildIsBroken reports whether gate.build fails on the base itself, although the base's tests pass. Its result is
// then ignored, as if gate.build were not set.
func (f Findings) BuildIsBroken() bool {
	build, tried := f.Trials[events.ForBuild]
	return tried && build.Result != events.Green && build.Cause != events.CauseSetup
}

// ruleOnGreenBase handles tests that pass on the base. Running them garbled shows whether they really pass without
// the change, or the base never runs them.
func (f Findings) ruleOnGreenBase() Ruling {
	garbled, tried := f.Trials[events.ForGarbledOnBase]
	passes := Ruling{Defect: "the tests (" + wording.List(f.Tests) + ") pass without the change, so they prove nothing: make one fail on the base"}
	switch {
	case !f.AllNew:
		return passes
	case !tried:
		return Ruling{Need: events.ForGarbledOnBase}
	case garbled.Result != events.Green:
		return passes
	default:
		return f.ruleWithoutBase()
	}
}

// ruleWithoutBase handles new tests that the base cannot build or does not run. It accepts them if garbling them
// turns the candidate red, which shows that they are run.
func (f Findings) ruleWithoutBase() Ruling {
	switch garbled, tried := f.Trials[events.ForGarbledCandidate]; {
	case !tried:
		return Ruling{Need: events.ForGarbledCandidate}
	// gate.setup may be what compiles the tests, so its failure counts too.
	case garbled.Result == events.Red || garbled.Cause == events.CauseSetup:
		return Ruling{Ground: events.NoBaseOpinion}
	default:
		return Ruling{Defect: "the tests (" + wording.List(f.Tests) + ") are never run: validation does not turn red when they are garbled; " +
			"put them where the test runner collects them"}
	}
}

// LeakDefect returns the message that tells a worker which secrets it committed.
func LeakDefect(leaks []string) string {
	return "the work commits secrets: " + strings.Join(leaks, "; ") + ". The host has put [masked] in their place in your commits: " +
		"take that out, and have the code read each secret when it runs"
}
