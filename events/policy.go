package events

import "time"

// Policy is the configuration that a fleet runs under, with defaults filled in
// and without secrets. It is recorded when drive starts and read from the log
// from then on.
type Policy struct {
	Base       string      `json:"base" toml:"base"`
	Remote     string      `json:"remote,omitempty" toml:"remote"`
	Poll       Duration    `json:"poll,omitzero" toml:"poll"`
	Board      Board       `json:"board" toml:"board"`
	Forge      Forge       `json:"forge,omitzero" toml:"forge"`
	Gate       TestGate    `json:"gate" toml:"gate"`
	Fleet      Limits      `json:"fleet" toml:"fleet"`
	Worker     Agent       `json:"worker" toml:"worker"`
	Judge      Agent       `json:"judge" toml:"judge"`
	Planner    Planner     `json:"planner" toml:"planner"`
	Merge      Merge       `json:"merge" toml:"merge"`
	Done       []DoneCheck `json:"done,omitempty" toml:"done"`
	Budget     Budget      `json:"budget" toml:"budget"`
	Resilience Resilience  `json:"resilience" toml:"resilience"`
	Release    Release     `json:"release" toml:"release"`
	Sandbox    Sandbox     `json:"sandbox" toml:"sandbox"`
}

// BoardKind names a format of board.
type BoardKind string

// The kinds of board.
const (
	BoardMarkdown BoardKind = "markdown"
	BoardBacklog  BoardKind = "backlog"
	BoardGitHub   BoardKind = "github"
)

// Board says where stories come from.
type Board struct {
	Kind BoardKind `json:"kind" toml:"kind"`
	Path string    `json:"path" toml:"path"`
	// DraftLabel and ReadyLabel give the entry and ready states on a board of issues.
	DraftLabel string `json:"draft_label,omitempty" toml:"draft_label"`
	ReadyLabel string `json:"ready_label,omitempty" toml:"ready_label"`
}

// OnForge reports whether the stories are issues, and not files.
func (b Board) OnForge() bool { return b.Kind == BoardGitHub }

// Forge says which forge the remote belongs to, and what is done there.
type Forge struct {
	// URL is the root of the API, and Repo is "owner/name". For github.com both follow from the remote.
	URL  string `json:"url,omitempty" toml:"url"`
	Repo string `json:"repo,omitempty" toml:"repo"`
	// Trunk is the protected branch that the base follows, and keeps a pull request to.
	Trunk        string   `json:"trunk,omitempty" toml:"trunk"`
	PullRequests bool     `json:"pull_requests,omitempty" toml:"pull_requests"`
	Approvers    []string `json:"approvers,omitempty" toml:"approvers"`
	// Checks must have reported on a pull request. Any other that has must be green too.
	Checks []string `json:"checks,omitempty" toml:"checks"`
}

// UsesForge reports whether anything is read from a forge, or written there.
func (p *Policy) UsesForge() bool {
	return p.Board.OnForge() || p.Forge.PullRequests || p.Forge.Trunk != ""
}

// TestGate says how a tree is proved.
type TestGate struct {
	Command     string   `json:"command" toml:"command"`
	Validate    string   `json:"validate,omitempty" toml:"validate"`
	Preflight   string   `json:"preflight,omitempty" toml:"preflight"`
	Build       string   `json:"build,omitempty" toml:"build"`
	Setup       string   `json:"setup,omitempty" toml:"setup"`
	Keep        []string `json:"keep,omitempty" toml:"keep"`
	Copy        []string `json:"copy,omitempty" toml:"copy"`
	Tests       []string `json:"tests,omitempty" toml:"tests"`
	Untested    []string `json:"untested,omitempty" toml:"untested"`
	OnlyLabels  []string `json:"only_labels,omitempty" toml:"only_labels"`
	Protected   []string `json:"protected,omitempty" toml:"protected"`
	Timeout     Duration `json:"timeout" toml:"timeout"`
	Parallel    int      `json:"parallel" toml:"parallel"`
	AlwaysRerun bool     `json:"always_rerun" toml:"always_rerun"`
}

// Limits bound how much the fleet does at once, and how often it tries.
type Limits struct {
	MaxWaveSize  int    `json:"max_wave_size" toml:"max_wave_size"`
	MaxTrainSize int    `json:"max_train_size" toml:"max_train_size"`
	Attempts     int    `json:"attempts" toml:"attempts"`
	Turns        int    `json:"turns" toml:"turns"`
	Reviews      int    `json:"reviews" toml:"reviews"`
	MinFreeMB    int    `json:"min_free_mb" toml:"min_free_mb"`
	WorktreeRoot string `json:"worktree_root,omitempty" toml:"worktree_root"`
}

