package events

// Forge says which forge the remote belongs to, and what is done there.
type Forge struct {
	// URL is the root of the API: `https://HOST/api/v3` for GitHub Enterprise Server, `https://HOST/api/v1` for Gitea.
	// Default: GitHub's, if the remote is on github.com.
	URL string `json:"url,omitempty" toml:"url"`
	// Repo is the repository, as `"owner/name"`. Default: from the remote's address.
	Repo string `json:"repo,omitempty" toml:"repo"`
	// Trunk is a protected branch. Landfall merges its commits into the base, and keeps one pull request open from the
	// base to it.
	Trunk string `json:"trunk,omitempty" toml:"trunk"`
	// PullRequests opens a pull request for each candidate, and takes its review as the approval. It turns
	// `merge.require_human_approval` on.
	PullRequests bool `json:"pull_requests,omitempty" toml:"pull_requests"`
	// Approvers are the logins whose reviews count.
	Approvers []string `json:"approvers,omitempty" toml:"approvers"`
	// Checks are the checks that must have reported and passed on a pull request. Any other check that has reported
	// must pass too.
	Checks []string `json:"checks,omitempty" toml:"checks"`
	// ChecksTimeout is how long the checks that a pull request waits for may show no change before a person is called.
	// Default: `"30m"`.
	ChecksTimeout Duration `json:"checks_timeout,omitzero" toml:"checks_timeout"`
	// IgnoreWorkflows lets a story land although the repository's workflows have not run on its pull request. It matters
	// only if `forge.checks` is empty.
	IgnoreWorkflows bool `json:"ignore_workflows,omitempty" toml:"ignore_workflows"`
}

// UsesForge reports whether anything is read from a forge, or written there.
func (p *Policy) UsesForge() bool {
	return p.Board.OnForge() || p.Forge.PullRequests || p.Forge.Trunk != ""
}

// The kinds of fault that a remote or a forge causes.
const (
	FaultUnreachable FaultKind = "unreachable"
	FaultRateLimit   FaultKind = "rate-limit"
	// FaultDenied means that the credentials are missing or revoked, or lack a permission.
	FaultDenied FaultKind = "credentials-refused"
	// FaultForbidden means that the remote refused a push.
	FaultForbidden FaultKind = "push-forbidden"
	// FaultMergeQueue means that the base takes no push while its pull request is in a merge queue.
	FaultMergeQueue FaultKind = "merge-queue"
	// FaultDeclined means that the forge refused a request for another reason.
	FaultDeclined FaultKind = "forge-declined"
)

// External reports whether the cause lies with a remote, a forge or a signing key. Such a fault
// pauses nothing: the work goes on by itself once the cause is gone.
func (k FaultKind) External() bool {
	return k == FaultUnreachable || k == FaultRateLimit || k == FaultDenied || k == FaultDeclined || k.RefusedPush() || k == FaultSigning
}

// RefusedPush reports whether the remote has answered a push, and has not taken it.
func (k FaultKind) RefusedPush() bool { return k == FaultForbidden || k == FaultMergeQueue }

// The reasons to escalate an outage that only a person can end.
const (
	ReasonDenied    Reason = "credentials-refused"
	ReasonForbidden Reason = "push-forbidden"
)

// ReasonChecksOverdue means that checks which a pull request waits for are not coming.
const ReasonChecksOverdue Reason = "checks-overdue"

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
	// Missing names the required checks that have not reported or, if none is required, the workflows.
	Missing []string `json:"missing,omitempty"`
	// Overdue is set once the pending and missing checks are no longer expected.
	Overdue *OverdueChecks `json:"overdue,omitempty"`
	// Restarting is set just before Landfall closes and reopens the pull request, so that changed workflows run on it.
	Restarting bool `json:"restarting,omitempty"`
	// Approvers and Objectors are those of forge.approvers whose last review, at Commit, approves or asks for changes.
	Approvers []string `json:"approvers,omitempty"`
	Objectors []string `json:"objectors,omitempty"`
}

// OverdueChecks says why a pull request's checks are no longer expected.
type OverdueChecks struct {
	Message string `json:"message"`
	// Workflows identifies the repository's workflow files at that time.
	Workflows Digest `json:"workflows"`
}

func (Outage) Type() Type   { return "outage" }
func (Waiting) Type() Type  { return "waiting" }
func (PullSeen) Type() Type { return "pull_seen" }

func forgeEvents() []Data {
	return []Data{Outage{}, Waiting{}, PullSeen{}, TrunkSeen{}, FollowIntent{}, Followed{}}
}
