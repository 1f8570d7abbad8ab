// Package evidence holds the rules of proof: when a tree counts as green or red, whether a candidate's tests prove its
// change, whether it makes other tests vanish, and which story turned a train red. The rules run nothing. They name the
// next run to make, and the caller makes it and asks again.
package evidence

import (
	"slices"
	"strings"

	"landfall/events"
	"landfall/projections/wording"
)

// A Run is one run of a command, with what its test runners said.
type Run struct {
	events.CommandRun
	Report events.TestReport
}

// A TestFile is a file whose tests or fixtures the candidate adds, changes or deletes.
type TestFile struct {
	Path         string
	New, Deleted bool
	// Inline is set for a file of code, in which tests are written too.
	Inline bool
}

// Findings is what verification has found out so far about a candidate.
type Findings struct {
	// Gate holds the settings that a refusal names.
	Gate events.TestGate
	// Exempt is set if no test is required, because of the story's labels, a person's waiver, or the kind of files
	// that it changes.
	Exempt bool
	// Code are the files whose change needs a test.
	Code  []string
	Files []TestFile
	// Writes are all the files that it changes.
	Writes []string
	// OwnTestsFirst is set if the whole gate is to be run only where the candidate's own tests cannot decide.
	OwnTestsFirst bool
	Flakes        Flakes
	// Base lists the tests that ran in the last whole run of the candidate's base.
	Base events.TestReport
	// Runs holds the runs made so far, in order. Of ForCandidate it holds only the last, which is green.
	Runs map[events.Purpose][]Run
}

// A Request asks for one more run.
type Request struct {
	Purpose events.Purpose
	// Select are the files whose tests are to run. Without any, all are.
	Select []string
	// Only, if set, are the tests of those files that have to run.
	Only []events.Test
}

// A Ruling is one of three things: the run to make next, the ground on which the candidate is accepted, or the defect
// for which it is refused.
type Ruling struct {
	Need   *Request
	Defect string

	Ground events.Ground
	// FailedOnBase are the tests that prove the change, and Caveats say what is left unproved.
	FailedOnBase []events.TestResult
	Caveats      []string
	// Own are the files of the candidate's own tests. There are none if those are the whole suite.
	Own []string
}

func need(purpose events.Purpose, files ...string) Ruling {
	return Ruling{Need: &Request{Purpose: purpose, Select: files}}
}

// RuleOnHandoff decides whether the candidate's tests prove its change. The cases are the rows of the handoff table,
// and the first that matches decides. If it asks for ForCandidate, that run has to be green.
func RuleOnHandoff(f Findings) Ruling {
	whole, ran := f.last(events.ForCandidate)
	switch {
	case !f.Exempt && len(f.Tests()) == 0:
		return Ruling{Defect: f.noTestDefect()}
	case !ran && f.OwnTestsFirst:
		return f.ruleWithoutGate()
	case !ran:
		return need(events.ForCandidate)
	case f.namesNoTests(whole):
		ruling := f.ruleByExitCodes()
		ruling.Caveats = append(ruling.Caveats, exitCodeCaveat(whole))
		return ruling
	default:
		ruling := f.ruleByNames(whole)
		if whole.Report.Problem != "" {
			ruling.Caveats = append(ruling.Caveats, whole.Report.Problem)
		}
		return ruling
	}
}

// namesNoTests reports whether the candidate's run names no test for a reason that is not the candidate's doing.
func (f Findings) namesNoTests(whole Run) bool {
	switch report := whole.Report; {
	case len(report.Results) > 0:
		return false
	case f.Base.Problem != "":
		return true
	case !report.Reported() && len(whole.Selection) > 0:
		return true
	default:
		// If the runner cannot load the new files on the base, they are its own, and have no test that it finds.
		onBase, _ := f.last(events.ForTestsOnBase)
		return len(f.Base.Results) == 0 && report.Problem == "" && (!report.Reported() || len(onBase.Report.Results) == 0)
	}
}

