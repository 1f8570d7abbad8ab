package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/proc"
)

func TestWhatIsHidden(t *testing.T) {
	for _, linked := range []string{"", "home", "home/.local", "home/.local/share"} {
		t.Run("linked="+linked, func(t *testing.T) { testWhatIsHidden(t, linked) })
	}
}

// testWhatIsHidden first moves a folder elsewhere, if one is named, and leaves a link to it.
func testWhatIsHidden(t *testing.T, linked string) {
	eachWay(t, func(m *machine) {
		if linked != "" {
			m.operator(fmt.Sprintf("cd %s; mkdir -p disk %[2]s; mv %[2]s disk/moved; ln -s $PWD/disk/moved %[2]s", m.root, linked))
		}
		hidden := []string{
			"home/repo/main.go", "home/repo/.git/config", stateDir + "/work/2/main.go", "home/.local/state/landfall/other/log",
			"home/other-project/.env", "home/.bashrc", "home/.config/app/token", "home/.cache/app/token", "home/.local/share/app/token",
			"home/.ssh/id_ed25519", "home/.cargo/credentials.toml", "home/.agent/login", "home/lib/notes", "elsewhere/.env",
			"home/bin/.env", "home/.config/mise/secrets.env",
		}
		for _, name := range append(hidden, "home/repo/.git/objects/pack/p") {
			m.write(name, "SECRET")
		}
		// None of these may open the folder above it, or a general one.
		m.program("home/bin/tool", "true")
		m.program("home/.local/bin/tool", "true")
		m.program("home/other-project/bin/tool", "true")
		m.Environ = append(m.Environ, "PYTHONPATH="+m.path("home")+":"+m.path("home/.config"), "MISE_TRUSTED_CONFIG_PATHS="+m.path("home/other-project"),
			"PATH="+m.path("home/bin")+":"+m.path("home/.local/bin")+":"+m.path("home/other-project/bin")+":/usr/bin:/bin")
		m.Commands = []string{"cd ~ && ls / ~/.cache ~/repo/main.go && ~/bin/tool >" + m.path("elsewhere/.env")}
		for _, kind := range []Kind{Agent, Gate, Train} {
			out, _ := m.try(kind, `cd; for name in `+strings.Join(hidden, " ")+`; do cat "$ROOT/$name" "${name#home/}" || true; done`)
			assert.NotContains(m, out, "SECRET")
			assert.Equal(m, 2*len(hidden), strings.Count(out, "cat: "), out)
			m.allows(kind, `cat "$ROOT/home/repo/.git/objects/pack/p"; tool; echo >file; echo >"$TMPDIR/file"; echo >~/file; mkdir -p "$GOCACHE"`)
			m.denies(kind, `echo >"$ROOT/home/repo/.git/objects/pack/p"`)
		}
	})
}

func TestOnlyTheProgramsOfAnotherProjectAreReadable(t *testing.T) {
	eachWay(t, func(m *machine) {
		hidden := []string{
			"cloned/.git/config", "cloned/secrets.yml", "cloned/config/prod.key", "plain/.env", "plain/config/.env",
			"venv/.env", "venv/config/prod.key", "active/config/prod.key", "module/pkg/tool/tool.go", "module/.env", "imported/.env", "imported/.git/config",
			"installed/nested/.env", "installed/nested/id.pem", "active/bin/.env",
		}
		for _, name := range append(hidden, "venv/pyvenv.cfg", "venv/lib/site.py", "active/pyvenv.cfg", "imported/module.py", "installed/data/table") {
			m.write("home/"+name, "text")
		}
		for _, name := range []string{"cloned/one", "plain/two", "venv/bin/three", "module/bin/four", "active/bin/five", "installed/six"} {
			m.program("home/"+name, "true")
		}
		m.link("home/bin/three", m.path("home/venv/bin/three"))
		path := os.Expand("$cloned:$plain:$bin:${module/bin}:$installed:${installed/nested}:/usr/bin:/bin", func(name string) string { return m.path("home/" + name) })
		m.Environ = append(m.Environ, "PATH="+path, "PYTHONPATH="+m.path("home/imported"), "VIRTUAL_ENV="+m.path("home/active"))
		m.allows(Gate, `one; two; three; four; "$VIRTUAL_ENV/bin/five"; six
			cd "$ROOT/home"; cat venv/pyvenv.cfg venv/lib/site.py active/pyvenv.cfg imported/module.py installed/data/table`)
		for _, name := range hidden {
			m.denies(Gate, `cat "$ROOT/home/`+name+`"`)
		}
		m.Policy.Readable = []string{"~/cloned"}
		m.allows(Gate, "cat ~/cloned/secrets.yml")
		m.denies(Gate, "cat ~/cloned/.git/config")
	})
}

