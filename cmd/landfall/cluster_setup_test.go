//go:build outside

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"landfall/internal/fleettest"
)

// ackWait is short, so that an unresponsive worker is soon replaced, but longer than the pauses of a busy machine.
const ackWait = 6 * time.Second

// natsServer builds the version of nats-server that go.mod names, once, and returns its path.
var natsServer = sync.OnceValues(func() (string, error) {
	path := filepath.Join(filepath.Dir(binary), "nats-server")
	if output, err := exec.Command("go", "build", "-ldflags", "-s -w", "-o", path, "github.com/nats-io/nats-server/v2").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

// A cluster is three nats-server processes, with the configuration in deploy/nats.
type cluster struct {
	ca        string
	addresses []string
	nodes     map[string]*process
	// shortTimeouts is set if the fleets on it are to give up on a request after seconds instead of minutes.
	shortTimeouts bool
}

func startCluster(t testing.TB) *cluster {
	server, err := natsServer()
	require.NoError(t, err)
	config, err := filepath.Abs("../../deploy/nats/node.conf")
	require.NoError(t, err)
	site := newTestSite(t)
	c := &cluster{ca: site.Out("node.crt"), nodes: map[string]*process{}}
	writeCertificate(t, c.ca, site.Out("node.key"))
	routes := []string{freeAddress(t), freeAddress(t), freeAddress(t)}
	for i, route := range routes {
		name, address := fmt.Sprint("nats-", i+1), freeAddress(t)
		cmd := site.Command(server, "-c", config)
		cmd.Env = append(cmd.Env, `ROUTES=["nats://`+strings.Join(routes, `", "nats://`)+`"]`)
		for key, value := range map[string]string{
			"NODE_NAME": name, "CLIENT_LISTEN": address, "CLUSTER_LISTEN": route, "STORE_DIR": site.Out(name),
			"TLS_CERT": c.ca, "TLS_CA": c.ca, "TLS_KEY": site.Out("node.key"),
			"DAEMON_PASSWORD": password("daemon"), "WORKER_PASSWORD": password("worker"), "SUBSCRIBER_PASSWORD": password("subscriber"),
		} {
			cmd.Env = append(cmd.Env, fmt.Sprintf("%s=%q", key, value))
		}
		c.nodes[name], c.addresses = site.spawn(cmd), append(c.addresses, address)
	}
	for _, node := range c.nodes {
		node.awaitOutput("Server is ready")
	}
	js := c.connect(t, "daemon")
	site.await("three nodes", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "probe", Replicas: 3})
		return err == nil
	})
	return c
}

// restart starts again a node that has been killed.
func (c *cluster) restart(name string) {
	dead := c.nodes[name]
	cmd := exec.Command(dead.cmd.Path, dead.cmd.Args[1:]...)
	cmd.Env = dead.cmd.Env
	c.nodes[name] = dead.site.spawn(cmd)
	c.nodes[name].awaitOutput("Server is ready")
}

func urlFor(user string, addresses ...string) string {
	prefix := "tls://" + user + ":" + password(user) + "@"
	return prefix + strings.Join(addresses, ","+prefix)
}