// HandoffOf returns the part of a handoff that the two final rulings decide.
func HandoffOf(ruling Ruling, old OldTestsRuling) events.Handoff {
	return events.Handoff{
		Ground: ruling.Ground, FailedOnBase: ListOf(ruling.FailedOnBase), Caveats: ruling.Caveats,
		OldFailing: ListOf(old.Failing), Removed: ListOf(old.Removed), Lost: old.Lost, Accounted: old.Accounted,
	}
}

// Tests returns the files of tests and fixtures that the candidate adds or changes.
func (f Findings) Tests() []string { return f.paths(func(file TestFile) bool { return !file.Deleted }) }

// OldTests returns the base's files of tests and fixtures that the candidate changes or deletes.
func (f Findings) OldTests() []string { return f.paths(func(file TestFile) bool { return !file.New }) }

func (f Findings) paths(wanted func(TestFile) bool) (paths []string) {
	for _, file := range f.Files {
		if wanted(file) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// allNew reports whether the base lacks every file of Tests.
func (f Findings) allNew() bool {
	return !slices.ContainsFunc(f.Files, func(file TestFile) bool { return !file.New && !file.Deleted })
}

// last returns the latest run that had a purpose.
func (f Findings) last(purpose events.Purpose) (Run, bool) {
	runs := f.Runs[purpose]
	if len(runs) == 0 {
		return Run{}, false
	}
	return runs[len(runs)-1], true
}

// candidateRun returns the green run of the candidate: of the gate or, if that was not needed, of its own tests.
func (f Findings) candidateRun() Run {
	run, ran := f.last(events.ForCandidate)
	if !ran {
		run, _ = f.last(events.ForOwnTests)
	}
	return run
}

// CheckDefect returns what the worker is told about a command that fails at the candidate.
func CheckDefect(run events.CommandRun) string {
	what := "`" + run.Command + "` fails with your change"
	switch {
	case run.Cause == events.CauseSetup:
		what = "the project's set-up fails with your change"
	case run.Cause != "":
		what = "`" + run.Command + "` ends in a " + string(run.Cause) + " with your change"
	case run.Purpose == events.ForDone:
		what = "the definition of done is not met: " + what
	case run.Purpose == events.ForOwnTests && run.Tests != nil:
		what += ", when it runs only the tests in " + wording.List(run.Selection) + ", which have to pass without those of other files"
	}
	return strings.TrimSpace(what + "\n" + run.Excerpt)
}

func (f Findings) noTestDefect() string {
	defect := "the change has no test: add one that fails without the change and passes with it\n" +
		"It changes code in " + wording.List(f.Code) + ".\nThese paths count as tests: " +
		strings.Join(f.Gate.Tests, " ") + "; so do Rust's inline tests, and doctests that the gate runs. If the change alters no behaviour that a test could see, answer `untestable`"
	if labels := f.Gate.OnlyLabels; len(labels) > 0 {
		defect += ", or have a person give the story one of these labels: " + strings.Join(labels, ", ")
	}
	return defect
}

func passesDefect(files []string) string {
	return "the tests (" + wording.List(files) + ") pass without the change, so they prove nothing: make one fail on the base"
}

func flakeDefect(files []string) string {
	return "the tests (" + wording.List(files) + ") fail without the change on one run and not on the next, so they prove nothing: " +
		"make one fail on the base every time"
}

func neverRunDefect(files []string, how string) string {
	return "the tests (" + wording.List(files) + ") are never run: " + how + "; put them where the test runner collects them"
}

// unfinishedDefect is for a run on the base that hung or crashed.
func unfinishedDefect(files []string, run Run) string {
	return "without the change, the tests (" + wording.List(files) + ") end in a " + string(run.Cause) +
		", which proves nothing: make them fail by an assertion"
}

func hungOrCrashed(run Run) bool {
	return run.Result == events.CouldNotRun && run.Cause != events.CauseSetup
}

// LeakDefect returns the message that tells a worker which secrets it committed.
func LeakDefect(leaks []string) string {
	return "the work commits secrets: " + strings.Join(leaks, "; ") + ". The host has put [masked] in their place in your commits: " +
		"take that out, and have the code read each secret when it runs"
}
