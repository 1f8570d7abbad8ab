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
)

func TestMain(m *testing.M) {
	proc.Main()
	os.Exit(m.Run())
}

// A machine is a home with a checkout and two working copies. Scripts find it at $ROOT.
type machine struct {
	testing.TB
	Options
	root   string
	runner *proc.Runner
}

const (
	stateDir = "home/.local/state/landfall/repo"
	copyDir  = stateDir + "/work/1"
	tempDir  = stateDir + "/work/1.tmp"
)

func newMachine(t testing.TB) *machine {
	m := &machine{TB: t, root: proc.RealPath(t.TempDir()), runner: proc.NewRunner()}
	t.Cleanup(m.runner.Close)
	m.Options = Options{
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

func (m *machine) sandbox() *Sandbox {
	s, err := New(m.Options, AgentLogins{Home: []string{".agent", ".agent.json"}, Config: []string{"agent"}, Data: []string{"agent"}})
	require.NoError(m, err)
	return s
}

func (m *machine) access(kind Kind) Access {
	return Access{Kind: kind, Write: []string{m.path(copyDir)}, Temp: m.path(tempDir), Env: []string{"ROOT=" + m.root}}
}

func (m *machine) env(kind Kind) variables {
	_, env := m.sandbox().For(m.access(kind))
	return parseVariables(env)
}

func (m *machine) exec(script, dir string, confine *proc.Confinement, env []string) (string, int) {
	var out strings.Builder
	result, err := m.runner.Run(m.Context(), proc.Spec{
		Args: proc.Shell("set -e\n" + script), Dir: m.path(dir), Env: env, Confine: confine, Stdout: &out, Stderr: &out,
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

func (m *machine) try(kind Kind, script string) (string, int) {
	confine, env := m.sandbox().For(m.access(kind))
	return m.exec(script, copyDir, confine, env)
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
	assert.Regexp(m, "(?i)permission denied|not permitted", out, "%s: %s", kind, script)
}

func TestWhatIsHidden(t *testing.T) {
	m := newMachine(t)
	m.Hide = []string{m.path("nats.creds")}
	m.Environ = append(m.Environ, "KUBECONFIG="+m.path("kube-a")+":"+m.path("kube-b"), "XDG_CONFIG_HOME="+m.path("config"), "GNUPGHOME="+m.path("home"))
	hidden := []string{
		"home/repo/main.go", "home/repo/.git/config", "home/repo/.git/landfall/secret", "nats.creds", "kube-b",
		stateDir + "/work/2/main.go", "home/.local/state/landfall/other/log",
		"home/.ssh/id_ed25519", "home/.gnupg/key", "home/.aws/credentials", "home/.netrc", "home/.git-credentials",
		"home/.config/gh/hosts.yml", "config/gh/hosts.yml", "home/.docker/config.json", "home/.cargo/credentials.toml",
	}
	logins := []string{"home/.agent/login", "home/.agent.json", "config/agent/login", "home/.local/share/agent/login", "home/.copilot/login"}
	readable := []string{"home/repo/.git/objects/pack/p", "home/.gitconfig", "home/.npmrc", "home/.cache/tool/entry"}
	for _, list := range [][]string{hidden, logins, readable} {
		for _, name := range list {
			m.write(name, "text")
		}
	}
	for _, kind := range []Kind{Agent, Gate} {
		for _, name := range hidden {
			m.denies(kind, `cat "$ROOT/`+name+`"`)
		}
		for _, name := range readable {
			m.allows(kind, `cat "$ROOT/`+name+`"`)
			m.denies(kind, `echo >"$ROOT/`+name+`"`)
		}
		m.allows(kind, `echo >file; echo >"$TMPDIR/file"; mkdir -p "$GOCACHE"`)
	}
	for _, name := range logins {
		m.allows(Agent, `cat "$ROOT/`+name+`"`)
		m.denies(Agent, `echo >"$ROOT/`+name+`"`)
		m.denies(Gate, `cat "$ROOT/`+name+`"`)
	}
}

func TestAgentsAndGatesShareNoCache(t *testing.T) {
	m := newMachine(t)
	for kind, other := range map[Kind]Kind{Agent: Gate, Gate: Agent} {
		cache := m.env(kind)["GOCACHE"]
		m.allows(kind, `mkdir -p "$GOCACHE"; echo >"$GOCACHE/entry"`)
		m.denies(other, "cat "+cache+"/entry")
		m.denies(other, "echo >"+cache+"/entry")
	}
}

func TestTheBaseCannotBeMoved(t *testing.T) {
	m := newMachine(t)
	m.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
	base := m.operator("git init -qb main; git commit -q --allow-empty -m first; git rev-parse main")
	m.allows(Agent, `git init -qb main; echo ~/repo/.git/objects >.git/objects/info/alternates
		git reset -q --hard `+base+`git commit -q --allow-empty -m second`)
	for _, script := range []string{"git push ~/repo +main:main", "git -C ~/repo commit --allow-empty -m third"} {
		_, code := m.try(Agent, script)
		assert.NotZero(t, code, script)
	}
	m.denies(Agent, "git rev-parse HEAD >~/repo/.git/refs/heads/main")
	assert.Equal(t, base, m.operator("git rev-parse main"))
}

func TestEnvironment(t *testing.T) {
	m := newMachine(t)
	require.NoError(t, os.Symlink("home/repo", m.path("link")))
	m.Policy.Env = []string{"DATABASE_URL", "UV_CACHE_DIR", "UNSET"}
	kept := []string{"LANG=C", "https_proxy=http://proxy:1", "SSL_CERT_FILE=/ca", "GOFLAGS=-race", "npm_config_registry=http://r", "DATABASE_URL=db", "UV_CACHE_DIR=/uv"}
	dropped := []string{
		"SSH_AUTH_SOCK=x", "GH_TOKEN=x", "AWS_SECRET_ACCESS_KEY=x", "NATS_CREDS=x", "ANTHROPIC_API_KEY=x", "GOOGLE_API_KEY=x",
		"GIT_DIR=x", "GIT_INDEX_FILE=x", "CARGO_REGISTRY_TOKEN=x", "npm_config__authToken=x", "NPM_CONFIG_CACHE=x",
		"CARGO_TARGET_DIR=x", "UNKNOWN=x", "VIRTUAL_ENV=" + m.path("home/repo/.venv"),
	}
	m.Environ = append(append(append(m.Environ, kept...), dropped...),
		"PATH="+m.path("link/.venv/bin")+":/bin", "PYTHONPATH="+m.path("home/repo/src")+":"+m.path("home/repo-lib"))
	env := m.env(Gate)
	assert.Subset(t, env.pairs(), kept)
	for name := range parseVariables(append(dropped, "UNSET=")) {
		assert.NotContains(t, env, name)
	}
	assert.Equal(t, "/bin", filepath.SplitList(env["PATH"])[0])
	assert.Equal(t, m.path("home/repo-lib"), env["PYTHONPATH"])
	assert.Equal(t, m.path(tempDir), env["TMPDIR"])

	_, pairs := m.sandbox().For(Access{Kind: Agent, Env: []string{"LANG=de", "LANDFALL_SLOT=3"}})
	assert.Subset(t, pairs, []string{"LANG=de", "LANDFALL_SLOT=3"})
	assert.NotContains(t, pairs, "LANG=C")
}

func TestThePolicyCanAllowMorePathsAndVariables(t *testing.T) {
	m := newMachine(t)
	m.write("log", "")
	m.write("key.json", "")
	m.Environ = append(m.Environ, "GOOGLE_APPLICATION_CREDENTIALS="+m.path("key.json"))
	m.denies(Gate, `cat "$ROOT/key.json"`)
	m.Policy = events.Sandbox{Writable: []string{"~/.m2/repository", m.path("log")}, Env: []string{"GOOGLE_APPLICATION_CREDENTIALS"}}
	m.allows(Gate, `echo >~/.m2/repository/jar; echo >>"$ROOT/log"; cat "$GOOGLE_APPLICATION_CREDENTIALS"`)

	m.Policy = events.Sandbox{Mode: events.SandboxOff}
	confine, env := m.sandbox().For(m.access(Gate))
	assert.Nil(t, confine)
	assert.NotContains(t, parseVariables(env), "GOOGLE_APPLICATION_CREDENTIALS")
}

func TestABadPolicyChangesNothing(t *testing.T) {
	for want, policy := range map[string]events.Sandbox{
		`"build" is not an absolute path`:   {Writable: []string{"~/new", "build"}},
		`"~other" is not an absolute path`:  {Writable: []string{"~other"}},
		`"~/repo/.git/refs" would let`:      {Writable: []string{"~/repo/.git/refs"}},
		`"PASSWORD" must be a plain name`:   {Writable: []string{"~/new"}, Env: []string{"PASSWORD=value"}},
		`"GIT_DIR" would point git away`:    {Env: []string{"GIT_DIR"}},
		`"NATS_TOKEN" could let an agent a`: {Env: []string{"NATS_TOKEN"}},
	} {
		m := newMachine(t)
		m.Policy = policy
		_, err := New(m.Options, AgentLogins{})
		require.ErrorContains(t, err, want)
		assert.NotEmpty(t, errors.GetAllHints(err))
		assert.NoDirExists(t, m.path("home/new"))
		assert.NoDirExists(t, m.path(stateDir+"/cache"))
	}
}

func TestLinksLeftInACacheAreNotFollowed(t *testing.T) {
	m := newMachine(t)
	m.write("home/.cargo/config.toml", "mine")
	m.write("home/other/config.toml", "untouched")
	m.allows(Agent, `rm -r "$CARGO_HOME"; ln -s ~/other "$CARGO_HOME"`)
	assert.Equal(t, "mineuntouched", m.allows(Agent, `cat "$CARGO_HOME/config.toml" ~/other/config.toml`))
}

func BenchmarkGate(b *testing.B) {
	m := newMachine(b)
	s := m.sandbox()
	for b.Loop() {
		confine, env := s.For(m.access(Gate))
		m.exec("true", copyDir, confine, env)
	}
}
