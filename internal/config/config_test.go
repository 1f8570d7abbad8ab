package config

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

// minimal is two lines, so what a test adds starts on line 3.
const minimal = "gate.command = 'make test'\nworker.bridge = 'claude'\n"

func mustParse(t *testing.T, text string) *File {
	t.Helper()
	f, err := Parse([]byte(text))
	require.NoError(t, err)
	return f
}

func matches(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

func TestDefaults(t *testing.T) {
	minutes := func(n time.Duration) events.Duration { return events.Duration(n * time.Minute) }
	agent := events.Agent{Bridge: "claude", Timeout: minutes(60), IdleTimeout: minutes(15)}
	assert.Equal(t, events.Policy{
		Base: "main", Poll: minutes(1) / 4, Board: events.Board{Kind: "markdown", Path: "stories"},
		Gate: events.TestGate{
			Command: "make test", Runner: "auto", Quick: events.Duration(10 * time.Second), Mutants: 7, Tests: defaultTests(), Untested: defaultUntested(),
			OnlyLabels: []string{"gate-only", "refactor", "chore", "docs"}, Timeout: minutes(30),
		},
		Fleet:  events.Limits{MaxWaveSize: 1, Attempts: 3, Turns: 7, Reviews: 7, MinFreeMB: 500},
		Worker: agent, Judge: agent,
		Planner:    events.Planner{Agent: agent, MaxCycles: 3, Quorum: 2, Voters: []events.Agent{agent, agent, agent}},
		Merge:      events.Merge{Style: events.StyleMerge, Auto: true, Union: []string{"CHANGELOG.md"}},
		Resilience: events.Resilience{MaxConsecutiveFailures: 3},
		Release:    events.Release{Branch: "production", Timeout: minutes(30)},
		Sandbox:    events.Sandbox{Mode: "on", Network: "closed"},
	}, mustParse(t, minimal).Policy)
}

func TestSettingsReplaceDefaults(t *testing.T) {
	f := mustParse(t, minimal+"gate.tests = ['./qa/']\ngate.untested = []\nboard.kind = 'backlog'\n[merge]\nauto = false\nunion = []")
	assert.Equal(t, []string{"qa/**"}, f.Gate.Tests)
	assert.Empty(t, f.Gate.Untested)
	assert.Empty(t, f.Merge.Union)
	assert.False(t, f.Merge.Auto)
	assert.Equal(t, "backlog", f.Board.Path)
	assert.Equal(t, "a/b", mustParse(t, minimal+"board.path = './a/b/'").Board.Path)
}

func TestRolesInherit(t *testing.T) {
	f := mustParse(t, `gate.command = 'x'
worker = {command = './agent', model = 'big'}
planner = {bridge = 'codex', timeout = '5m', voters = [{}, {bridge = 'gemini', timeout = '1m'}, {model = 'small'}, {}]}`)
	assert.Equal(t, events.BridgeCommand, f.Worker.Bridge)
	assert.Equal(t, f.Worker, f.Judge)
	assert.Equal(t, events.Agent{Bridge: "codex", Timeout: events.Duration(5 * time.Minute), IdleTimeout: f.Worker.IdleTimeout}, f.Planner.Agent)
	assert.Equal(t, f.Planner.Agent, f.Planner.Voters[0])
	assert.Equal(t, events.Duration(time.Minute), f.Planner.Voters[1].Timeout)
	assert.Equal(t, "small", f.Planner.Voters[2].Model)
	assert.Equal(t, 3, f.Planner.Quorum)
}

func TestWindowsFile(t *testing.T) {
	const text = "[gate]\ncommand = '''\na\nb'''\n[worker]\nbridge = 'codex'\n"
	assert.Equal(t, mustParse(t, text), mustParse(t, "\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n")))
}

