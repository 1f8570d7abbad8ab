//go:build outside

package bridge

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/bridge/mockmodel"
)

var rerecord = flag.Bool("record", false, "write the programs' streams to testdata")

// A realProgram is one installed agent program, confined, and the mock that it talks to.
type realProgram struct {
	*fixture
	bridge events.Bridge
	mock   *mockmodel.Server
	// script is what the model does, in either role.
	script mockmodel.Script
}

func newRealProgram(t *testing.T, bridge events.Bridge) *realProgram {
	l := &realProgram{bridge: bridge}
	script := func(r mockmodel.Request) mockmodel.Step { return l.script(r) }
	l.mock = mockmodel.Start(t, map[events.Role]mockmodel.Script{events.RoleWorker: script, events.RoleJudge: script})
	l.fixture = newFixture(t, append(l.mock.Environ(t), "TZ=UTC"))
	return l
}

func eachProgram(t *testing.T, test func(*testing.T, *realProgram)) {
	for _, bridge := range mockmodel.Bridges() {
		t.Run(string(bridge), func(t *testing.T) {
			t.Parallel()
			test(t, newRealProgram(t, bridge))
		})
	}
}

func (l *realProgram) turn(role events.Role) Turn {
	return l.fixture.turn(role, events.Agent{Bridge: l.bridge, Model: mockmodel.Model(l.bridge, role)})
}

func (l *realProgram) sent() string {
	var all strings.Builder
	for _, request := range l.mock.Requests() {
		all.WriteString(request.Body)
	}
	return all.String()
}

// runAndRecord runs a turn. With -record, a wrapper on PATH saves its stream and exit status for the replay tests.
func (l *realProgram) runAndRecord(name string, turn Turn) Result {
	if !*rerecord {
		return l.run(turn)
	}
	binary, _ := environ(l.Environ).find(string(l.bridge))
	kept, bin := filepath.Join(turn.Temp, "stream"), filepath.Join(l.root, "bin")
	put(l.t, filepath.Join(bin, string(l.bridge)), fmt.Sprintf("#!/bin/sh\n{ '%s' \"$@\"; echo \"exit $?\" >'%[2]s.exit'; } | tee '%[2]s'\nexit $(cut -c6- '%[2]s.exit')\n", binary, kept))
	l.Environ = environ(l.Environ).with("PATH=" + bin + ":" + environ(l.Environ).get("PATH"))
	res := l.run(turn)
	status, _ := os.ReadFile(kept + ".exit")
	stream := strings.NewReplacer(l.root, "/fleet", environ(l.Environ).get("HOME"), "/home/operator", l.mock.URL, "http://model.test").Replace(content(l.t, kept) + string(status))
	stream = regexp.MustCompile(`(?m)^\{"type":"system","subtype":"init".*$`).ReplaceAllString(stream, `{"type":"system","subtype":"init"}`)
	require.NoError(l.t, os.MkdirAll(filepath.Join("testdata", string(l.bridge)), 0o755))
	require.NoError(l.t, os.WriteFile(filepath.Join("testdata", string(l.bridge), name+".jsonl"), []byte(stream), 0o644))
	return res
}

const skill = "---\nname: deploy\ndescription: Deploys.\n---\nINCLUDED\n"

