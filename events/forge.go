package events

// The kinds of fault that a remote or a forge causes.
const (
	FaultUnreachable FaultKind = "unreachable"
	FaultRateLimit   FaultKind = "rate-limit"
	// FaultDenied: the credentials are missing, revoked, or lack a permission.
	FaultDenied FaultKind = "credentials-refused"
	// FaultForbidden: the remote turned a push down.
	FaultForbidden FaultKind = "push-forbidden"
)

// Outside reports whether the cause lies with a remote or a forge. Such a fault
// pauses nothing: the work goes on by itself once the cause is gone.
func (k FaultKind) Outside() bool {
	return k == FaultUnreachable || k == FaultRateLimit || k == FaultDenied || k == FaultForbidden
}

// The outages that only a person can end are escalations.
const (
	ReasonDenied    Reason = "credentials-refused"
	ReasonForbidden Reason = "push-forbidden"
)

// Service names something outside that a fleet relies on.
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

func (Outage) Type() Type { return "outage" }

func forgeEvents() []Data { return []Data{Outage{}} }
