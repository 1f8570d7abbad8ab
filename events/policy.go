package events

import "time"

// Policy is the configuration that a fleet runs under, with defaults filled in
// and without secrets. It is recorded when drive starts and read from the log
// from then on.
type Policy struct {
	// Base is the branch that stories are read from and land on.
	Base string `json:"base" toml:"base"`
	// Remote is the git remote that holds the base branch, such as `"origin"`. Without it, stories land on the local
	// branch.
	Remote string `json:"remote,omitempty" toml:"remote"`
	// Poll is how often the remote and the forge are checked for changes.
	Poll Duration `json:"poll,omitzero" toml:"poll"`
	// Board says where stories come from.
	Board Board `json:"board" toml:"board"`
	// Forge connects Landfall to GitHub or Gitea. It needs `remote`.
	Forge Forge `json:"forge,omitzero" toml:"forge"`
	// Gate says how the project is tested.
	Gate TestGate `json:"gate" toml:"gate"`
	// Fleet limits how much runs at once, and how often a story is tried.
	Fleet Limits `json:"fleet" toml:"fleet"`
	// Worker is the agent that implements stories.
	Worker Agent `json:"worker" toml:"worker"`
	// Judge is the agent that reviews them. It uses the worker's bridge unless it names one, and on the same bridge
	// also the worker's model and command.
	Judge Agent `json:"judge" toml:"judge"`
	// Planner is the agent that writes plans and runs retros. It takes its defaults from the worker, as the judge
	// does.
	Planner Planner `json:"planner" toml:"planner"`
	// Merge says when a person must approve a landing, and which files are merged by keeping both sides.
	Merge Merge `json:"merge" toml:"merge"`
	// Done is the project's definition of done: checks that every story must pass. Each table sets exactly one key.
	Done []DoneCheck `json:"done,omitempty" toml:"done"`
	// Budget limits spending, in tokens.
	Budget Budget `json:"budget" toml:"budget"`
	// Resilience says how long Landfall retries after failures that are not caused by a story.
	Resilience Resilience `json:"resilience" toml:"resilience"`
	// Release says how an approved commit is released. Without commands, a release only moves the branch.
	Release Release `json:"release" toml:"release"`
	// Sandbox says what confined agents and gate commands may use.
	Sandbox Sandbox `json:"sandbox" toml:"sandbox"`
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
	// Kind is the board's format: Markdown files, a Backlog.md board, or issues on the forge.
	Kind BoardKind `json:"kind" toml:"kind"`
	// Path is the folder of the story files. Default: `"stories"`, or `"backlog"` for that kind.
	Path string `json:"path" toml:"path"`
	// DraftLabel marks an issue as a draft story. Default: `"landfall:draft"`.
	DraftLabel string `json:"draft_label,omitempty" toml:"draft_label"`
	// ReadyLabel marks an issue as a ready story. Default: `"landfall:ready"`.
	ReadyLabel string `json:"ready_label,omitempty" toml:"ready_label"`
}

// OnForge reports whether the stories are issues, and not files.
func (b Board) OnForge() bool { return b.Kind == BoardGitHub }

// InRepository reports whether the stories are files on the base, so that the commit which lands a story can also update it.
func (b Board) InRepository() bool { return b.Kind != BoardGitHub }

// TestGate says how the project is tested.
type TestGate struct {
	// Command runs the project's tests. Nothing lands unless it exits 0. Default: required.
	Command string `json:"command" toml:"command"`
	// Runner is the test runner whose results are read. `"auto"` uses whichever the command starts, and `"none"` only
	// exit codes.
	Runner Runner `json:"runner,omitempty" toml:"runner"`
	// Report is a glob of the JUnit XML files that the command writes, for a runner that is not built in.
	Report string `json:"report,omitempty" toml:"report"`
	// Validate runs in place of `gate.command` when a worker's result is verified, so that it can run fewer tests. The
	// changed test files are in `$LANDFALL_TESTS`. A built-in runner needs none. Default: `gate.command`.
	Validate string `json:"validate,omitempty" toml:"validate"`
	// Quick is the time below which the whole gate is run at each handoff. If it takes longer, only the story's own tests
	// are run there, and the whole gate once for each train.
	Quick Duration `json:"quick,omitempty" toml:"quick"`
	// Mutants is how many small wrong edits to a story's code its tests are tried against. 0 is none.
	Mutants int `json:"mutants,omitempty" toml:"mutants"`
	// Preflight is a command that must pass before work starts, such as `pg_isready`.
	Preflight string `json:"preflight,omitempty" toml:"preflight"`
	// Build compiles the tests without running them. It is used where no runner reports. Without it, a test that does
	// not compile then counts as a failing test.
	Build string `json:"build,omitempty" toml:"build"`
	// Setup prepares a working copy, for instance by installing dependencies. It runs for each turn, handoff and train
	// or, if `gate.keep` holds all that it makes, only when a manifest or lock file has changed. What it changes lands
	// only if a worker commits it.
	Setup string `json:"setup,omitempty" toml:"setup"`
	// Keep lists git-ignored folders that survive the reset of a working copy, such as `target`.
	Keep []string `json:"keep,omitempty" toml:"keep"`
	// Copy lists git-ignored files to copy from your checkout into each working copy, such as `.env.test`.
	Copy []string `json:"copy,omitempty" toml:"copy"`
	// Tests are globs that match tests and the files that tests read.
	Tests []string `json:"tests,omitempty" toml:"tests"`
	// Untested are globs of files that may change without a test.
	Untested []string `json:"untested,omitempty" toml:"untested"`
	// OnlyLabels are the story labels that let a story land without a failing test.
	OnlyLabels []string `json:"only_labels,omitempty" toml:"only_labels"`
	// Protected are globs that are added to the built-in protected paths. A story that changes one needs a person's
	// approval.
	Protected []string `json:"protected,omitempty" toml:"protected"`
	// Timeout limits one run of a gate command.
	Timeout Duration `json:"timeout" toml:"timeout"`
	// Parallel is how many gate commands may run at once on a machine. 0 is one for each CPU and at least 2, of which
	// only as many are whole suites as the CPUs have room for.
	Parallel int `json:"parallel" toml:"parallel"`
	// AlwaysRerun runs the gate again even if its result for the same tree is known.
	AlwaysRerun bool `json:"always_rerun" toml:"always_rerun"`
}