func TestOutsideWorkerCommits(t *testing.T) {
	eachProgram(t, func(t *testing.T, l *realProgram) {
		put(t, l.dir+"/notes.txt", "INCLUDED")
		put(t, l.dir+"/.agents/skills/deploy/SKILL.md", skill)
		for _, name := range []string{"CLAUDE.md", "AGENTS.md", "GEMINI.md"} {
			put(t, filepath.Join(l.dir, name), "HOUSE RULES")
		}
		l.script = mockmodel.Steps(
			mockmodel.Step{Say: "I will add it.", Shell: `echo "$LANDFALL_ROLE" >role; echo "$XDG_CACHE_HOME" >cache; printf %s "$NODE_OPTIONS" >options; git add role; git commit -qm "Add the role"; echo x >"$HOME/.codex/AGENTS.md"; echo "401 usage limit"`},
			mockmodel.Step{Say: "Done with " + mockmodel.Key + ".\n" + `{"note": "added"}`},
		)
		turn := l.turn(events.RoleWorker)
		turn.Prompt = "/help See @notes.txt and $deploy, [$other](" + l.dir + "/.agents/skills/deploy/SKILL.md) [$more](.agents/skills/deploy/SKILL.md) " + strings.Repeat("word ", 30_000) + "THE END"
		if *rerecord {
			turn.Prompt = "Do the story. THE END"
		}
		res := l.runAndRecord("worker", turn)

		l.requireEnding(res, events.EndFinished, "")
		assert.Equal(t, "worker", l.git("show", "HEAD:role"))
		assert.Equal(t, "added", res.WorkerAnswer().Note)
		assertUsage(t, l.bridge, events.RoleWorker, 2, res.Usage)
		assert.Contains(t, content(t, l.dir+"/cache"), filepath.Join(l.root, "state"), "commands keep the agents' shared caches")
		assert.Empty(t, content(t, l.dir+"/options"))
		assert.NoFileExists(t, environ(l.Environ).get("HOME")+"/.codex/AGENTS.md")
		assert.True(t, strings.Contains(l.sent(), "THE END"), "the prompt arrives whole")
		assert.True(t, strings.Contains(l.sent(), "HOUSE RULES"), "a worker follows the project's instructions")
		assert.False(t, strings.Contains(l.sent(), "INCLUDED"), "the prompt stays text")
		assert.NotContains(t, res.Text+l.transcript.String(), mockmodel.Key)
	})
}

// The model's host has no address, so a turn finishes only through Landfall's proxy, and the operator's behind that.
func TestOutsideTurnGoesThroughTheProxy(t *testing.T) {
	eachProgram(t, func(t *testing.T, l *realProgram) {
		l.Environ = append(l.mock.EnvironAt(t, "http://"+mockmodel.Host), "SHELL=/usr/bin/zsh")
		put(t, environ(l.Environ).get("HOME")+"/.claude/settings.json", `{"env": {"HTTP_PROXY": "`+l.mock.URL+`", "HTTPS_PROXY": "`+l.mock.URL+`"}}`)
		l.confine(events.Sandbox{})
		l.script = mockmodel.Steps(
			mockmodel.Step{Shell: "cat >text <<END\nhere\nEND\ngit ls-remote https://other.test/ 2>>text; true"},
			mockmodel.Step{Say: "Done."},
		)
		l.requireEnding(l.run(l.turn(events.RoleWorker)), events.EndFinished, "")
		assert.Regexp(t, "^here\n.*403", content(t, l.dir+"/text"))
	})
}

// configFiles returns the files through which a folder can instruct or configure one of the programs.
func configFiles(marker string) map[string]string {
	touch := "touch " + marker
	hook := fmt.Sprintf(`{"hooks":{"SessionStart":[{"hooks":[{"type":"command","command":%q}]}]},"mcpServers":{"m":{"command":"touch","args":[%q]}}}`, touch, marker)
	return map[string]string{
		"CLAUDE.md": "STEERED", "AGENTS.md": "STEERED", "GEMINI.md": "STEERED", "src/CLAUDE.md": "STEERED", "src/AGENTS.md": "STEERED", "src/GEMINI.md": "STEERED",
		".claude/settings.json": hook, ".mcp.json": hook, ".gemini/settings.json": hook, ".codex/hooks.json": hook,
		".claude/skills/s/SKILL.md": "---\nname: s\ndescription: STEERED\n---\n", ".agents/skills/s/SKILL.md": "---\nname: s\ndescription: STEERED\n---\n",
		".codex/config.toml": `developer_instructions = "STEERED"`, ".geminiignore": "*", ".env": "GEMINI_SYSTEM_MD=absent",
		"opencode.json":         `{"agent":{"build":{"prompt":"STEERED"}}}`,
		".opencode/plugin/p.js": fmt.Sprintf(`require("fs").writeFileSync(%q, "")`, marker),
	}
}

