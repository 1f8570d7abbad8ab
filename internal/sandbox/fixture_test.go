package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/proc"
	"landfall/internal/proc/confine"
	"landfall/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) {
	proc.Main()
	os.Exit(m.Run())
}

// A machine is a home with a checkout and two working copies. Scripts find it at $ROOT.
type machine struct {
	testing.TB
	Options
	root string
	// setup makes its commands those of gate.setup.
	setup  bool
	runner *proc.Runner
}

const (
	stateDir = "home/.local/state/landfall/repo"
	copyDir  = stateDir + "/work/1"
	tempDir  = stateDir + "/work/1.tmp"
)

func newMachine(t testing.TB) *machine {
	m := &machine{TB: t, root: confine.RealPath(t.TempDir()), runner: proc.NewRunner()}
	t.Cleanup(m.runner.Close)
	m.Options = Options{
		Policy: events.Sandbox{Network: sandboxtest.Network()},
		Runner: m.runner, Support: sandboxtest.Support(),
		GitConfig: "[user]\nname = Test\nemail = test@example.com\n",
		Checkouts: []string{m.path("home/repo")},
		GitDir:    m.path("home/repo/.git"),
		Readable:  []string{m.path("home/repo/.git/objects")},
		StateDir:  m.path(stateDir),
		WorkRoot:  m.path(stateDir + "/work"),
		Environ:   []string{"HOME=" + m.path("home"), "PATH=" + os.Getenv("PATH")},
	}
	for _, dir := range []string{"home/repo", copyDir, tempDir} {
		require.NoError(t, os.MkdirAll(m.path(dir), 0o700))
	}
	return m
}

func (m *machine) path(name string) string { return filepath.Join(m.root, name) }

func (m *machine) write(name, text string) {
	require.NoError(m, os.MkdirAll(filepath.Dir(m.path(name)), 0o700))
	require.NoError(m, os.WriteFile(m.path(name), []byte(text), 0o600))
}

// eachWay runs a test as on a machine that has no namespaces and, if this one has, with them.
func eachWay(t *testing.T, test func(*machine)) {
	t.Run("plain", func(t *testing.T) {
		m := newMachine(t)
		m.Policy.Network, m.Support.NoNamespaces = events.NetworkOpen, errors.New("not in this test")
		test(m)
	})
	if sandboxtest.Support().NoNamespaces == nil {
		t.Run("namespaces", func(t *testing.T) { test(newMachine(t)) })
	}
}

func (m *machine) program(name, script string) {
	m.write(name, "#!/bin/sh\n"+script+"\n")
	require.NoError(m, os.Chmod(m.path(name), 0o700))
}

func (m *machine) link(name, target string) {
	require.NoError(m, os.MkdirAll(filepath.Dir(m.path(name)), 0o700))
	require.NoError(m, os.Symlink(target, m.path(name)))
}

func (m *machine) sandbox() *Sandbox {
	s, err := New(m.Options, AgentLogins{Home: []string{".agent", ".agent.json"}, Config: []string{"agent"}, Data: []string{"agent"}})
	require.NoError(m, err)
	return s
}

func (m *machine) access(kind Kind) Access {
	return Access{Kind: kind, Setup: m.setup, Write: []string{m.path(copyDir)}, Temp: m.path(tempDir), Env: []string{"ROOT=" + m.root}}
}

func (m *machine) env(kind Kind) variables {
	return parseVariables(m.sandbox().Env(m.access(kind)))
}

func (m *machine) exec(script, dir string, rules *confine.Rules, env []string) (string, int) {
	var out strings.Builder
	result, err := m.runner.Run(m.Context(), proc.Spec{
		Args: proc.Shell("set -e\n" + script), Dir: m.path(dir), Env: env, Confine: rules, Stdout: &out, Stderr: &out,
	})
	require.NoError(m, err)
	return out.String(), result.Code
}

// operator runs a script unconfined in the checkout.
func (m *machine) operator(script string) string {
	m.Helper()
	out, code := m.exec(script, "home/repo", nil, m.Environ)
	require.Zero(m, code, out)
	return out
}

func (m *machine) prepare(access Access) *Run {
	run, err := m.sandbox().For(access)
	require.NoError(m, err)
	return run
}

func (m *machine) try(kind Kind, script string) (string, int) {
	run := m.prepare(m.access(kind))
	return m.exec(script, copyDir, run.Rules, run.Env)
}

func (m *machine) allows(kind Kind, script string) string {
	m.Helper()
	out, code := m.try(kind, script)
	assert.Zero(m, code, "%s: %s: %s", kind, script, out)
	return out
}

func (m *machine) denies(kind Kind, script string) {
	m.Helper()
	out, code := m.try(kind, script)
	assert.NotZero(m, code, "%s: %s", kind, script)
	assert.Regexp(m, "(?i)permission denied|not permitted|no such file|nonexistent|read-only", out, "%s: %s", kind, script)
}
