package events

// Dispatch starts work on a story, and records the base and the contract that the work is judged against.
type Dispatch struct {
	Base SHA `json:"base"`
	// Tree is the base's tree without board files.
	Tree     SHA      `json:"tree"`
	Contract Contract `json:"contract"`
	Attempts int      `json:"attempts"`
}

// Receipt ends a worker's turn, and records the commits that Landfall found in its working copy.
type Receipt struct {
	Turn
	Fault *Fault `json:"fault,omitempty"`
	// Base is the commit that the work is based on, and Head is the work's last commit.
	Base SHA `json:"base"`
	Head SHA `json:"head"`
	// Commits are those between Base and Head, oldest first.
	Commits []SHA `json:"commits"`
	// Changed says whether the turn changed any files.
	Changed bool   `json:"changed"`
	Branch  string `json:"branch"`
	// Conflicts are the files that were in conflict with the base when the turn began.
	Conflicts []string `json:"conflicts,omitempty"`
	// Leaks say which secrets the turn committed, and where. The commits named here have them masked.
	Leaks []string `json:"leaks,omitempty"`
	// Filtered is set if the commits have been through the repository's clean filters.
	Filtered bool `json:"filtered,omitempty"`
	// Kept are the turn's commits that are not on Branch.
	Kept []KeptWork `json:"kept,omitempty"`
	// Defects say why the working copy, as the turn left it, cannot be a candidate, such as an unfinished rebase.
	Defects []string     `json:"defects,omitempty"`
	Answer  WorkerAnswer `json:"answer,omitzero"`
}

// KeptWork is a commit that a turn left outside its branch, as in a stash or on another branch.
type KeptWork struct {
	Commit SHA `json:"commit"`
	// Ref holds it in the repository.
	Ref string `json:"ref"`
	// What says where the turn left it.
	What string `json:"what"`
	// Local is set if only the clone that ran the turn has it.
	Local bool `json:"local,omitempty"`
}

// Branch returns the name that the commit has in the copies of the story's later turns.
func (k KeptWork) Branch() string { return "kept/" + k.Commit.Short() }

// Ground is the reason for which a handoff was accepted.
type Ground string

// The grounds, strongest first.
const (
	FailingFirst  Ground = "failing-first"
	NoBaseOpinion Ground = "no-base-opinion"
	GateOnly      Ground = "gate-only"
)

// Handoff says that Landfall has verified a candidate, which is now ready for the judge.
type Handoff struct {
	Commit SHA      `json:"commit"`
	Base   SHA      `json:"base"`
	Writes []string `json:"writes"`
	Ground Ground   `json:"ground"`
	// Message is the commit message that it will land with, without the trailers.
	Message string `json:"message,omitempty"`
	// Lines counts the lines that it adds and deletes, other than in tests and in files that need no test.
	Lines int `json:"lines,omitempty"`
	// Tests are the writes that are tests, fixtures or golden files, or that change inline tests.
	Tests []string `json:"tests,omitempty"`
	// FailedOnBase are its own tests that failed twice without the change, with their output.
	FailedOnBase TestList `json:"failed_on_base,omitzero"`
	// Mutation is set unless the ground is gate-only.
	Mutation *Mutation `json:"mutation,omitempty"`
	// RedCommit is found only in stored logs. It is a commit of the candidate at which its tests failed.
	RedCommit SHA `json:"red_commit,omitempty"`
	// Protected are the writes that make the landing wait for a person.
	Protected []string `json:"protected,omitempty"`
	// ChangedTests are existing test files in which lines were changed or deleted.
	ChangedTests []string `json:"changed_tests,omitempty"`
	// OldFailing are tests that remain, but fail or cannot be loaded in their old form.
	OldFailing TestList `json:"old_failing,omitzero"`
	// Removed are tests that are gone or skipped, and pass in their old form.
	Removed TestList `json:"removed,omitzero"`
	// Lost make the landing wait for a person.
	Lost LostTests `json:"lost,omitzero"`
	// Accounted are the files and suites in which tests went missing and were ruled on, so that a train does not ask again.
	Accounted []string `json:"accounted,omitempty"`
	// Caveats say where the evidence is weaker than its ground suggests.
	Caveats []string     `json:"caveats,omitempty"`
	Runs    []CommandRun `json:"runs"`
}

// Refusal says that a candidate failed verification, and sends it back to its worker.
type Refusal struct {
	Commit  SHA          `json:"commit"`
	Defects []string     `json:"defects"`
	Runs    []CommandRun `json:"runs,omitempty"`
}

// Replayed records that a candidate was rebased onto the tip of the base, because its own base fails the gate, is
// outdated or is no longer in the history. It does not count as an attempt.
type Replayed struct {
	Base   Tip    `json:"base"`
	Commit SHA    `json:"commit"`
	Branch string `json:"branch"`
	// Filtered is set if the commits have been through the repository's clean filters.
	Filtered bool `json:"filtered,omitempty"`
}

// Verdict is a judge's decision on one handoff.
type Verdict struct {
	Commit SHA `json:"commit"`
	JudgeAnswer
	Turn Turn `json:"turn"`
}

// StandingTask asks a person to check an open story that a commit from outside Landfall refers to.
type StandingTask struct {
	Commit SHA `json:"commit"`
}

func (Dispatch) Type() Type     { return "dispatch" }
func (Receipt) Type() Type      { return "receipt" }
func (Handoff) Type() Type      { return "handoff" }
func (Refusal) Type() Type      { return "refusal" }
func (Replayed) Type() Type     { return "replayed" }
func (Verdict) Type() Type      { return "verdict" }
func (StandingTask) Type() Type { return "standing_task" }

func (Receipt) endsRun()  {}
func (Handoff) endsRun()  {}
func (Refusal) endsRun()  {}
func (Replayed) endsRun() {}
func (Verdict) endsRun()  {}

// ReportedTurn implements TurnReporter.
func (d Receipt) ReportedTurn() *Turn { return &d.Turn }

// ReportedTurn implements TurnReporter.
func (d Verdict) ReportedTurn() *Turn { return &d.Turn }
