package events

// Lane names one of the four work queues.
type Lane string

// The lanes.
const (
	Turns        Lane = "turns"
	Reviews      Lane = "reviews"
	Integrations Lane = "integrations"
	Applies      Lane = "applies"
)

// Lanes lists the lanes in the order that work passes through them.
func Lanes() []Lane { return []Lane{Turns, Reviews, Integrations, Applies} }

// MaxJobs is the most jobs that a lane may run at once.
func (p *Policy) MaxJobs(lane Lane) int {
	switch lane {
	case Turns:
		return p.Fleet.Turns
	case Reviews:
		return p.Fleet.Reviews
	default:
		return 1
	}
}

// JobKind names a kind of job.
type JobKind string

// The kinds of job.
const (
	JobTurn        JobKind = "turn"
	JobVerify      JobKind = "verify"
	JobJudge       JobKind = "judge"
	JobCheckBase   JobKind = "check-base"
	JobIntegrate   JobKind = "integrate"
	JobApply       JobKind = "apply"
	JobUpdateBoard JobKind = "settle"
	JobPlan        JobKind = "plan"
	JobVote        JobKind = "vote"
	JobRetro       JobKind = "retro"
	JobPromote     JobKind = "promote"
	JobTag         JobKind = "tag"
)

// Opened is the first event of every log.
type Opened struct {
	Format int `json:"format"`
	// Log is the log's id, which tells its commit trailers and branches from those of any other log.
	Log string `json:"log"`
}

// Configured records the policy that applies from now on.
type Configured struct {
	Policy Policy `json:"policy"`
}

// A Tip is a commit of the base, with the id of its tree without board files.
type Tip struct {
	Commit SHA `json:"commit"`
	Tree   SHA `json:"tree"`
}

// Observed records changes that were made outside Landfall: to the base, the board or the operator's checkout. They
// share one event so that a story is never dispatched with a base other than the one that its contract was read from.
type Observed struct {
	// Since is the last event about the base at the time when this observation began. The observation is refused if a
	// newer one has been recorded since.
	Since Seq `json:"since"`
	Base  Tip `json:"base"`
	// Cards are new or changed, and Removed holds the paths of those that are gone.
	Cards   []Card   `json:"cards,omitempty"`
	Removed []string `json:"removed,omitempty"`
	// Mentions are the Refs: trailers of new commits that Landfall did not land.
	Mentions []Mention `json:"mentions,omitempty"`
	// Lost are landed stories that the base no longer holds; Found, those that it holds again.
	Lost  []StoryID `json:"lost,omitempty"`
	Found []StoryID `json:"found,omitempty"`
	// Moved are landings whose change is now in another commit of the base, as after a rebase or a squash.
	Moved []MovedLanding `json:"moved,omitempty"`
	// Unclosed are landed stories that read as open only because the base has lost the commit that closed them.
	Unclosed []StoryID `json:"unclosed,omitempty"`
	// Rebasing is the checkout, if any, in which the base branch is being rebased.
	Rebasing string `json:"rebasing,omitempty"`
	// Behind are the checkouts that a landing left on a side branch.
	Behind []Checkout `json:"behind,omitempty"`
}

// A MovedLanding says which commit of the base holds the change of a story's landing.
type MovedLanding struct {
	Story   StoryID `json:"story"`
	Landing SHA     `json:"landing"`
	Commit  SHA     `json:"commit"`
}

// A Mention is a commit whose Refs: trailer names a story.
type Mention struct {
	Story  StoryID `json:"story"`
	Commit SHA     `json:"commit"`
}

// A Checkout is one of the operator's working trees, which a landing has left on a side branch.
type Checkout struct {
	Path   string `json:"path"`
	Branch string `json:"branch"`
}

// FaultCachesFull stops new turns from starting until the running jobs have ended and the build caches can be emptied.
const FaultCachesFull FaultKind = "caches-full"

// Preflight records that the checks before starting work have begun to fail or, without a fault, that they pass again.
type Preflight struct {
	Fault *Fault `json:"fault,omitempty"`
}

// Started begins a run of a job. Its sequence is the run's fencing token.
type Started struct {
	Kind    JobKind `json:"kind"`
	Lane    Lane    `json:"lane"`
	Machine string  `json:"machine"`
}

// Spawned records the process id of a worker's agent.
type Spawned struct {
	PID int `json:"pid"`
}

// Failure ends a job's run that failed because of a fault, and not because of the story's work.
type Failure struct {
	Fault
	// Turn is set if an agent had been started.
	Turn *Turn `json:"turn,omitempty"`
}

// Interrupted ends a job's run that was stopped, or found that it had to wait. It does not count as an attempt.
type Interrupted struct {
	Reason string `json:"reason"`
	Turn   *Turn  `json:"turn,omitempty"`
}

// Gap records that a person chose to go on after events were lost or damaged.
type Gap struct {
	// Log replaces the log's id, since the base may hold trailers that name the lost events.
	Log string `json:"log"`
	// Lost is the last head that the log was known to have had.
	Lost   Head   `json:"lost"`
	Reason string `json:"reason"`
	// Kept is the folder to which the damaged store was moved.
	Kept string `json:"kept,omitempty"`
}

func (Opened) Type() Type      { return "opened" }
func (Configured) Type() Type  { return "configured" }
func (Observed) Type() Type    { return "observed" }
func (Preflight) Type() Type   { return "preflight" }
func (Started) Type() Type     { return "started" }
func (Spawned) Type() Type     { return "spawned" }
func (Failure) Type() Type     { return "failure" }
func (Interrupted) Type() Type { return "interrupted" }
func (Gap) Type() Type         { return "gap" }

func (Failure) endsRun()     {}
func (Interrupted) endsRun() {}

// ReportedTurn implements TurnReporter.
func (d Failure) ReportedTurn() *Turn { return d.Turn }

// ReportedTurn implements TurnReporter.
func (d Interrupted) ReportedTurn() *Turn { return d.Turn }