func TestCredentialsStayHiddenInAReadableFolder(t *testing.T) {
	eachWay(t, func(m *machine) {
		m.Hide, m.Policy.Readable = []string{m.path("nats.creds")}, []string{m.root, "~", "~/.cargo"}
		m.Environ = append(m.Environ, "KUBECONFIG="+m.path("kube-a")+":"+m.path("kube-b"), "XDG_CONFIG_HOME="+m.path("config"), "GNUPGHOME="+m.path("home"))
		hidden := []string{"home/repo/main.go", "nats.creds", "kube-b", "home/.ssh/id_ed25519", "home/.netrc", "config/gh/hosts.yml", "home/.cargo/credentials.toml"}
		logins := []string{"home/.agent/login", "home/.agent.json", "config/agent/login", "home/.copilot/login"}
		for _, name := range slices.Concat(hidden, logins, []string{"home/notes", "home/.cargo/other"}) {
			m.write(name, "text")
		}
		for _, name := range hidden {
			m.denies(Agent, `cat "$ROOT/`+name+`"`)
		}
		for _, name := range logins {
			m.allows(Agent, `cat "$ROOT/`+name+`"`)
			m.allows(Reviewer, `cat "$ROOT/`+name+`"`)
			m.denies(Gate, `cat "$ROOT/`+name+`"`)
		}
		m.allows(Gate, `cat ~/notes ~/.cargo/other; mkdir ~/.cache/tool`)
	})
}

func TestNoKindSharesACache(t *testing.T) {
	m, kinds := newMachine(t), []Kind{Agent, Reviewer, Gate, Train}
	for i, kind := range kinds {
		cache := m.env(kind)["XDG_CACHE_HOME"]
		m.allows(kind, `echo >~/.cache/entry; test -e "$XDG_CACHE_HOME/entry"`)
		for _, other := range slices.Delete(slices.Clone(kinds), i, i+1) {
			m.denies(other, "cat "+cache+"/entry")
			m.denies(other, "echo >"+cache+"/entry")
		}
	}
}

func TestGoCachesStartAsCopiesOfTheTrains(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.allows(Train, `mkdir "$GOCACHE"; echo built >"$GOCACHE/entry"`)

	for _, kind := range []Kind{Agent, Gate} {
		assert.Contains(t, m.allows(kind, `cat "$GOCACHE/entry"; echo poisoned >"$GOCACHE/entry"`), "built", kind)
		assert.Contains(t, m.allows(kind, `cat "$GOCACHE/entry"`), "poisoned", "it is copied only once")
	}
	assert.Contains(t, m.allows(Train, `cat "$GOCACHE/entry"`), "built")
}

func TestTheBaseCannotBeMoved(t *testing.T) {
	m := newMachine(t)
	m.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
	base := m.operator("git init -qb main; git commit -q --allow-empty -m first; git rev-parse main")
	m.allows(Agent, `git init -qb main; echo $ROOT/home/repo/.git/objects >.git/objects/info/alternates
		git reset -q --hard `+base+`git commit -q --allow-empty -m second`)
	for _, script := range []string{"git push $ROOT/home/repo +main:main", "git -C $ROOT/home/repo commit --allow-empty -m third"} {
		_, code := m.try(Agent, script)
		assert.NotZero(t, code, script)
	}
	m.denies(Agent, "git rev-parse HEAD >$ROOT/home/repo/.git/refs/heads/main")
	assert.Equal(t, base, m.operator("git rev-parse main"))
}

