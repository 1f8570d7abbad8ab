package events

// ReasonTrunk means that the trunk cannot be merged into the base without a person.
const ReasonTrunk Reason = "trunk-not-followed"

// JobFollow brings the trunk's commits into the base, through the gate.
const JobFollow JobKind = "follow"

// TrunkSeen records a change to the trunk, or to the pull request from the base to the trunk.
type TrunkSeen struct {
	Commit SHA `json:"commit"`
	// Merged is the commit of the base that the trunk last took in, whether by a merge, a squash or a rebase.
	Merged SHA `json:"merged,omitempty"`
	// URL is that of the open pull request, if there is one.
	URL string `json:"url,omitempty"`
}

// FollowIntent announces a compare-and-swap of the base to a commit that contains the trunk, before it is tried.
type FollowIntent struct {
	From  SHA `json:"from"`
	To    Tip `json:"to"`
	Trunk SHA `json:"trunk"`
}

// Followed ends a job that tried to bring the trunk's commits into the base. It succeeded unless there is a problem.
type Followed struct {
	Trunk   SHA    `json:"trunk"`
	Merged  SHA    `json:"merged,omitempty"`
	Base    Tip    `json:"base"`
	Problem string `json:"problem,omitempty"`
	// Postponed says that the trunk was merged in because stories had pull requests to the base. The base is rebased
	// once none has.
	Postponed bool `json:"postponed,omitempty"`
	// Taken, if set with a problem, is the last commit of the base that the trunk has taken in by a squash or a rebase.
	Taken SHA `json:"taken,omitempty"`
}

func (TrunkSeen) Type() Type    { return "trunk_seen" }
func (FollowIntent) Type() Type { return "follow_intent" }
func (Followed) Type() Type     { return "followed" }

func (Followed) endsRun() {}
