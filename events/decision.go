package events

// Reason says why the fleet has stopped for a person.
type Reason string

// The reasons to escalate a story, a stage or the fleet.
const (
	ReasonQuestion      Reason = "question"
	ReasonClarification Reason = "needs-clarification"
	ReasonUnverifiable  Reason = "unverifiable-contract"
	ReasonStuck         Reason = "stuck-worker"
	ReasonBudget        Reason = "budget-exceeded"
	ReasonUnknownUsage  Reason = "unknown-usage"
	ReasonBlocked       Reason = "blocked"
	ReasonPaused        Reason = "paused"
	ReasonBaseRed       Reason = "base-red"
	ReasonSetupFailed   Reason = "setup-failed"
	ReasonBaseBusy      Reason = "base-busy"
	ReasonLostLanding   Reason = "lost-landing"
	ReasonRevertFailed  Reason = "revert-failed"
)

// Stage is a part of the fleet that can be paused: a lane, planning or release.
type Stage string

// The stages that are not lanes.
const (
	StagePlan    Stage = "plan"
	StageRelease Stage = "release"
)

// Stages lists every stage.
func Stages() []Stage {
	return []Stage{Stage(Turns), Stage(Reviews), Stage(Integrations), Stage(Applies), StagePlan, StageRelease}
}

// Escalate says that work has stopped and needs a person.
type Escalate struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	// Command is what to type next.
	Command string `json:"command,omitempty"`
	// Stop is the sequence of the event that caused the stop.
	Stop Seq `json:"stop"`
	// Subject names the plan or whatever else has stopped, if it is not a story or a stage.
	Subject string `json:"subject,omitempty"`
	Stage   Stage  `json:"stage,omitempty"`
}

// ApprovalGate names a point at which work waits for a person's approval.
type ApprovalGate string

// The points at which a person approves.
const (
	MergeApproval ApprovalGate = "merge"
	// UnverifiableApproval lets a commit continue without a failing test, on the ground gate-only.
	UnverifiableApproval ApprovalGate = "unverifiable"
	PRDApproval          ApprovalGate = "prd"
	DesignApproval       ApprovalGate = "design"
	ReleaseApproval      ApprovalGate = "release"
	PublishApproval      ApprovalGate = "publish"
)

// Target is exactly what an approval is for: a commit's sha or a document's digest.
type Target string

// ApprovalRequested says that something is waiting for a person's approval.
type ApprovalRequested struct {
	Gate ApprovalGate `json:"gate"`
	// Subject names the plan or the proposal, where the event is not about a story.
	Subject string `json:"subject,omitempty"`
	Target  Target `json:"target"`
	Message string `json:"message"`
	Command string `json:"command"`
}

// Approval is a person's approval of exactly one commit or document.
type Approval struct {
	Gate    ApprovalGate `json:"gate"`
	Subject string       `json:"subject,omitempty"`
	Target  Target       `json:"target"`
	// Tag is the name under which a release is to be tagged.
	Tag string `json:"tag,omitempty"`
}

// Rejection is a person's refusal to approve, which sends the work back with a reason.
type Rejection struct {
	Gate    ApprovalGate `json:"gate"`
	Subject string       `json:"subject,omitempty"`
	Target  Target       `json:"target"`
	Reason  string       `json:"reason"`
}

// Answer is a person's reply to a story's escalation, or correction to its standing task.
type Answer struct {
	// Stop identifies the question: the event at which it arose.
	Stop     Seq    `json:"stop"`
	Question string `json:"question"`
	Text     string `json:"text"`
}

// Cancelled withdraws a story until a person resumes it.
type Cancelled struct{}

// Paused pauses a story, or the stage that it names.
type Paused struct {
	Stage Stage `json:"stage,omitempty"`
}

// Resumed resumes a story, or the stage that it names.
type Resumed struct {
	Stage Stage `json:"stage,omitempty"`
}

// Recheck asks for the gate on a failing base, and any failed board update, to be retried now and not after their back-off.
type Recheck struct{}

// RevertRequested asks for a landing to be reverted. The revert must pass the gate.
type RevertRequested struct {
	Landing SHA `json:"landing"`
	// Resolve lets a worker finish a revert that cannot land as git makes it. Without it, such a revert fails.
	Resolve bool `json:"resolve,omitempty"`
}

func (Escalate) Type() Type          { return "escalate" }
func (ApprovalRequested) Type() Type { return "approval_requested" }
func (Approval) Type() Type          { return "approval" }
func (Rejection) Type() Type         { return "rejection" }
func (Answer) Type() Type            { return "answer" }
func (Cancelled) Type() Type         { return "cancelled" }
func (Paused) Type() Type            { return "paused" }
func (Resumed) Type() Type           { return "resumed" }
func (Recheck) Type() Type           { return "recheck" }
func (RevertRequested) Type() Type   { return "revert_requested" }