// Bridge names the adapter that starts an agent program.
type Bridge string

// The bridges.
const (
	BridgeClaude   Bridge = "claude"
	BridgeCodex    Bridge = "codex"
	BridgeGemini   Bridge = "gemini"
	BridgeOpenCode Bridge = "opencode"
	BridgeCommand  Bridge = "command"
)

// Agent says which program plays a role.
type Agent struct {
	Bridge      Bridge   `json:"bridge" toml:"bridge"`
	Model       string   `json:"model,omitempty" toml:"model"`
	Command     string   `json:"command,omitempty" toml:"command"`
	Timeout     Duration `json:"timeout" toml:"timeout"`
	IdleTimeout Duration `json:"idle_timeout" toml:"idle_timeout"`
}

// Planner is the agent that plans, and the vote that its designs must win.
type Planner struct {
	Agent
	MaxCycles int `json:"max_cycles" toml:"max_cycles"`
	Quorum    int `json:"quorum" toml:"quorum"`
	// Voters holds one agent for each vote. By default: the planner's, three times.
	Voters []Agent `json:"voters,omitempty" toml:"voters"`
}

// Merge says when a person must approve a landing, and which files never conflict.
type Merge struct {
	Auto                 bool     `json:"auto" toml:"auto"`
	RequireHumanApproval bool     `json:"require_human_approval" toml:"require_human_approval"`
	Union                []string `json:"union,omitempty" toml:"union"`
}

// A DoneCheck is one line of the project's definition of done. Exactly one field is set.
type DoneCheck struct {
	// Command must exit 0 on the candidate.
	Command string `json:"command,omitempty" toml:"command"`
	// Changed is a glob that one of the candidate's writes must match.
	Changed string `json:"changed,omitempty" toml:"changed"`
	// Absent is a regular expression that no added line may match.
	Absent string `json:"absent,omitempty" toml:"absent"`
}

// Budget bounds spending, in tokens. Zero is no limit.
type Budget struct {
	PerStoryTokens int64 `json:"per_story_tokens" toml:"per_story_tokens"`
	PerDayTokens   int64 `json:"per_day_tokens" toml:"per_day_tokens"`
}

// Resilience says how long the fleet puts up with failing machinery.
type Resilience struct {
	MaxConsecutiveFailures int `json:"max_consecutive_failures" toml:"max_consecutive_failures"`
}

// Release says how an approved head is promoted.
type Release struct {
	Branch   string   `json:"branch" toml:"branch"`
	Deploy   string   `json:"deploy,omitempty" toml:"deploy"`
	Smoke    string   `json:"smoke,omitempty" toml:"smoke"`
	Rollback string   `json:"rollback,omitempty" toml:"rollback"`
	Timeout  Duration `json:"timeout" toml:"timeout"`
}

// SandboxMode turns confinement on or off.
type SandboxMode string

// The modes of confinement.
const (
	SandboxOn  SandboxMode = "on"
	SandboxOff SandboxMode = "off"
)

// Sandbox widens what agents and gates may touch.
type Sandbox struct {
	Mode     SandboxMode `json:"mode" toml:"mode"`
	Writable []string    `json:"writable,omitempty" toml:"writable"`
	Env      []string    `json:"env,omitempty" toml:"env"`
}

// GateKey identifies a gate result: it covers the tree without its board files
// and every setting that could change the gate's answer.
func (p *Policy) GateKey(tree SHA) Digest {
	g := p.Gate
	return digestOfJSON([][]string{
		{string(tree), g.Command, g.Setup, g.Timeout.String(), string(p.Sandbox.Mode)},
		orNone(g.Keep), orNone(g.Copy), orNone(p.Sandbox.Writable), orNone(p.Sandbox.Env),
	})
}

// Commands returns the project's own commands, of which any may be empty. The scripts that they run are protected.
func (p *Policy) Commands() []string {
	commands := []string{p.Gate.Command, p.Gate.Validate, p.Gate.Build, p.Gate.Setup, p.Gate.Preflight,
		p.Release.Deploy, p.Release.Smoke, p.Release.Rollback}
	for _, check := range p.Done {
		commands = append(commands, check.Command)
	}
	return commands
}

// orNone makes an empty list and an absent one encode alike.
func orNone(list []string) []string {
	if len(list) == 0 {
		return nil
	}
	return list
}

// Duration is a length of time that is written as text, such as "30m".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}