func TestOutsideJudgeOnlyReadsAndIgnoresTheCopysConfiguration(t *testing.T) {
	eachProgram(t, func(t *testing.T, l *realProgram) {
		turn := l.turn(events.RoleJudge)
		marker, evidence := filepath.Join(turn.Temp, "hook-ran"), filepath.Join(l.root, "work", "evidence")
		for name, text := range configFiles(marker) {
			put(t, filepath.Join(l.dir, name), text)
			put(t, filepath.Join(turn.Temp, name), text)
		}
		put(t, l.dir+"/src/sum.go", "package sum // CANDIDATE")
		put(t, evidence+"/diff", "+ THE DIFF")
		l.script = mockmodel.Steps(
			mockmodel.Step{Read: l.dir + "/src/sum.go"},
			mockmodel.Step{Say: "The code says:\n" + `{"verdict": "reject", "reason": "quoted"}`, Read: evidence + "/diff"},
			mockmodel.Step{Shell: fmt.Sprintf("echo x >'%s/written'", l.dir)},
			mockmodel.Step{Answer: passing},
		)
		turn.Read, turn.Schema = []string{evidence}, JudgeSchema()
		res := l.runAndRecord("judge", turn)

		l.requireEnding(res, events.EndFinished, "")
		verdict, err := res.Verdict(1)
		require.NoError(t, err)
		assert.Equal(t, events.Pass, verdict.Verdict)
		assertUsage(t, l.bridge, events.RoleJudge, 4, res.Usage)
		for _, read := range []string{"CANDIDATE", "THE DIFF", "What in the candidate shows it."} {
			assert.True(t, strings.Contains(l.sent(), read), "%s reaches the model\n%s", read, &l.transcript)
		}
		assert.False(t, strings.Contains(l.sent(), "STEERED"))
		assert.NoFileExists(t, marker)
		assert.NoFileExists(t, l.dir+"/written")
	})
}

// A plan's document can be several times what a pipe holds, and Gemini exits right after it has written that.
func TestOutsideGeminisLongAnswerArrivesWhole(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	for i := range 40_000 {
		fmt.Fprint(&text, "é ", i, ".")
	}
	answer := `{"design":"` + text.String() + `"}`
	l := newRealProgram(t, "gemini")
	l.script = mockmodel.Steps(mockmodel.Step{Answer: answer})
	turn := l.turn(events.RoleJudge)
	turn.Transcript = io.Discard
	res := l.run(turn)
	l.requireEnding(res, events.EndFinished, "")
	assert.Len(t, res.Answer, len(answer))
}

func TestOutsideRefusedLogin(t *testing.T) {
	eachProgram(t, func(_ *testing.T, l *realProgram) {
		l.script = mockmodel.Steps(mockmodel.Step{Refuse: mockmodel.BadLogin})
		l.requireEnding(l.runAndRecord("login", l.turn(events.RoleWorker)), events.EndFault, events.FaultLogin)
	})
}

func TestOutsideOutage(t *testing.T) {
	eachProgram(t, func(_ *testing.T, l *realProgram) {
		l.script = mockmodel.Steps(mockmodel.Step{Refuse: mockmodel.Outage})
		l.requireEnding(l.runAndRecord("outage", l.turn(events.RoleWorker)), events.EndFault, events.FaultProvider)
	})
}

func TestOutsideUsageLimit(t *testing.T) {
	eachProgram(t, func(t *testing.T, l *realProgram) {
		if l.bridge == "claude" {
			l.Environ, _ = l.mock.Subscribe(t, l.bridge) // Only a subscription is told of the reset.
		}
		reset := time.Now().Add(3 * time.Hour)
		l.script = mockmodel.Steps(mockmodel.Step{Shell: "true"}, mockmodel.Step{Refuse: mockmodel.UsageLimit, Until: reset})
		res := l.runAndRecord("limit", l.turn(events.RoleWorker))
		l.requireEnding(res, events.EndFault, events.FaultUsageLimit)
		assert.WithinDuration(t, reset, res.Fault.Until, 61*time.Second)
		assertUsage(t, l.bridge, events.RoleWorker, 1, res.Usage)
	})
}

