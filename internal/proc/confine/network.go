package confine

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Localhost is the host of an Address on the machine's own loopback.
const Localhost = "localhost"

// MaxPorts bounds the ports of a Network. Their sockets all go into one message.
const MaxPorts = 100

// An Address is a TCP port of a host. The host is a name or an IPv4 address.
type Address struct {
	Host string
	Port uint16
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }

// A Network is closed, but for an HTTP proxy and some ports. On Linux the command has a loopback of its own. On macOS
// it shares the machine's.
type Network struct {
	// Ports are reached at their usual addresses, without the proxy.
	Ports []Address
	// PlainHTTP sends plain HTTP to the proxy too, and not only HTTPS. Libraries that mock HTTP in tests trip over that.
	PlainHTTP bool
	// Serve handles a listener's connections until it is closed. They are meant for one of Ports or, if to is
	// zero, for the proxy.
	Serve func(listener net.Listener, to Address)
	// Missed is called with each port of the machine's loopback on which something listens, and which the command
	// tried on its own, and never reached.
	Missed func(Address)
}

// proxyVariables returns the variables that send a command's requests to the proxy on a port of its loopback.
func (n *Network) proxyVariables(env []string, port uint16) (added []string) {
	direct := []string{Localhost, "." + Localhost, "127.0.0.1", "127.0.0.0/8", "::1", "0.0.0.0"}
	if name, _ := os.Hostname(); name != "" {
		direct = append(direct, name)
	}
	url := fmt.Sprint("http://127.0.0.1:", port)
	schemes := []string{"https"}
	if n.PlainHTTP {
		schemes = append(schemes, "http")
	}
	// Yarn, Node's fetch, Java and Maven each need to be told in their own way, and curl reads only http_proxy in lower case.
	const javaOptions = "JAVA_TOOL_OPTIONS="
	java := javaOptions
	if i := slices.IndexFunc(env, func(pair string) bool { return strings.HasPrefix(pair, javaOptions) }); i >= 0 {
		java = env[i] + " "
	}
	for _, scheme := range schemes {
		name := strings.ToUpper(scheme) + "_PROXY="
		added = append(added, name+url, strings.ToLower(name)+url, "YARN_"+name+url)
		java += fmt.Sprintf("-D%[1]s.proxyHost=127.0.0.1 -D%[1]s.proxyPort=%d ", scheme, port)
	}
	return append(added, "NO_PROXY="+strings.Join(direct, ","), "no_proxy="+strings.Join(direct, ","),
		"NODE_USE_ENV_PROXY=1", java+"-Daether.connector.http.useSystemProperties=true")
}

// A Command is a program with its arguments and its whole environment.
type Command struct {
	Path      string
	Args, Env []string
}

// setVariables replaces the variables of the same names.
func (c *Command) setVariables(pairs []string) {
	c.Env = append(slices.DeleteFunc(c.Env, func(old string) bool {
		name, _, _ := strings.Cut(old, "=")
		return slices.ContainsFunc(pairs, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
	}), pairs...)
}

// A Gateway serves one command's ways out of its closed network. Its zero value serves none.
type Gateway struct {
	network   *Network
	listeners []net.Listener
	serving   sync.WaitGroup
	// folders were made for the command, and are removed after it.
	folders []string
}

func (g *Gateway) serve(listener net.Listener, to Address) {
	g.listeners = append(g.listeners, listener)
	g.serving.Go(func() { g.network.Serve(listener, to) })
}

// Close ends all connections.
func (g *Gateway) Close() {
	for _, listener := range g.listeners {
		_ = listener.Close()
	}
	g.serving.Wait()
	for _, folder := range g.folders {
		_ = os.RemoveAll(folder)
	}
}

// ReportMissed passes on what Sockets.Close has returned.
func (g *Gateway) ReportMissed(missed []uint16) {
	for _, port := range missed {
		g.network.Missed(Address{Localhost, port})
	}
}