func TestEnvironment(t *testing.T) {
	m := newMachine(t)
	require.NoError(t, os.Symlink("home/repo", m.path("link")))
	m.Policy.Env = []string{"DATABASE_URL", "UV_CACHE_DIR", "UNSET"}
	kept := []string{"LANG=C", "SSL_CERT_FILE=/ca", "GOFLAGS=-race", "npm_config_registry=http://r", "DATABASE_URL=db", "UV_CACHE_DIR=/uv"}
	dropped := []string{
		"SSH_AUTH_SOCK=x", "GH_TOKEN=x", "AWS_SECRET_ACCESS_KEY=x", "NATS_CREDS=x", "ANTHROPIC_API_KEY=x", "GOOGLE_API_KEY=x",
		"GIT_DIR=x", "GIT_INDEX_FILE=x", "CARGO_REGISTRY_TOKEN=x", "npm_config__authToken=x", "NPM_CONFIG_CACHE=x",
		"CARGO_TARGET_DIR=x", "XDG_CONFIG_HOME=/x", "GIT_CONFIG_GLOBAL=/x", "NIX_CONFIG=access-tokens = x",
		"UNKNOWN=x", "VIRTUAL_ENV=" + m.path("home/repo/.venv"),
	}
	m.Environ = append(append(append(m.Environ, kept...), dropped...), "PIP_INDEX_URL=https://me:hunter2@index.test/simple",
		"PATH="+m.path("link/.venv/bin")+":/bin", "PYTHONPATH="+m.path("home/repo/src")+":"+m.path("home/repo-lib"))
	env := m.env(Gate)
	assert.Subset(t, env.pairs(), kept)
	for name := range parseVariables(append(dropped, "UNSET=")) {
		assert.NotContains(t, env, name)
	}
	assert.Equal(t, "/bin", filepath.SplitList(env["PATH"])[0])
	assert.Equal(t, m.path("home/repo-lib"), env["PYTHONPATH"])
	assert.Equal(t, m.path(tempDir), env["TMPDIR"])
	assert.Equal(t, m.path(tempDir+"/home"), env["HOME"])
	assert.Equal(t, "https://index.test/simple", env["PIP_INDEX_URL"])

	m.Environ = append(m.Environ, "https_proxy=http://me:hunter2@proxy.test", "PIP_PROXY=http://proxy.test")
	m.Policy.Network, m.Support = events.NetworkClosed, proc.Support{}
	assert.NotContains(t, strings.Join(m.env(Gate).pairs(), " "), "proxy.test")
	m.Policy.Network = events.NetworkOpen
	assert.Equal(t, "http://me:hunter2@proxy.test", m.env(Gate)["https_proxy"])

	pairs := m.sandbox().Env(Access{Kind: Agent, Env: []string{"LANG=de", "LANDFALL_SLOT=3"}})
	assert.Subset(t, pairs, []string{"LANG=de", "LANDFALL_SLOT=3"})
	assert.NotContains(t, pairs, "LANG=C")
}

func TestThePolicyCanAllowMorePathsAndVariables(t *testing.T) {
	eachWay(t, func(m *machine) {
		for _, name := range []string{"log", "key.json", "home/fixtures/a"} {
			m.write(name, "")
		}
		m.Environ = append(m.Environ, "GOOGLE_APPLICATION_CREDENTIALS="+m.path("key.json"))
		m.denies(Gate, `cat "$ROOT/key.json"`)
		m.Policy.Writable, m.Policy.Readable = []string{"~/.m2/repository", "~/.cache/mine", "~/app.sock", m.path("log")}, []string{"~/fixtures"}
		m.Policy.Env = []string{"GOOGLE_APPLICATION_CREDENTIALS"}
		m.allows(Gate, `echo >~/.m2/repository/jar; echo >~/.cache/mine/f; echo >"$XDG_CACHE_HOME/mine/g"; echo >>"$ROOT/log"; cat "$GOOGLE_APPLICATION_CREDENTIALS" ~/fixtures/a`)
		m.denies(Gate, "echo >~/fixtures/a")
		assert.FileExists(m, m.path("home/.m2/repository/jar"))
		assert.FileExists(m, m.path("home/.cache/mine/g"))
		assert.Equal(m, []string{m.path("home/app.sock")}, m.sandbox().Missing(), "no folder is made in a socket's place")
	})
}

