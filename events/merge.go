package events

// MergeStyle says what commits a landing puts on the base.
type MergeStyle string

// The styles. A stored policy that has none is taken as StyleMerge.
const (
	StyleMerge  MergeStyle = "merge"
	StyleSquash MergeStyle = "squash"
)

// Merge says what commits a landing makes, when a person must approve it, and which files never conflict.
type Merge struct {
	// Style is how a story lands: as one commit with one parent, or as a merge of its worker's commits. `init` chooses
	// by the repository's history.
	Style MergeStyle `json:"style,omitempty" toml:"style"`
	// SignOff adds a `Signed-off-by` trailer, with git's user, to every commit that Landfall puts on the base.
	SignOff bool `json:"sign_off,omitempty" toml:"sign_off"`
	// SubjectPrefix starts the subjects of Landfall's own commits, such as those that queue stories. Default: `"chore: "`
	// if recent commits are conventional, and otherwise none.
	SubjectPrefix string `json:"subject_prefix,omitempty" toml:"subject_prefix"`
	// SkipHook lands messages without running the repository's commit-msg hook on them.
	SkipHook bool `json:"skip_hook,omitempty" toml:"skip_hook"`
	// Auto lets stories land without approval. With `false`, every story waits for a person.
	Auto bool `json:"auto" toml:"auto"`
	// RequireHumanApproval makes every story wait for a person before it lands.
	RequireHumanApproval bool `json:"require_human_approval" toml:"require_human_approval"`
	// Union are globs of files in which a merge keeps both sides, where both only add lines.
	Union []string `json:"union,omitempty" toml:"union"`
}

// Squashes reports whether each story lands as one commit with one parent.
func (m Merge) Squashes() bool { return m.Style == StyleSquash }

// The kinds of fault that keep Landfall from making a commit.
const (
	// FaultSigning means that git's config asks for a signature, and the key cannot be used without a person.
	FaultSigning FaultKind = "signing-failed"
	// FaultHook means that the commit-msg hook cannot run, or refuses a message of Landfall's own.
	FaultHook FaultKind = "commit-hook"
)

// ReasonSigning is the reason to escalate a FaultSigning.
const ReasonSigning Reason = "signing-failed"
