package sandbox

import (
	"fmt"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/proc"
	"landfall/internal/proc/confine"
	"landfall/internal/proxy"
)

// newClosedMachine has only the programs in its own bin. Its tests start no confined command, and connect to nothing.
func newClosedMachine(t *testing.T) *machine {
	m := newMachine(t)
	m.Policy.Network, m.Support = events.NetworkClosed, proc.Support{}
	m.Environ = append(m.Environ, "PATH="+m.path("bin"))
	return m
}

func (m *machine) allowed(n *network, services []string, links ...string) (allowed []string) {
	p := n.proxyFor(services, nil)
	for _, link := range links {
		if to, _ := proxy.AddressOf(link); p.Allows(m.Context(), to) {
			allowed = append(allowed, link)
		}
	}
	return allowed
}

func TestRegistriesAreWhatTheOperatorsToolsReport(t *testing.T) {
	m := newClosedMachine(t)
	m.program("bin/go", `echo "$PWD" >>`+m.path("asked")+`; echo https://go.test,direct; echo sum.test+key`)
	m.program("bin/npm", `if [ "$2" = get ]; then echo https://npm.test/; else echo 'init-author-url = "https://me.test"'; fi`)
	m.program("bin/pip", `echo "global.index-url='https://index.test/simple'"`)
	m.program("bin/cargo", "exit 1")
	m.write("home/.npmrc", "@corp:registry=https://corp.test:8443\n")
	m.write("home/repo/.npmrc", "registry=https://checkout.test\n")
	m.write(copyDir+"/.npmrc", "registry=https://candidate.test\n")
	n := m.sandbox().network

	assert.NotEmpty(t, m.allowed(n, nil, "https://corp.test:8443"))
	assert.NoFileExists(t, m.path("asked"), "a tool is asked only when its answer is needed")
	want := []string{"https://go.test", "https://sum.test", "https://npm.test", "https://index.test", "https://static.crates.io"}
	assert.Equal(t, want, m.allowed(n, nil, append(want, "https://corp.test", "https://go.test:22", "https://me.test", "https://candidate.test",
		"https://checkout.test", "https://pypi.org", "https://repo1.maven.org")...))
	asked, err := os.ReadFile(m.path("asked"))
	require.NoError(t, err)
	assert.Equal(t, "/\n", string(asked))
}

func TestGoProxyComesFromGo(t *testing.T) {
	m := newClosedMachine(t)
	m.program("bin/go", "echo https://me:hunter2@go.test,direct")
	assert.NotContains(t, m.env(Gate), "GOPROXY")
	m.write("home/go/pkg/mod/cache/download/x", "")
	assert.Equal(t, "file://"+m.path("home/go/pkg/mod/cache/download")+",https://go.test,direct", m.env(Gate)["GOPROXY"])
}

func TestOnlyAnAgentReachesItsModel(t *testing.T) {
	m := newClosedMachine(t)
	m.Policy.Hosts, m.Policy.Ports = []string{"*.listed.test"}, []events.Port{"5432", "db.test:5432", "127.0.0.1:5432"}
	m.write("home/.npmrc", "registry=http://127.0.0.1:4873\n")
	n, services := m.sandbox().network, []string{"https://model.test/v1", "http://localhost:11434", "http://169.254.169.254"}
	assert.Equal(t, []string{"https://a.listed.test"}, m.allowed(n, nil, "https://model.test", "https://a.listed.test"))
	assert.Equal(t, []string{"https://model.test"}, m.allowed(n, services, "https://model.test", "https://other.test"))

	local := func(port uint16) confine.Address { return confine.Address{Host: confine.Localhost, Port: port} }
	database := confine.Address{Host: "db.test", Port: 5432}
	assert.Equal(t, []confine.Address{local(5432), database, local(4873)}, n.proxyFor(nil, nil).Ports)
	assert.Equal(t, []confine.Address{local(5432), database, local(11434), local(4873)}, n.proxyFor(services, nil).Ports)
}

func TestPlainHTTPGoesToTheProxyOnlyIfSomethingNeedsIt(t *testing.T) {
	m := newClosedMachine(t)
	m.Policy.Hosts, m.Policy.Ports = []string{"listed.test"}, []events.Port{"5432"}
	n := m.sandbox().network
	assert.False(t, n.forCommand([]string{"https://model.test", "http://localhost:11434"}, nil).PlainHTTP)
	assert.True(t, n.forCommand([]string{"http://model.test"}, nil).PlainHTTP)
	m.Policy.Hosts = []string{"listed.test:80"}
	assert.True(t, m.sandbox().network.forCommand(nil, nil).PlainHTTP)
}