func TestWithTheModeOffTheHomeIsTheOperators(t *testing.T) {
	m := newMachine(t)
	m.Policy = events.Sandbox{Mode: events.SandboxOff}
	m.write("home/.cargo/config.toml", "token = 'mine'\n")
	m.Environ = append(m.Environ, "GH_TOKEN=x")
	assert.Nil(t, m.prepare(m.access(Gate)).Rules)
	assert.Equal(t, m.path("home")+"\ntoken = 'mine'\n", m.allows(Gate, `echo "$HOME$GH_TOKEN"; cat "$CARGO_HOME/config.toml"`))
}

func TestCommandsReadTheFilesThatTheyName(t *testing.T) {
	eachWay(t, func(m *machine) {
		for _, name := range []string{"home/a", "home/b", "home/c d", "home/e", "home/f", "home/setup", "home/agent"} {
			m.write(name, "text")
		}
		m.Commands = []string{`sh ~/a --config=$HOME/b "${HOME}/c d" <~/e`, `sh -c 'X=1 ~/f; true'`}
		m.Setup = "sh ~/setup"
		m.allows(Gate, `cd; cat a b "c d" e f`)
		m.denies(Gate, "cat ~/setup")
		m.denies(Gate, "echo >~/a")

		agent := m.access(Agent)
		agent.Commands = []string{"sh " + m.path("home/agent")}
		run := m.prepare(agent)
		out, code := m.exec("cat ~/agent ~/setup ~/a", copyDir, run.Rules, run.Env)
		assert.Zero(m, code, out)
		m.denies(Gate, `cat "$ROOT/home/agent"`)
	})
}

func TestAPathIsNamedOnlyIfTheCommandWouldReachIt(t *testing.T) {
	m := newMachine(t)
	m.Policy.Env, m.Environ = []string{"LISTED"}, append(m.Environ, "PWD=/started", "OLDPWD=/before", "LISTED=/listed", "UNLISTED=/unlisted")
	s := m.sandbox()
	for command, want := range map[string][]string{
		`PYTHONPATH=$PWD:$OLDPWD:${PWD}/src test`:             nil,
		`test $UNLISTED $UNSET/data "$TMPDIR"/data $1/data`:   nil,
		`test $(pwd)/data "$(pwd)"/data "$(pwd)/data"`:        nil,
		"test `pwd`/data; sh -c 'test $(pwd)/data $PWD/data'": nil,
		`test $LISTED/data`:                   {"/listed/data"},
		`test $(cat /list)/data $(pwd) /data`: {"/data", "/list"},
	} {
		assert.Equal(t, want, slices.Compact(slices.Sorted(slices.Values(s.pathsNamedBy(command)))), command)
	}
}

