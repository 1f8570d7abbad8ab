package events

// Release says how an approved head is promoted.
type Release struct {
	// Branch is the branch that is moved to an approved commit.
	Branch string `json:"branch" toml:"branch"`
	// Deploy is the command that deploys the commit.
	Deploy string `json:"deploy,omitempty" toml:"deploy"`
	// Smoke is the command that checks the deployment.
	Smoke string `json:"smoke,omitempty" toml:"smoke"`
	// Rollback is the command that runs if `release.deploy` or `release.smoke` fails.
	Rollback string `json:"rollback,omitempty" toml:"rollback"`
	// Tag is the pattern for the name of each release's tag, such as `v{version}`. Without one, nothing is tagged.
	Tag string `json:"tag,omitempty" toml:"tag"`
	// Timeout limits each of the three commands.
	Timeout Duration `json:"timeout" toml:"timeout"`
}

// The reasons for which a promotion escalates.
const (
	ReasonPromotionFailed      Reason = "promotion-failed"
	ReasonPromotionInterrupted Reason = "promotion-interrupted"
	ReasonTagFailed            Reason = "tag-failed"
)

// Step names one effect of a promotion.
type Step string

// The steps, in their order. Rollback follows a deploy or a smoke that failed.
const (
	StepMove     Step = "move"
	StepDeploy   Step = "deploy"
	StepSmoke    Step = "smoke"
	StepRollback Step = "rollback"
)

// PromotionIntent begins a promotion, just before the release branch moves. It uses up the approval.
type PromotionIntent struct {
	Commit SHA    `json:"commit"`
	Branch string `json:"branch"`
	// From is where the branch is. It is empty if the branch is to be created.
	From SHA `json:"from,omitempty"`
	// Previous is the release that a rollback returns to. It is empty for the first.
	Previous SHA `json:"previous,omitempty"`
	// Tag is the name under which the commit is tagged if the promotion succeeds.
	Tag string `json:"tag,omitempty"`
}

// StepIntent says that one of the release's commands is about to run.
type StepIntent struct {
	Step    Step   `json:"step"`
	Command string `json:"command"`
}

// StepResult records how one of the release's commands ended.
type StepResult struct {
	Step   Step   `json:"step"`
	Result Result `json:"result"`
	Cause  Cause  `json:"cause,omitempty"`
	Exit   int    `json:"exit"`
	WallMS int64  `json:"wall_ms"`
	Output Digest `json:"output,omitempty"`
	// Excerpt is the end of the output of a command that was not green.
	Excerpt string `json:"excerpt,omitempty"`
}

// Promoted ends a promotion in which every step succeeded.
type Promoted struct {
	Commit   SHA    `json:"commit"`
	Branch   string `json:"branch"`
	Previous SHA    `json:"previous,omitempty"`
	// Notes list what the release holds, in Markdown.
	Notes string `json:"notes"`
}

// PromotionFailed ends a promotion at the step that failed.
type PromotionFailed struct {
	Commit  SHA    `json:"commit"`
	Step    Step   `json:"step"`
	Message string `json:"message"`
}

// TagRequested is a person's request to tag the last release, such as after its tag has failed.
type TagRequested struct {
	Commit SHA    `json:"commit"`
	Tag    string `json:"tag"`
}

// Tagged says that a release has its tag.
type Tagged struct {
	Commit SHA    `json:"commit"`
	Tag    string `json:"tag"`
	// Object is what the tag's ref holds.
	Object SHA `json:"object"`
	// Remote is the remote that has the tag, if there is one.
	Remote string `json:"remote,omitempty"`
}

// TagFailed says that a release's tag could not be made or pushed. The release itself stands.
type TagFailed struct {
	Commit  SHA    `json:"commit"`
	Tag     string `json:"tag"`
	Message string `json:"message"`
}

// ReleaseVoided says that the approval of a release is no longer valid.
type ReleaseVoided struct {
	Commit SHA    `json:"commit"`
	Reason string `json:"reason"`
}

// ReleaseCancelled withdraws an approval, or closes the escalation of a promotion without running it again.
type ReleaseCancelled struct {
	Commit SHA `json:"commit"`
	// Tag is set if the release stands, and only its tag is given up.
	Tag string `json:"tag,omitempty"`
}

func (PromotionIntent) Type() Type  { return "promotion_intent" }
func (StepIntent) Type() Type       { return "step_intent" }
func (StepResult) Type() Type       { return "step_result" }
func (Promoted) Type() Type         { return "promoted" }
func (PromotionFailed) Type() Type  { return "promotion_failed" }
func (TagRequested) Type() Type     { return "tag_requested" }
func (Tagged) Type() Type           { return "tagged" }
func (TagFailed) Type() Type        { return "tag_failed" }
func (ReleaseVoided) Type() Type    { return "release_voided" }
func (ReleaseCancelled) Type() Type { return "release_cancelled" }

func (Promoted) endsRun()        {}
func (PromotionFailed) endsRun() {}
func (Tagged) endsRun()          {}
func (TagFailed) endsRun()       {}

func releaseEvents() []Data {
	return []Data{
		PromotionIntent{}, StepIntent{}, StepResult{}, Promoted{}, PromotionFailed{},
		TagRequested{}, Tagged{}, TagFailed{}, ReleaseVoided{}, ReleaseCancelled{},
	}
}