func TestRunsShareWhereTheyCanMeet(t *testing.T) {
	m := newClosedMachine(t)
	m.write("out/log", "")
	m.Policy.Hosts, m.Policy.Writable = []string{"listed.test"}, []string{m.path("out"), m.path("out/log"), m.path("new")}
	assert.Equal(t, !confine.HasPrivateLoopback, m.sandbox().RunsShare())

	t.Chdir(m.path("home")) // A socket's address is short.
	require.NoError(t, os.MkdirAll("db/run", 0o700))
	service, err := new(net.ListenConfig).Listen(t.Context(), "unix", "db/run/socket")
	require.NoError(t, err)
	defer func() { _ = service.Close() }()
	for _, policy := range []events.Sandbox{
		{Ports: []events.Port{"5432"}}, {Network: events.NetworkOpen}, {Mode: events.SandboxOff},
		{Writable: []string{"~/db/run/socket"}}, {Writable: []string{"~/db"}}, {Writable: []string{"~/not-started.sock"}}, {Writable: []string{"/var/run"}},
	} {
		m.Policy = policy
		assert.True(t, m.sandbox().RunsShare(), policy)
	}
}

func TestAdviceIsWholeLinesOfTheConfig(t *testing.T) {
	m := newClosedMachine(t)
	m.Policy.Hosts, m.Policy.Ports = []string{"listed.test"}, []events.Port{"6379", "db.test:1"}
	for _, name := range []string{"home/data/a", "home/my data", "home/.ssh/key", "home/repo/main.go", "out/old"} {
		m.write(name, "")
	}
	run := m.prepare(m.access(Train))
	assert.Empty(t, run.Refused())
	for range 2 {
		run.refuse(proxy.Refusal{Address: confine.Address{Host: "cdn.test", Port: 443}})
		run.refuse(proxy.Refusal{Address: confine.Address{Host: confine.Localhost, Port: 5432}, Local: true})
	}
	assert.Equal(t, `The sandbox refused cdn.test:443, localhost:5432. If that is needed, add hosts = ["cdn.test"] and ports = [5432] under [sandbox] in landfall.toml.`, run.Refused())
	output := "open " + m.path(tempDir+"/home/data/a") + ": no such file\n/bin/sh: cannot create " + m.path("out/new") + ": Read-only file system\n" +
		"at " + m.path(copyDir) + " '" + m.path("home/.ssh/key") + "' " + m.path("home/repo/main.go") + " " + m.path("home") + " /missing '~/my data'\n"
	assert.Equal(t, []string{
		`hosts = ["listed.test", "cdn.test"]`, `ports = [6379, "db.test:1", 5432]`, `readable = ["~/data/a", "~/my data"]`, `writable = ["` + m.path("out") + `"]`,
	}, run.Advise("make test", output))
}

func TestAProjectsProgramThatFailsIsAdvisedItsFolder(t *testing.T) {
	m := newClosedMachine(t)
	m.write("home/tool/.git/config", "")
	m.program("home/tool/run", "true")
	m.program("home/bin/other", "true")
	m.Environ = append(m.Environ, "PATH="+m.path("home/tool")+":"+m.path("home/bin"))
	output := fmt.Sprintf("File %q, line 1\n%s: failed\n", m.path("home/tool/run"), m.path("home/bin/other"))
	assert.Equal(t, []string{`readable = ["~/tool"]`}, m.prepare(m.access(Train)).Advise("run", output))
}

func TestASetupThatIsTurnedAwayIsAdvisedItsToolsTokens(t *testing.T) {
	m := newClosedMachine(t)
	m.write("home/.npmrc", "//npm.test/:_authToken=SECRET\n")
	m.write("home/.yarnrc.yml", "enableTelemetry: false\n")
	m.write("home/.cargo/credentials.toml", "")
	assert.Empty(t, m.prepare(m.access(Train)).Advise("npm ci", "npm error code E401"))
	m.setup = true
	run := m.prepare(m.access(Train))
	assert.Equal(t, []string{`setup_readable = ["~/.npmrc"]`}, run.Advise("yarn install", "401 Unauthorized"))
	assert.Empty(t, run.Advise("npm ci", "the lock file is out of date"))

	m.write("home/repo/.npmrc", "//npm.test/:_authToken=${NPM_TOKEN}\nx=${UNSET}\n")
	m.Environ = append(m.Environ, "NPM_TOKEN=x", "GH_TOKEN=x")
	run = m.prepare(m.access(Train))
	run.refuse(proxy.Refusal{Address: confine.Address{Host: "telemetry.test", Port: 443}})
	assert.Equal(t, []string{`hosts = ["telemetry.test"]`, `setup_env = ["NPM_TOKEN"]`, `setup_readable = ["~/.npmrc"]`}, run.Advise("npm ci", "E401"))
	assert.Equal(t, []string{`hosts = ["telemetry.test"]`}, run.Advise("npm ci", "403 Refused"))
}