func TestToolchainsUnderTheHomeWork(t *testing.T) {
	eachWay(t, func(m *machine) {
		m.program("home/.pyenv/shims/shimmed", `cat "$PYENV_ROOT/version" ~/.pyenv/version`)
		m.write("home/.pyenv/version", "1")
		m.program("home/node/bin/bundled", `cat "${0%/*}/../lib/data"`)
		m.write("home/node/lib/data", "2")
		m.program("home/.local/share/pipx/app/bin/app", `cat "$ROOT/home/.local/share/pipx/app/pyvenv.cfg"`)
		m.write("home/.local/share/pipx/app/pyvenv.cfg", "3")
		m.link("home/.local/bin/linked", "../share/pipx/app/bin/app")
		m.program("home/global/node_modules/cli/run", `cat "$ROOT/home/global/node_modules/dependency/index"`)
		m.write("home/global/node_modules/dependency/index", "4")
		m.link("home/.local/bin/packaged", m.path("home/global/node_modules/cli/run"))
		m.Environ = append(m.Environ, "PATH="+m.path("home/.pyenv/shims")+":"+m.path("home/node/bin")+":"+m.path("home/.local/bin")+":/usr/bin:/bin")
		assert.Equal(m, "11234", m.allows(Gate, "shimmed; bundled; linked; packaged"))
		m.denies(Gate, `echo >"$PYENV_ROOT/version"`)
	})
}

func TestAProgramIsReachedThroughLinksInHiddenFolders(t *testing.T) {
	// The installation's name sorts before the folder on PATH, and after it.
	for _, installation := range []string{"apps/tool-1", "tools/tool-1"} {
		t.Run(installation, func(t *testing.T) {
			eachWay(t, func(m *machine) {
				m.program(installation+"/bin/tool", "echo ran")
				m.write(installation+"/conda-meta/history", "")
				m.write("links/secret", "")
				m.link("links/tool", "../"+installation+"/bin/tool")
				m.link("links/current", m.path(installation))
				m.link("home/bin/by-file", m.path("links/tool"))
				m.link("home/bin/by-folder", m.path("links/current/bin/tool"))
				m.Environ = append(m.Environ, "PATH="+m.path("home/bin")+":/usr/bin:/bin")
				assert.Equal(m, "ran\nran\n", m.allows(Gate, "by-file; by-folder"))
				m.denies(Gate, `cat "$ROOT/links/secret"`)
			})
		})
	}
}

func TestALinkInAWritableFolderOnPathOpensNothing(t *testing.T) {
	m := newMachine(t)
	m.program("home/private/script", "true")
	m.link("shared/bin/planted", m.path("home/private/script"))
	m.Policy.Writable, m.Environ = []string{m.path("shared")}, append(m.Environ, "PATH="+m.path("shared/bin")+":/usr/bin:/bin")
	m.denies(Gate, `cat "$ROOT/home/private/script"`)
}

func TestOnlyTheSetupGetsTokens(t *testing.T) {
	eachWay(t, func(m *machine) {
		m.write("home/.npmrc", "registry=https://npm.test/\n//npm.test/:_authToken=SECRET\ncafile=~/ca.pem\n")
		m.write("home/.netrc", "machine npm.test password SECRET\n")
		m.write("home/ca.pem", "")
		m.Policy.SetupReadable, m.Policy.Readable = []string{"~/.npmrc", "~/.netrc"}, []string{m.root}
		m.Policy.SetupEnv, m.Environ = []string{"NPM_TOKEN", "CI_NPMRC"}, append(m.Environ, "NPM_TOKEN=SECRET", "CI_NPMRC="+m.path("ci/npmrc"))
		m.write("ci/npmrc", "SECRET")
		m.setup = true
		assert.Equal(m, 4, strings.Count(m.allows(Gate, "cat ~/.npmrc ~/.netrc $CI_NPMRC; env"), "SECRET"))
		m.setup = false
		for _, kind := range []Kind{Gate, Agent} {
			assert.Equal(m, "registry=https://npm.test/\ncafile=~/ca.pem\n", m.allows(kind, "cat ~/.npmrc ~/ca.pem; test ! -L ~/.netrc; printf %s ${NPM_TOKEN-unset}"))
			m.denies(kind, `cat "$ROOT/home/.npmrc"`)
			m.denies(kind, `cat "$ROOT/ci/npmrc"`)
		}
	})
}