func TestErrors(t *testing.T) {
	for _, c := range []struct{ text, cause, fix string }{
		{"[fleet]\natempts = 2", `:4: unknown key "fleet.atempts"; the nearest known key is "fleet.attempts"`, "write attempts"},
		{"[flet]\nturns = 2", `:3: unknown key "flet"; the nearest known key is "fleet"`, "write fleet"},
		{"[fleet]\nbase = 'x'", `:4: unknown key "fleet.base"; the nearest known key is "base"`, "above the first heading"},
		{"turns = 2", `"fleet.turns"`, "move turns under [fleet]"},
		{"[[done]]\ncommand = 'a'\n[[done]]\ncomand = 'b'", `:6: unknown key "done[1].comand"`, "write command"},
		{"[done]\ncommand = 'a'", ":3: done must be a list of tables", "[[done]]"},
		{"[[done]]\ncommand = 'a'\nabsent = 'b'", ":3: done[0] must set exactly one", "of its own"},
		{"[[done]]\nabsent = '('", ":4: done[0].absent is not a regular expression", "RE2"},
		{"[[done]]\nabsent = \"\\d\"", ":4: ", "single quotes"},
		{"base = main", ":3: ", `key = "text"`},
		{"base = “main”", ":3: ", "curly quotes"},
		{"base = 'caf\xe9'", ":3: ", "UTF-8"},
		{"base = 'a'\nbase = 'b'", ":4: ", "once"},
		{"base = 'a'\rremote = ''", ":3: ", "line endings"},
		{"base = 'a..b'", `:3: base "a..b" is not the name of a branch`, "git branch"},
		{"remote = 'https://example.com/a.git'", ":3: remote is not the name of a remote", "not an address"},
		{"board.kind = 'github'", ":3: board.kind needs a remote", "origin"},
		{"forge.trunk = 'main'\nremote = 'origin'", ":3: forge.trunk is the base branch", "landfall/next"},
		{"forge.pull_requests = true\nremote = 'origin'", ":3: forge.pull_requests has nobody to approve", "forge.approvers"},
		{"forge.approvers = ['@org/team']", ":3: forge.approvers[0]", "login"},
		{"forge.url = 'https://me:pw@forge.example/api/v3'", ":3: forge.url holds a user or a password", "GITHUB_TOKEN"},
		{"forge.repo = 'a/b/c'", ":3: forge.repo", "owner/name"},
		{"board.ready_label = 'ready'", ":3: board.ready_label is for a board of issues", "remove"},
		{"sandbox.env = ['GITHUB_TOKEN']\nboard.kind = 'github'\nremote = 'origin'", ":3: sandbox.env[0] would let agents", "another"},
		{"sandbox.env = ['CI', 'GH_TOKEN']\nboard.kind = 'github'\nremote = 'origin'", ":3: sandbox.env[1] would let agents", "another"},
		{"board.path = 'a/../../b'", ":3: board.path", "below the repository's root"},
		{"board.path = '.'", ":3: board.path", "below the repository's root"},
		{"gate.copy = [\n'a',\n'.git/config']", ":5: gate.copy[1]", "below the repository's root"},
		{"gate.keep = 'target'", ":3: gate.keep must be a list", "brackets"},
		{"gate.tests = ['[']", `:3: gate.tests[0] "[" is not a glob`, "close"},
		{"gate.protected = ['/a']", "matches nothing", "relative"},
		{"gate.validate = ' '", "would pass anything", "remove it"},
		{"gate.timeout = 30", ":3: gate.timeout must be a length of time", `"30m"`},
		{"gate.timeout = '0s'", ":3: gate.timeout must be longer than zero", `"30m"`},
		{"fleet.turns = 0", ":3: fleet.turns is 0", "from 1 to"},
		{"fleet.turns = '7'", "must be a whole number", "without quotes"},
		{"merge.auto = 'no'", "must be true or false", "without quotes"},
		{"judge = 'codex'", "judge must be a table", "bridge"},
		{"judge.bridge = 'Codex'", `:3: judge.bridge cannot be "Codex"`, `"codex"`},
		{"judge.bridge = 'command'", ":3: judge.command is not set", "starts your agent"},
		{"worker.command = 'x'", "is not used by the claude bridge", `bridge = "command"`},
		{"worker.model = '--yolo'", "is not the name of a model", "name alone"},
		{"planner.quorum = 4", ":3: planner.quorum is 4", "from 1 to 3"},
		{"budget.per_day_tokens = -1", "is negative", "0 for no limit"},
		{"release.tag = 'v{semver}'", "unknown placeholder", "{version}"},
		{"release.branch = 'main'", "is the base branch", "promoted"},
		{"sandbox.mode = 'no'", "sandbox.mode cannot be", `"off"`},
		{"sandbox.writable = ['tmp']", "is not an absolute path", "~/"},
		{"sandbox.env = ['A=hunter2']", "is not the name of a variable", "name alone"},
		{"notifications.events = ['aplied']", "is not a type of event", `"applied"`},
		{"notifications.slack = 'hunter2'", "is not an address", "https://"},
		{"nats.url = '$LANDFALL_TEST_UNSET'", ":3: nats.url comes from $LANDFALL_TEST_UNSET, which is not set", "export"},
		{"nats.project = 'a.b'", "cannot be part of a subject", "letters"},
		{"nats.listen = '4222'", "is not a host and a port", "127.0.0.1"},
		{"nats.url = 'nats://daemon:sesame@localhost'", "nats.url holds a password", "$LANDFALL_NATS_URL"},
		{"nats.replicas = 3", "needs a cluster", "nats.url"},
		{"#" + strings.Repeat("a", MaxSize), "larger than 256 KiB", "scripts"},
		{"a = " + strings.Repeat("[", 100_000), ":3: ", "once"},
		{strings.Repeat("a.", 5_000) + "a = 1", `:3: unknown key "a"`, "remove"},
	} {
		_, err := Parse([]byte(minimal + c.text))
		if !assert.ErrorContains(t, err, c.cause) {
			continue
		}
		assert.True(t, errors.Is(err, ErrInvalid), c.cause)
		assert.True(t, strings.HasPrefix(err.Error(), FileName), c.cause)
		assert.NotContains(t, err.Error(), "\n", "one mistake is one problem")
		assert.NotContains(t, err.Error(), "hunter2")
		assert.Contains(t, errors.FlattenHints(err), c.fix, c.cause)
	}
}

