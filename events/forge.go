package events

// The kinds of fault that a remote or a forge causes.
const (
	FaultUnreachable FaultKind = "unreachable"
	FaultRateLimit   FaultKind = "rate-limit"
	// FaultDenied means that the credentials are missing or revoked, or lack a permission.
	FaultDenied FaultKind = "credentials-refused"
	// FaultForbidden means that the remote refused a push.
	FaultForbidden FaultKind = "push-forbidden"
	// FaultDeclined means that the forge refused a request for another reason.
	FaultDeclined FaultKind = "forge-declined"
)

// External reports whether the cause lies with a remote or a forge. Such a fault
// pauses nothing: the work goes on by itself once the cause is gone.
func (k FaultKind) External() bool {
	return k == FaultUnreachable || k == FaultRateLimit || k == FaultDenied || k == FaultForbidden || k == FaultDeclined
}

// The reasons to escalate an outage that only a person can end.
const (
	ReasonDenied    Reason = "credentials-refused"
	ReasonForbidden Reason = "push-forbidden"
)

// ReasonTrunk means that the trunk cannot be merged into the base without a person.
const ReasonTrunk Reason = "trunk-not-followed"

// JobFollow merges the trunk into the base, through the gate.
const JobFollow JobKind = "follow"

// Service names an external service that a fleet depends on.
type Service string

// The services.
const (
	// ServiceRemote is reading the git remote, ServiceBase pushing to the base there, and ServiceAttempts pushing anything else.
	ServiceRemote   Service = "remote"
	ServiceBase     Service = "base"
	ServiceAttempts Service = "attempts"
	// ServiceBoard is reading the issues, and ServiceForge everything else on the forge.
	ServiceBoard Service = "board"
	ServiceForge Service = "forge"
)

// Outage records that a service has begun to fail or, without a fault, that it works again.
type Outage struct {
	Service Service `json:"service"`
	Fault   *Fault  `json:"fault,omitempty"`
}

// Awaited names what a running job can have to wait for.
type Awaited string

// What a job can wait for.
const (
	AwaitsRemote   Awaited = "remote"
	AwaitsForge    Awaited = "forge"
	AwaitsGateSlot Awaited = "gate-slot"
	// AwaitsSetup means that the working copy is being prepared, and the agent has not started.
	AwaitsSetup Awaited = "setup"
	// AwaitsSave means that the agent has ended, and its work is being saved.
	AwaitsSave Awaited = "saving"
)

// Waiting records that a running job has been waiting for several seconds, and for what. If it is empty, the job has continued.
type Waiting struct {
	For     Awaited `json:"for,omitempty"`
	Message string  `json:"message,omitempty"`
}

// PullState is where a pull request stands.
type PullState string

// The states of a pull request.
const (
	PullOpen   PullState = "open"
	PullMerged PullState = "merged"
	PullClosed PullState = "closed"
)

// PullSeen records a change to the pull request of a story's candidate.
type PullSeen struct {
	Number int    `json:"number"`
	URL    string `json:"url"`
	Branch string `json:"branch"`
	// Commit is the candidate that it was opened for. Head differs if someone has pushed to it since.
	Commit SHA       `json:"commit"`
	Head   SHA       `json:"head"`
	State  PullState `json:"state"`
	// Pending and Failed name the checks at Commit that are not green.
	Pending []string `json:"pending,omitempty"`
	Failed  []string `json:"failed,omitempty"`
	// Approvers and Objectors are those of forge.approvers whose last review, at Commit, approves or asks for changes.
	Approvers []string `json:"approvers,omitempty"`
	Objectors []string `json:"objectors,omitempty"`
}

// TrunkSeen records a change to the trunk, or to the pull request from the base to the trunk.
type TrunkSeen struct {
	Commit SHA `json:"commit"`
	// Merged is the commit of the base that the trunk last took in, whether by a merge, a squash or a rebase.
	Merged SHA `json:"merged,omitempty"`
	// URL is that of the open pull request, if there is one.
	URL string `json:"url,omitempty"`
}

// FollowIntent announces a compare-and-swap of the base to a merge of the trunk, before it is tried.
type FollowIntent struct {
	From  SHA `json:"from"`
	To    Tip `json:"to"`
	Trunk SHA `json:"trunk"`
}

// Followed ends a job that tried to merge the trunk into the base. It succeeded unless there is a problem.
type Followed struct {
	Trunk   SHA    `json:"trunk"`
	Merged  SHA    `json:"merged,omitempty"`
	Base    Tip    `json:"base"`
	Problem string `json:"problem,omitempty"`
}

func (Outage) Type() Type       { return "outage" }
func (Waiting) Type() Type      { return "waiting" }
func (PullSeen) Type() Type     { return "pull_seen" }
func (TrunkSeen) Type() Type    { return "trunk_seen" }
func (FollowIntent) Type() Type { return "follow_intent" }
func (Followed) Type() Type     { return "followed" }

func (Followed) endsRun() {}

func forgeEvents() []Data {
	return []Data{Outage{}, Waiting{}, PullSeen{}, TrunkSeen{}, FollowIntent{}, Followed{}}
}