func TestWithoutNamespacesOnlySettingsWithNoTokenCanBeFoundAboveACopy(t *testing.T) {
	m := newMachine(t)
	m.Policy.Network, m.Support.NoNamespaces = events.NetworkOpen, errors.New("not in this test")
	m.write("home/.cargo/config.toml", "[build]\njobs = 1\n")
	m.write("home/.yarnrc.yml", "enableTelemetry: false\n# npmAuthToken: an-old-token\n")
	m.write("home/.npmrc", "fund=false\n")
	m.allows(Gate, `cat "$ROOT/home/.cargo/config.toml"`)
	m.denies(Gate, `cat "$ROOT/home/.yarnrc.yml"`)
	m.denies(Gate, `cat "$ROOT/home/.npmrc"`)
}

func TestLinksLeftInTheHomeOrTheCacheAreNotFollowed(t *testing.T) {
	m := newMachine(t)
	m.write("home/.cargo/config.toml", "mine = 1\n")
	m.write("home/other/config.toml", "untouched")
	for _, plant := range []string{"~/.cargo/config.toml", "~/.cargo", "~", `"$XDG_CACHE_HOME"`} {
		require.NoError(t, os.RemoveAll(m.path(tempDir+"/home")))
		m.allows(Agent, fmt.Sprintf(`rm -rf %[1]s; ln -s "$ROOT/home/other" %[1]s`, plant))
		m.allows(Agent, "true")
		assert.Equal(t, "config.toml\nuntouched", m.operator("ls -A ~/other; cat ~/other/config.toml"), plant)
	}
}

func TestABadPolicyChangesNothing(t *testing.T) {
	for want, policy := range map[string]events.Sandbox{
		`"build" is not an absolute path`:   {Writable: []string{"~/new", "build"}},
		`"~other" is not an absolute path`:  {Writable: []string{"~other"}},
		`"~/repo/.git/refs" would let`:      {Writable: []string{"~/repo/.git/refs"}},
		`readable: "~/repo/.git" would`:     {Readable: []string{"~/repo/.git"}},
		`"PASSWORD" must be a plain name`:   {Writable: []string{"~/new"}, Env: []string{"PASSWORD=value"}},
		`"GIT_DIR" would point git away`:    {Env: []string{"GIT_DIR"}},
		`"NATS_TOKEN" could let an agent a`: {Env: []string{"NATS_TOKEN"}},
	} {
		m := newMachine(t)
		m.Policy, m.Policy.Network = policy, events.NetworkOpen
		_, err := New(m.Options, AgentLogins{})
		require.ErrorContains(t, err, want)
		assert.NotEmpty(t, errors.GetAllHints(err))
		assert.NoDirExists(t, m.path("home/new"))
		assert.NoDirExists(t, m.path(stateDir+"/cache"))
	}
}

func TestWithoutNamespacesTheOperatorMustChoose(t *testing.T) {
	m := newMachine(t)
	m.Policy.Network, m.Support.NoNamespaces = events.NetworkClosed, errors.New("refused")
	_, err := New(m.Options, AgentLogins{})
	require.EqualError(t, err, "the sandbox cannot close the network on this machine: refused")
	assert.Contains(t, errors.FlattenHints(err), `network = "open"`)
}

// BenchmarkCommand measures what confinement adds to a command, for an operator with this machine's home and tools.
func BenchmarkCommand(b *testing.B) {
	for _, way := range []string{"unconfined", "files", "whole"} {
		b.Run(way, func(b *testing.B) {
			m := newMachine(b)
			m.Environ = os.Environ()
			if way == "files" {
				m.Policy.Network, m.Support.NoNamespaces = events.NetworkOpen, errors.New("not in this benchmark")
			}
			s, run := m.sandbox(), new(Run)
			for b.Loop() {
				if way != "unconfined" {
					// A copy's temporary folder is emptied before each use.
					var err error
					require.NoError(b, errors.Join(os.RemoveAll(m.path(tempDir)), os.Mkdir(m.path(tempDir), 0o700)))
					run, err = s.For(m.access(Gate))
					require.NoError(b, err)
				}
				m.exec("true", copyDir, run.Rules, run.Env)
			}
		})
	}
}