func TestBranchNamesAgreeWithGit(t *testing.T) {
	for _, name := range []string{"main", "a/b", "é", "a.b", "a@b", "", "-a", "a b", "a/", "/a", "a//b", ".a", "a/.b", "a.", "a.lock", "a~1", "a@{1}", "HEAD", `a\b`} {
		var r report
		r.branch("base", name)
		cmd := exec.CommandContext(t.Context(), "git", "check-ref-format", "--branch", name)
		cmd.Dir = t.TempDir()
		assert.Equal(t, cmd.Run() != nil, r.failed(), name)
	}
}

func TestLoad(t *testing.T) {
	root := t.TempDir()
	_, err := Load(root)
	assert.True(t, errors.Is(err, ErrMissing) && errors.Is(err, ErrInvalid))
	assert.Contains(t, errors.FlattenHints(err), "landfall init")

	require.NoError(t, os.WriteFile(filepath.Join(root, FileName), []byte(minimal), 0o600))
	f, err := Load(root)
	require.NoError(t, err)
	assert.Equal(t, "make test", f.Gate.Command)
}

func TestSecrets(t *testing.T) {
	t.Setenv("HOOK", "https://hooks.example/abc")
	t.Setenv("BROKER", "nats://ada:hunter2@a.example, tls://token123@b.example")
	f := mustParse(t, minimal+"notifications = {webhook = '$HOOK', webhook_secret = 'whsec_c2VjcmV0'}\nnats.url = '${BROKER}'")
	assert.Equal(t, "https://hooks.example/abc", f.Notifications.Webhook)
	assert.Equal(t, []string{"https://hooks.example/abc", "whsec_c2VjcmV0", f.NATS.URL, "hunter2", "token123"}, f.Secrets())
	assert.Empty(t, mustParse(t, minimal).Secrets())
}

func TestDiff(t *testing.T) {
	before := mustParse(t, minimal+"gate.keep = []").Policy
	stored, err := json.Marshal(before)
	require.NoError(t, err)
	var after events.Policy
	require.NoError(t, json.Unmarshal(stored, &after))
	assert.Empty(t, Diff(before, after))

	after.Gate.Command, after.Fleet.Turns, after.Planner.Timeout = "a && b", 2, events.Duration(time.Second)
	after.Done = []events.DoneCheck{{Changed: "x"}}
	assert.Equal(t, []string{
		`gate.command: "make test" -> "a && b"`, "fleet.turns: 7 -> 2", `planner.timeout: "1h0m0s" -> "1s"`, `done: [] -> [{"changed":"x"}]`,
	}, Diff(before, after))
}

func TestDefaultGlobs(t *testing.T) {
	for name, want := range map[string]string{
		"a/b_test.go": "test", "a/testdata/x.md": "test untested", "src/a.spec.tsx": "test", "pkg/test_a.py": "test", "tests/cli.rs": "test",
		"src/test/java/A.java": "test", "ui/__snapshots__/a.snap": "test", "spec/a_spec.rb": "test",
		"README": "untested", "docs/a.png": "untested", "go.sum": "untested", "web/pnpm-lock.yaml": "untested", "requirements-dev.txt": "untested",
		"main.go": "", "src/latest.py": "", "src/Contest.java": "", "CMakeLists.txt": "", "api/spec/user.go": "", "internal/docs/render.go": "",
	} {
		var got []string
		if matches(defaultTests(), name) {
			got = append(got, "test")
		}
		if matches(defaultUntested(), name) {
			got = append(got, "untested")
		}
		assert.Equal(t, want, strings.Join(got, " "), name)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(minimal + "[[done]]\nabsent = 'x'\n[[planner.voters]]\nmodel = 'a'\n[nats]\nurl = 'nats://a:b@c'"))
	f.Add(Detected{Gate: "cd a && sh -c './b' | env A=1 python3 c.py", Command: "x", Keep: []string{"a"}}.Render())
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := Parse(content)
		if err != nil {
			require.True(t, errors.Is(err, ErrInvalid))
			require.NotEmpty(t, errors.FlattenHints(err))
			return
		}
		for _, glob := range ProtectedGlobs(&file.Policy) {
			require.True(t, doublestar.ValidatePattern(glob), glob)
		}
	})
}
