package events

// Result is the outcome of running a command on a tree.
type Result string

// The results.
const (
	Green       Result = "green"
	Red         Result = "red"
	CouldNotRun Result = "could-not-run"
)

// Cause says why a command gave no result.
type Cause string

// The causes.
const (
	CauseTimeout Cause = "timeout"
	// CauseCrash is a signal that a program brings on itself, such as SIGSEGV.
	CauseCrash Cause = "crash"
	// CauseKilled is a signal from outside.
	CauseKilled Cause = "killed"
	CauseSetup  Cause = "setup"
	// CauseMissing means that the shell could not find or start the command on the base itself.
	CauseMissing Cause = "missing-command"
)

// Purpose says why a command was run.
type Purpose string

// The purposes.
const (
	// ForBase, ForTrain and ForApply run the gate on the base, on a prefix of a train, and on the tree that will remain.
	ForBase  Purpose = "base"
	ForTrain Purpose = "train"
	ForApply Purpose = "apply"
	// ForCandidate validates the candidate itself.
	ForCandidate Purpose = "candidate"
	// ForTestsOnBase validates the base with only the candidate's tests laid over it.
	ForTestsOnBase Purpose = "tests-on-base"
	// ForOwnTests runs only the candidate's own tests: in place of a slow gate, or after a whole run whose report could
	// not be used.
	ForOwnTests Purpose = "own-tests"
	// ForSelectionOnBase runs the base's own versions of those files, to see whether they can pass by themselves.
	ForSelectionOnBase Purpose = "selection-on-base"
	// ForFailedTests runs only tests that failed in a train: on its prefixes, and then on a story by itself.
	ForFailedTests Purpose = "failed-tests"
	// ForRepeatBefore and ForRepeatAfter run tests that seem lost again, without a change and with it.
	ForRepeatBefore Purpose = "repeat-before"
	ForRepeatAfter  Purpose = "repeat-after"
	// ForMutant runs the candidate's own tests on a mutant.
	ForMutant Purpose = "mutant"
	// ForRedCommit is found only in stored logs. It validated an earlier commit of the candidate that had the same tests.
	ForRedCommit Purpose = "red-commit"
	// ForGarbledOnBase and ForGarbledCandidate run with the test files deliberately broken, to find out whether the
	// command runs those tests at all.
	ForGarbledOnBase    Purpose = "garbled-on-base"
	ForGarbledCandidate Purpose = "garbled-candidate"
	// ForOldTests validates the candidate with the tests that it changed put back.
	ForOldTests Purpose = "old-tests"
	// ForDone runs a command of the project's definition of done.
	ForDone Purpose = "done"
	// ForMessage runs the commit-msg hook. No event holds such a run.
	ForMessage Purpose = "commit-message"
	// ForBuild runs gate.build on the base, which is green, to see whether that command works at all.
	ForBuild Purpose = "build"
)

// A CommandRun records one command that Landfall ran on one tree, and its outcome.
type CommandRun struct {
	Purpose Purpose `json:"purpose"`
	Command string  `json:"command"`
	// Commit is what the working copy was reset to, and Tree is its tree without board files.
	Commit SHA `json:"commit"`
	Tree   SHA `json:"tree"`
	// Base is the commit that the base branch named in the copy, if that is not Commit.
	Base SHA `json:"base,omitempty"`
	// Key is set if the command was the gate itself, whose result can be reused for the same tree and settings.
	Key    Digest `json:"key,omitempty"`
	Result Result `json:"result"`
	Cause  Cause  `json:"cause,omitempty"`
	// Unbuilt is set on a red result if gate.build failed too, so the tests did not compile.
	Unbuilt bool   `json:"unbuilt,omitempty"`
	Exit    int    `json:"exit"`
	WallMS  int64  `json:"wall_ms"`
	Output  Digest `json:"output,omitempty"`
	// SetupMS is how long gate.setup took first. SharedSetup is set if an earlier run's set-up was used instead.
	SetupMS     int64 `json:"setup_ms,omitempty"`
	SharedSetup bool  `json:"shared_setup,omitempty"`
	// Excerpt is the part of the output that shows the failure of a run that was not green.
	Excerpt string `json:"excerpt,omitempty"`
	// Selection are the files whose tests were asked for. Without any, all were.
	Selection []string `json:"selection,omitempty"`
	// Only, if set, are the tests of those files that were asked for.
	Only []Test `json:"only,omitempty"`
	// Tests is set if a test runner reported.
	Tests *TestCounts `json:"tests,omitempty"`
	// Direct is set if the command failed before its test runner, which was then started directly.
	Direct bool `json:"direct,omitempty"`
	// NoHooks is set if the runners' hooks were left out, because they turn the gate red.
	NoHooks bool `json:"no_hooks,omitempty"`
	// Refused names the addresses that the sandbox kept a failed run from.
	Refused []string `json:"refused,omitempty"`
	// Beside is set if the command first failed beside other runs, with which it shared the network. This run was then made alone.
	Beside *FailureBeside `json:"beside,omitempty"`
}

// A FailureBeside is a failed run that does not count, because other runs may have caused it.
type FailureBeside struct {
	Exit    int    `json:"exit"`
	WallMS  int64  `json:"wall_ms"`
	Excerpt string `json:"excerpt,omitempty"`
}

// Failed reports whether the tree itself may have caused a failure: a red result, a time-out, a crash or a failed
// set-up. Only a red result can prove that a test fails.
func (r CommandRun) Failed() bool {
	return r.Result == Red || r.Cause == CauseTimeout || r.Cause == CauseCrash || r.Cause == CauseSetup
}

// ProvesFailure reports whether tests ran and failed.
func (r CommandRun) ProvesFailure() bool {
	return r.Result == Red && !r.Unbuilt && (r.Tests == nil || r.Tests.Failed > 0)
}

// Names returns the blob that lists the tests which ran, if there is one.
func (r CommandRun) Names() Digest {
	if r.Tests == nil {
		return ""
	}
	return r.Tests.Names
}

// GateResult records the result of the gate for a tree.
type GateResult struct {
	CommandRun
	Train TrainID `json:"train,omitempty"`
	// Reused is set if an earlier result was used and nothing ran. From is then the event that holds that result.
	Reused bool `json:"reused"`
	From   Seq  `json:"from,omitempty"`
}

// Flake reports that the same tree passed once and failed once.
type Flake struct {
	Commit SHA `json:"commit"`
	Tree   SHA `json:"tree"`
	// Tests are the first few that did so, if a runner named them.
	Tests []Test `json:"tests,omitempty"`
	// Runs counts the further runs that this took, and WallMS is their time.
	Runs   int   `json:"runs,omitempty"`
	WallMS int64 `json:"wall_ms,omitempty"`
}

// BaseChecked ends a job that ran the gate on the base. Its result has been confirmed by a second run where that was needed.
type BaseChecked struct {
	Base  Tip  `json:"base"`
	Green bool `json:"green"`
	// Cause is set if the gate gave no result at all, as when the set-up fails.
	Cause   Cause  `json:"cause,omitempty"`
	Excerpt string `json:"excerpt,omitempty"`
	// NoHooks is set if the base is green only without the runners' hooks. The fleet then works by exit codes.
	NoHooks bool `json:"no_hooks,omitempty"`
}

func (GateResult) Type() Type  { return "gate_result" }
func (Flake) Type() Type       { return "flake" }
func (BaseChecked) Type() Type { return "base_checked" }

func (BaseChecked) endsRun() {}