func (c *cluster) connect(t testing.TB, user string) jetstream.JetStream {
	nc, err := nats.Connect(urlFor(user, c.addresses...), nats.RootCAs(c.ca), nats.Timeout(waitTimeout),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	require.NoError(t, err)
	return js
}

// addProject configures a site to keep its log on the cluster, under a project name.
func (c *cluster) addProject(site testSite, project string) {
	require.NoError(site.t, site.UseNATS(urlFor("daemon", c.addresses...)))
	require.NoError(site.t, site.Configure(fmt.Sprintf("nats = {ca = %q, project = %q, ack_wait = %q}", c.ca, project, ackWait)))
}

// A testFleet is a repository on the cluster, with its remote, its daemon and its workers.
type testFleet struct {
	testSite
	cluster *cluster
	daemon  *process
	// workers holds each worker by its name in the log.
	workers map[string]*process
}

func (c *cluster) startFleet(t testing.TB, project string, settings ...string) *testFleet {
	site := newTestSite(t)
	c.addProject(site, project)
	if c.shortTimeouts {
		site.shortenTimeouts()
	}
	require.NoError(t, site.Configure(append([]string{"remote = 'origin'", "poll = '500ms'"}, settings...)...))
	site.mustRun("git", "init", "--quiet", "--bare", "../origin.git")
	site.mustRun("git", "remote", "add", "origin", filepath.Join(site.Dir, "origin.git"))
	tf := &testFleet{testSite: site, cluster: c, workers: map[string]*process{}}
	tf.push()
	tf.daemon = site.spawn(site.Command("landfall", "drive", "--loop"))
	tf.daemon.awaitOutput("is green")
	return tf
}

func (tf *testFleet) push(ids ...string) {
	tf.queue(ids...)
	tf.mustRun("git", "push", "--quiet", "origin", "main")
}

// clone returns another machine's clone, which reaches the cluster as user.
func (tf *testFleet) clone(user string, addresses ...string) testSite {
	site := testSite{fleettest.Site{Dir: tf.t.TempDir(), Binary: binary}, tf.t}
	require.NoError(tf.t, site.Write("home/.gitconfig", "[user]\nname = Other\nemail = other@example.com\n"))
	tf.mustRun("git", "clone", "--quiet", "--no-local", filepath.Join(tf.Dir, "origin.git"), site.Repo())
	require.NoError(tf.t, site.UseNATS(urlFor(user, addresses...)))
	if tf.cluster.shortTimeouts {
		site.shortenTimeouts()
	}
	return site
}

// shortenTimeouts makes the site's commands give up on a server that does not answer after 20 s instead of two minutes.
func (s testSite) shortenTimeouts() {
	require.NoError(s.t, s.Setenv("LANDFALL_TEST_TIMEOUT_DIVISOR", "6"))
}

// startWorker starts a worker on a clone, with any further variables, and returns its name.
func (tf *testFleet) startWorker(on testSite, env ...string) string {
	cmd := on.Command("landfall", "worker", "--lanes", "turns,reviews")
	cmd.Env = append(cmd.Env, env...)
	worker := on.spawn(cmd)
	name := worker.awaitMachineName()
	require.NotContains(tf.t, tf.workers, name)
	tf.workers[name] = worker
	return name
}

// A proxy forwards a worker's connections to the NATS servers. While cut is locked it forwards nothing, but keeps the
// connections open.
type proxy struct {
	addresses []string
	cut       sync.RWMutex
	// If cutAt is set, the proxy is cut the first time that this text passes through it, and triggered is set.
	cutAt     string
	triggered atomic.Bool
	// dropTrigger keeps the data that contains cutAt from reaching the server. Otherwise only the reply is lost.
	dropTrigger bool
	accepted    atomic.Int32
}

func (c *cluster) startProxy(t testing.TB) *proxy {
	p := &proxy{}
	for _, address := range c.addresses {
		p.forward(t, address)
	}
	return p
}

func (p *proxy) forward(t testing.TB, target string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p.addresses = append(p.addresses, listener.Addr().String())
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(proxyWriter{to, p}, from)
		_, _ = to.Close(), from.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.accepted.Add(1)
			if server, err := net.Dial("tcp", target); err == nil {
				go relay(client, server)
				go relay(server, client)
			} else {
				_ = client.Close()
			}
		}
	}()
}

// A proxyWriter writes one direction of a connection, and blocks while its proxy is cut.
type proxyWriter struct {
	io.Writer
	*proxy
}

func (w proxyWriter) Write(b []byte) (int, error) {
	if w.cutAt != "" && bytes.Contains(b, []byte(w.cutAt)) && !w.triggered.Swap(true) {
		w.cut.Lock()
		if !w.dropTrigger {
			return w.Writer.Write(b)
		}
	}
	w.cut.RLock()
	defer w.cut.RUnlock()
	return w.Writer.Write(b)
}
