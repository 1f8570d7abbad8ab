package events

// Runner names a test runner whose results Landfall can read.
type Runner string

// The runners, and the two other values of gate.runner.
const (
	// RunnerAuto puts every runner's hook in place, and uses whichever reports. RunnerNone uses exit codes only.
	RunnerAuto Runner = "auto"
	RunnerNone Runner = "none"

	RunnerGo     Runner = "go"
	RunnerPytest Runner = "pytest"
	RunnerVitest Runner = "vitest"
	RunnerJest   Runner = "jest"
	RunnerNode   Runner = "node"
	RunnerMocha  Runner = "mocha"
	RunnerCargo  Runner = "cargo"
	// RunnerJUnit is any tool that writes JUnit XML to the files of gate.report, or a pytest that has not loaded its hook.
	RunnerJUnit Runner = "junit"
)

// Runners lists every value of gate.runner.
func Runners() []Runner {
	return []Runner{RunnerAuto, RunnerNone, RunnerGo, RunnerPytest, RunnerVitest, RunnerJest, RunnerNode, RunnerMocha, RunnerCargo, RunnerJUnit}
}

// A Test names one test. Names can repeat, even within a suite.
type Test struct {
	// Suite is what names are compared within: a Go package's folder, a Cargo target, a JUnit class, or else the file.
	Suite string `json:"suite"`
	// File is the file that defines the test, from the top of the repository. It is empty if that is not known.
	File string `json:"file,omitempty"`
	// Name is empty for a file or a suite that could not be loaded, and for a file that is itself one test.
	Name string `json:"name,omitempty"`
}

// Place returns the test's file or, if that is not known, its suite.
func (t Test) Place() string {
	if t.File != "" {
		return t.File
	}
	return t.Suite
}

// String returns the test's place and name.
func (t Test) String() string {
	if t.Name == "" {
		return t.Place()
	}
	return t.Place() + ": " + t.Name
}

// TestOutcome says how one test ended.
type TestOutcome string

// The outcomes.
const (
	TestPassed  TestOutcome = "passed"
	TestFailed  TestOutcome = "failed"
	TestSkipped TestOutcome = "skipped"
	// TestNotLoaded is an error in building, importing or collecting a file or a suite.
	TestNotLoaded TestOutcome = "not-loaded"
	// TestGone is never reported by a runner. It stands for a test that a run does not mention.
	TestGone TestOutcome = "gone"
)

// A TestResult is how one test ended in one run.
type TestResult struct {
	Test
	Outcome TestOutcome `json:"outcome"`
	// Output is the test's own output, if it failed or could not be loaded.
	Output string `json:"output,omitempty"`
}

// A TestReport is what the test runners said during one command. No event holds a whole report.
type TestReport struct {
	// Runners are those that reported. There are none if the command started no runner that Landfall knows.
	Runners []Runner
	Results []TestResult
	// Problem says why a runner's report cannot be used, such as that it is cut short. The report then has no passed
	// test of that runner's.
	Problem string
}

// Counts returns the report's summary.
func (r TestReport) Counts() TestCounts {
	c := TestCounts{Runners: r.Runners, Problem: r.Problem}
	for _, result := range r.Results {
		switch result.Outcome {
		case TestPassed:
			c.Passed++
		case TestFailed:
			c.Failed++
		case TestSkipped:
			c.Skipped++
		default:
			c.NotLoaded++
		}
	}
	return c
}

// Reported reports whether any runner was seen.
func (r TestReport) Reported() bool { return len(r.Runners) > 0 }

// TestCounts summarises what the test runners said during one command.
type TestCounts struct {
	Runners   []Runner `json:"runners"`
	Passed    int      `json:"passed"`
	Failed    int      `json:"failed,omitempty"`
	Skipped   int      `json:"skipped,omitempty"`
	NotLoaded int      `json:"not_loaded,omitempty"`
	// Problem says why a runner's report cannot be used.
	Problem string `json:"problem,omitempty"`
	// Names is the blob that lists the tests which ran. Only a run of the whole gate has one.
	Names Digest `json:"names,omitempty"`
}

// A TestList counts some tests, and names the first few.
type TestList struct {
	Count int          `json:"count"`
	First []TestResult `json:"first"`
}

// LostTests are tests that ran on the base, and are gone, skipped or failing unnoticed with a candidate. They make its
// landing wait for a person.
type LostTests struct {
	TestList
	// Why says what makes their loss suspect.
	Why string `json:"why"`
}

// Mutation records how the candidate's own tests fared against small wrong edits to its code.
type Mutation struct {
	Mutants []Mutant `json:"mutants,omitempty"`
	// Selection are the files whose tests were run. Without any, the whole suite was.
	Selection []string `json:"selection,omitempty"`
	// Only, if set, are the tests of those files that were asked for.
	Only []Test `json:"only,omitempty"`
	// WallMS is the time of all the runs.
	WallMS int64 `json:"wall_ms,omitempty"`
	// SetUpEach is set if gate.setup ran again for each mutant.
	SetUpEach bool `json:"set_up_each,omitempty"`
	// NotTried says why there are no mutants.
	NotTried string `json:"not_tried,omitempty"`
}

// With returns the mutants that had a result.
func (m Mutation) With(result MutantResult) (mutants []Mutant) {
	for _, mutant := range m.Mutants {
		if mutant.Result == result {
			mutants = append(mutants, mutant)
		}
	}
	return mutants
}

// MutantResult says what the candidate's own tests made of a mutant.
type MutantResult string

// The results of a mutant.
const (
	MutantKilled   MutantResult = "killed"
	MutantSurvived MutantResult = "survived"
	// MutantUnbuilt is one that does not build, which says nothing about the tests.
	MutantUnbuilt MutantResult = "unbuilt"
)

// A Mutant is one small wrong edit to a line that a candidate added.
type Mutant struct {
	Path string `json:"path"`
	// Line counts from 1. Before and After are the whole line, without its line ending.
	Line   int    `json:"line"`
	Before string `json:"before"`
	After  string `json:"after"`

	Result MutantResult `json:"result,omitempty"`
}