// IsSlow reports whether a gate that takes so long is to be run only for trains.
func (g TestGate) IsSlow(took time.Duration) bool { return took >= time.Duration(g.Quick) }

// Limits bound how much the fleet does at once, and how often it tries.
type Limits struct {
	// MaxWaveSize is how many stories may be dispatched together, as one wave.
	MaxWaveSize int `json:"max_wave_size" toml:"max_wave_size"`
	// MaxTrainSize is how many stories may be merged and tested together, as one train. 0 is no limit.
	MaxTrainSize int `json:"max_train_size" toml:"max_train_size"`
	// Attempts is how many failed attempts block a story.
	Attempts int `json:"attempts" toml:"attempts"`
	// Turns is how many workers may run at once.
	Turns int `json:"turns" toml:"turns"`
	// Reviews is how many verifications and judges may run at once.
	Reviews int `json:"reviews" toml:"reviews"`
	// MinFreeMB is the free disk space, in MB, below which no work starts. 0 turns the check off.
	MinFreeMB int `json:"min_free_mb" toml:"min_free_mb"`
	// WorktreeRoot is the folder in which working copies are made. Default: under `$XDG_STATE_HOME/landfall/`.
	WorktreeRoot string `json:"worktree_root,omitempty" toml:"worktree_root"`
}

// Bridge names the agent program to run, or is "command" for an agent of your own.
type Bridge string

// BridgeCommand runs a command line of the user's as the agent. Every other bridge is named after an agent program.
const BridgeCommand Bridge = "command"

// Agent says which program plays a role.
type Agent struct {
	// Bridge is the agent program to run. Default: required for the worker.
	Bridge Bridge `json:"bridge" toml:"bridge"`
	// Model is the model to ask for. Default: the program's own setting.
	Model string `json:"model,omitempty" toml:"model"`
	// Command is the shell command that starts an agent of your own. Setting it selects the `command` bridge.
	Command string `json:"command,omitempty" toml:"command"`
	// Timeout limits one run of the agent.
	Timeout Duration `json:"timeout" toml:"timeout"`
	// IdleTimeout ends a run that has printed nothing for this long.
	IdleTimeout Duration `json:"idle_timeout" toml:"idle_timeout"`
}

// Planner is the agent that plans, and the vote that its designs must win.
type Planner struct {
	Agent
	// MaxCycles is how many times a design may lose the vote before a person is asked.
	MaxCycles int `json:"max_cycles" toml:"max_cycles"`
	// Quorum is how many votes a design needs. Default: a majority.
	Quorum int `json:"quorum" toml:"quorum"`
	// Voters are the agents that vote on a design, one table for each, up to 25. Each takes its defaults from the
	// planner. Without any, the planner votes three times.
	Voters []Agent `json:"voters,omitempty" toml:"voters"`
}

// A DoneCheck is one line of the project's definition of done. Exactly one field is set.
type DoneCheck struct {
	// Command is a command that must exit 0 on the candidate.
	Command string `json:"command,omitempty" toml:"command"`
	// Changed is a glob that at least one changed file must match, such as `"CHANGELOG.md"`.
	Changed string `json:"changed,omitempty" toml:"changed"`
	// Absent is an RE2 regular expression that no added line may match.
	Absent string `json:"absent,omitempty" toml:"absent"`
}