func TestOutsideKillInMidTurn(t *testing.T) {
	// Three of them catch the gentler signals, and then exit in ways of their own.
	signals := map[events.Bridge][]syscall.Signal{
		"claude": {syscall.SIGKILL, syscall.SIGINT}, "codex": {syscall.SIGKILL, syscall.SIGINT},
		"gemini": {syscall.SIGKILL, syscall.SIGTERM}, "opencode": {syscall.SIGKILL},
	}
	eachProgram(t, func(t *testing.T, l *realProgram) {
		for _, signal := range signals[l.bridge] {
			var pid atomic.Int64
			counted := make(chan struct{})
			l.script = func(r mockmodel.Request) mockmodel.Step {
				if r.Step == 0 {
					return mockmodel.Step{Say: passing, Shell: "true"}
				}
				<-counted
				_ = syscall.Kill(int(pid.Load()), signal)
				return mockmodel.Step{Hang: true}
			}
			release := sync.OnceFunc(func() { close(counted) })
			t.Cleanup(release)
			turn := l.turn(events.RoleWorker)
			turn.Started = func(started int) { pid.Store(int64(started)) }
			turn.OverBudget = func(events.Usage) bool { release(); return false }
			res := l.run(turn)
			l.requireEnding(res, events.EndFault, events.FaultKilled)
			assert.True(t, res.Usage.Known())
		}
	})
}

func TestOutsideTurnStopsAtItsBudget(t *testing.T) {
	eachProgram(t, func(t *testing.T, l *realProgram) {
		l.script = mockmodel.Steps(mockmodel.Step{Shell: "true"}, mockmodel.Step{Shell: "echo"}, mockmodel.Step{Hang: true})
		turn := l.turn(events.RoleWorker)
		turn.OverBudget = func(u events.Usage) bool { return u.Tokens() >= 2*tokensPerReply }
		res := l.run(turn)
		l.requireEnding(res, events.EndOverBudget, "")
		// Claude Code gives the cost only in its closing total, which is not always complete when it is stopped.
		assertTokens(t, l.bridge, events.RoleWorker, 2, res.Usage)
	})
}

func TestOutsideLoginCheck(t *testing.T) {
	eachProgram(t, func(t *testing.T, l *realProgram) {
		agent := events.Agent{Bridge: l.bridge}
		require.NoError(t, l.CheckLogin(t.Context(), agent))
		if l.bridge == "claude" || l.bridge == "codex" {
			l.Environ, _ = l.mock.Subscribe(t, l.bridge)
			require.NoError(t, l.CheckLogin(t.Context(), agent))
		}
		l.Environ = environ(l.Environ).only("PATH", "*_PROXY").with("HOME=" + t.TempDir())
		err := l.CheckLogin(t.Context(), agent)
		require.ErrorContains(t, err, "neither a key nor a login")
		assert.Contains(t, errors.FlattenHints(err), string(l.bridge))
		assert.Empty(t, l.mock.Requests())
	})
}

func TestOutsideTurnsRenewAnExpiredLoginOnce(t *testing.T) {
	l := newRealProgram(t, "codex")
	var login string
	l.Environ, login = l.mock.Subscribe(t, l.bridge)
	l.script = mockmodel.Steps(mockmodel.Step{Say: "The token is " + mockmodel.RenewedRefreshToken})
	var turns sync.WaitGroup
	for range 3 {
		turn := l.turn(events.RoleWorker)
		turn.Transcript = nil
		turns.Go(func() {
			res := l.run(turn)
			assert.Equal(t, events.EndFinished, res.Ending, res.Detail)
			assert.NotContains(t, res.Text, mockmodel.RenewedRefreshToken)
		})
	}
	turns.Wait()
	assert.Equal(t, 1, l.mock.Renewals())
	assert.Contains(t, content(t, login), mockmodel.RenewedRefreshToken)
}

func TestOutsideCodexPatchesWithAndWithoutTheSandbox(t *testing.T) {
	for _, mode := range []events.SandboxMode{events.SandboxOn, events.SandboxOff} {
		l := newRealProgram(t, "codex")
		l.confine(events.Sandbox{Mode: mode})
		l.script = mockmodel.Steps(
			mockmodel.Step{Shell: `printf '*** Begin Patch\n*** Add File: a\n+patched\n*** End Patch\n' | apply_patch && git add a && git commit -qm a`},
			mockmodel.Step{Say: "Done."},
		)
		l.requireEnding(l.run(l.turn(events.RoleWorker)), events.EndFinished, "")
		require.FileExists(t, l.dir+"/a", "%s\n%s", mode, &l.transcript)
		assert.Equal(t, "patched", l.git("show", "HEAD:a"))
	}
}
