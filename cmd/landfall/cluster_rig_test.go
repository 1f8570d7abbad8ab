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

// ackWait is short, so that a silent worker is soon replaced, but outlasts a busy machine's pauses.
const ackWait = 6 * time.Second

// natsServer builds the server of go.mod, once.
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
	r := newRig(t)
	c := &cluster{ca: r.Out("node.crt"), nodes: map[string]*process{}}
	certify(t, c.ca, r.Out("node.key"))
	routes := []string{freeAddress(t), freeAddress(t), freeAddress(t)}
	for i, route := range routes {
		name, address := fmt.Sprint("nats-", i+1), freeAddress(t)
		cmd := r.Command(server, "-c", config)
		cmd.Env = append(cmd.Env, `ROUTES=["nats://`+strings.Join(routes, `", "nats://`)+`"]`)
		for key, value := range map[string]string{
			"NODE_NAME": name, "CLIENT_LISTEN": address, "CLUSTER_LISTEN": route, "STORE_DIR": r.Out(name),
			"TLS_CERT": c.ca, "TLS_CA": c.ca, "TLS_KEY": r.Out("node.key"),
			"DAEMON_PASSWORD": password("daemon"), "WORKER_PASSWORD": password("worker"), "SUBSCRIBER_PASSWORD": password("subscriber"),
		} {
			cmd.Env = append(cmd.Env, fmt.Sprintf("%s=%q", key, value))
		}
		c.nodes[name], c.addresses = r.spawn(cmd), append(c.addresses, address)
	}
	for _, node := range c.nodes {
		node.says("Server is ready")
	}
	js := c.connect(t, "daemon")
	r.await("three nodes", func() bool {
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
	c.nodes[name] = dead.rig.spawn(cmd)
	c.nodes[name].says("Server is ready")
}

func urlFor(user string, addresses ...string) string {
	prefix := "tls://" + user + ":" + password(user) + "@"
	return prefix + strings.Join(addresses, ","+prefix)
}

func (c *cluster) connect(t testing.TB, user string) jetstream.JetStream {
	nc, err := nats.Connect(urlFor(user, c.addresses...), nats.RootCAs(c.ca), nats.Timeout(patience),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	require.NoError(t, err)
	return js
}

// admit puts a repository on the cluster, as a project.
func (c *cluster) admit(r rig, project string) {
	require.NoError(r.t, r.UseNATS(urlFor("daemon", c.addresses...)))
	require.NoError(r.t, r.Configure(fmt.Sprintf("nats = {ca = %q, project = %q, ack_wait = %q}", c.ca, project, ackWait)))
}

// A crowd is a repository on the cluster, with its remote, its daemon and its workers.
type crowd struct {
	rig
	cluster *cluster
	daemon  *process
	// workers holds each worker by its name in the log.
	workers map[string]*process
}

func (c *cluster) newCrowd(t testing.TB, project string, settings ...string) *crowd {
	r := newRig(t)
	c.admit(r, project)
	if c.shortTimeouts {
		r.shortenTimeouts()
	}
	require.NoError(t, r.Configure(append([]string{"remote = 'origin'", "poll = '500ms'"}, settings...)...))
	r.must("git", "init", "--quiet", "--bare", "../origin.git")
	r.must("git", "remote", "add", "origin", filepath.Join(r.Dir, "origin.git"))
	f := &crowd{rig: r, cluster: c, workers: map[string]*process{}}
	f.push()
	f.daemon = r.spawn(r.Command("landfall", "drive", "--loop"))
	f.daemon.says("is green")
	return f
}

func (f *crowd) push(ids ...string) {
	f.queue(ids...)
	f.must("git", "push", "--quiet", "origin", "main")
}

// clone returns another machine's clone, which reaches the cluster as user.
func (f *crowd) clone(user string, addresses ...string) rig {
	r := rig{fleettest.Site{Dir: f.t.TempDir(), Binary: binary}, f.t}
	require.NoError(f.t, r.Write("home/.gitconfig", "[user]\nname = Other\nemail = other@example.com\n"))
	f.must("git", "clone", "--quiet", "--no-local", filepath.Join(f.Dir, "origin.git"), r.Repo())
	require.NoError(f.t, r.UseNATS(urlFor(user, addresses...)))
	if f.cluster.shortTimeouts {
		r.shortenTimeouts()
	}
	return r
}

// shortenTimeouts makes the site's commands give up on a server that does not answer after 20 s instead of two minutes.
func (r rig) shortenTimeouts() { require.NoError(r.t, r.Setenv("LANDFALL_TEST_TIMEOUT_DIVISOR", "6")) }

// hire starts a worker on a clone, with any further variables, and returns its name.
func (f *crowd) hire(on rig, env ...string) string {
	cmd := on.Command("landfall", "worker", "--lanes", "turns,reviews")
	cmd.Env = append(cmd.Env, env...)
	worker := on.spawn(cmd)
	name := worker.machine()
	require.NotContains(f.t, f.workers, name)
	f.workers[name] = worker
	return name
}

// A proxy stands between a worker and every node. While it is cut it passes nothing on, and says nothing.
type proxy struct {
	addresses []string
	cut       sync.RWMutex
	// lastWords, if set, cut the proxy the first time that they pass.
	lastWords string
	heard     atomic.Bool
	// swallows keeps the last words themselves from the server.
	swallows bool
	accepted atomic.Int32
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
		_, _ = io.Copy(gated{to, p}, from)
		_, _ = to.Close(), from.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			p.accepted.Add(1)
			if far, err := net.Dial("tcp", target); err == nil {
				go relay(near, far)
				go relay(far, near)
			} else {
				_ = near.Close()
			}
		}
	}()
}

type gated struct {
	io.Writer
	*proxy
}

func (g gated) Write(b []byte) (int, error) {
	if g.lastWords != "" && bytes.Contains(b, []byte(g.lastWords)) && !g.heard.Swap(true) {
		if g.cut.Lock(); !g.swallows {
			return g.Writer.Write(b)
		}
	}
	g.cut.RLock()
	defer g.cut.RUnlock()
	return g.Writer.Write(b)
}