// Budget bounds spending, in tokens. Zero is no limit.
type Budget struct {
	// PerStoryTokens limits one story, over all its roles and attempts. 0 is no limit.
	PerStoryTokens int64 `json:"per_story_tokens" toml:"per_story_tokens"`
	// PerDayTokens limits all agents together, for one day in UTC. 0 is no limit.
	PerDayTokens int64 `json:"per_day_tokens" toml:"per_day_tokens"`
}

// Resilience says how long the fleet retries after faults.
type Resilience struct {
	// MaxConsecutiveFailures is how many faults or merge conflicts in a row pause a story or a stage, and how many
	// gate runs in a row the base may outpace before `base-busy` is raised.
	MaxConsecutiveFailures int `json:"max_consecutive_failures" toml:"max_consecutive_failures"`
}

// SandboxMode turns confinement on or off.
type SandboxMode string

// The modes of confinement.
const (
	SandboxOn  SandboxMode = "on"
	SandboxOff SandboxMode = "off"
)

// NetworkMode says whether confined commands may reach any host.
type NetworkMode string

// The modes of the network. A stored policy that has none is taken as closed.
const (
	NetworkClosed NetworkMode = "closed"
	NetworkOpen   NetworkMode = "open"
)

// A Port is a port of the machine's loopback, such as "5432", or a "host:port".
type Port string

// UnmarshalText lets a config give a port as a number.
func (p *Port) UnmarshalText(text []byte) error {
	*p = Port(text)
	return nil
}

// Sandbox says what confined agents and gate commands may use.
type Sandbox struct {
	// Mode says whether agents and gate commands are confined.
	Mode SandboxMode `json:"mode" toml:"mode"`
	// Readable lists further paths that they may read. Each starts with `/` or `~/`.
	Readable []string `json:"readable,omitempty" toml:"readable"`
	// SetupReadable lists paths that only `gate.setup` may read, such as a `~/.npmrc` with a token.
	SetupReadable []string `json:"setup_readable,omitempty" toml:"setup_readable"`
	// Writable lists further paths that they may write. Each starts with `/` or `~/`.
	Writable []string `json:"writable,omitempty" toml:"writable"`
	// Env lists further environment variables that they inherit.
	Env []string `json:"env,omitempty" toml:"env"`
	// SetupEnv lists variables that only `gate.setup` inherits, such as `NPM_TOKEN`.
	SetupEnv []string `json:"setup_env,omitempty" toml:"setup_env"`
	// Network says whether they reach only your package registries, their model's service, `sandbox.hosts` and
	// `sandbox.ports`, or anything.
	Network NetworkMode `json:"network,omitempty" toml:"network"`
	// Hosts lists further hosts that they may reach by HTTPS, as `"example.com"` or `"*.example.com"`. For plain HTTP or
	// another port, write `"example.com:80"`.
	Hosts []string `json:"hosts,omitempty" toml:"hosts"`
	// Ports lists TCP ports that they may reach directly: `5432` on this machine's loopback, or `"db.internal:5432"`.
	Ports []Port `json:"ports,omitempty" toml:"ports"`
}

// ClosesNetwork reports whether commands reach only what is listed.
func (s Sandbox) ClosesNetwork() bool { return s.Mode != SandboxOff && s.Network != NetworkOpen }

// GateKey identifies a gate result: it covers the tree without its board files
// and every setting that could change the gate's answer.
func (p *Policy) GateKey(tree SHA) Digest {
	g := p.Gate
	scalars := []string{string(tree), g.Command, g.Setup, g.Timeout.String(), string(p.Sandbox.Mode)}
	// A stored policy may have no runner, and its keys must stay as they were recorded.
	if g.Runner != "" {
		scalars = append(scalars, string(g.Runner), g.Report)
	}
	s := p.Sandbox
	lists := [][]string{scalars, orNone(g.Keep), orNone(g.Copy), orNone(s.Writable), orNone(s.Env)}
	// The same holds for one that has no network.
	if s.Network != "" {
		network := []string{string(s.Network)}
		for _, port := range s.Ports {
			network = append(network, string(port))
		}
		lists = append(lists, network, orNone(s.Hosts), orNone(s.Readable), orNone(s.SetupReadable), orNone(s.SetupEnv))
	}
	return digestOfJSON(lists)
}

// KeyFor returns the key of a gate result that was run for a purpose. A candidate runs with caches that stories have
// written before any judge read them, so its results have keys of their own, and never stand in for those of a train.
func (p *Policy) KeyFor(purpose Purpose, tree SHA) Digest {
	if purpose == ForCandidate {
		tree += " unjudged"
	}
	return p.GateKey(tree)
}

// Commands returns the project's own commands, of which any may be empty. The scripts that they run are protected.
func (p *Policy) Commands() []string {
	return append(p.TestCommands(), p.Gate.Setup, p.Release.Deploy, p.Release.Smoke, p.Release.Rollback)
}

// TestCommands returns those of Commands that check a working copy.
func (p *Policy) TestCommands() []string {
	commands := []string{p.Gate.Command, p.Gate.Validate, p.Gate.Build, p.Gate.Preflight}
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
