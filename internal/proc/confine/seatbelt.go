package confine

import (
	"fmt"
	"strings"
)

// This file writes the profile for macOS. It is built everywhere, so that it can be tested everywhere.

// baseProfile denies writing, Unix sockets, signals to processes outside the sandbox, and the ways to make an
// unconfined program act for the command. In a profile the last matching rule wins.
const baseProfile = `(version 1)
(allow default)
(deny file-write*)
(deny network-outbound (remote unix-socket))
(deny signal)
(allow signal (target same-sandbox))
(deny appleevent-send lsopen job-creation)
`

// deviceProfile comes after the rules for paths. As on Linux, folders can be listed: programs list those above their own.
const deviceProfile = `(allow file-read-data (vnode-type DIRECTORY))
(allow file-read-data file-write* (literal "/dev/null" "/dev/zero" "/dev/random" "/dev/urandom" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper")
  (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))
`

const (
	// openNetwork lets the command look up names.
	openNetwork = `(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))` + "\n"
	// closedNetwork leaves the loopback, where the proxy is.
	closedNetwork = `(deny network-outbound (remote ip))
(deny network-bind network-inbound (local ip))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
`
)

// seatbeltArgs returns the options of sandbox-exec. The profile takes its paths as parameters, so that no path is ever read as code.
func seatbeltArgs(tree *pathTree, network *Network) (args []string) {
	var profile strings.Builder
	profile.WriteString(baseProfile)
	for i, r := range tree.changes() {
		name := fmt.Sprint("P", i)
		args = append(args, "-D", name+"="+r.path)
		read, write := "allow", "deny"
		switch r.access {
		case hidden:
			read = "deny"
		case writable:
			write = "allow"
		}
		subpath := fmt.Sprintf("(subpath (param %q))", name)
		fmt.Fprintf(&profile, "(%s file-read-data %s)\n(%s file-write* %[2]s)\n(%[3]s network-outbound (remote unix-socket %[2]s))\n",
			read, subpath, write)
	}
	return append(args, "-p", profile.String()+deviceProfile+networkProfile(network))
}

func networkProfile(network *Network) string {
	if network == nil {
		return openNetwork
	}
	profile := closedNetwork
	for _, to := range network.Ports {
		// A profile cannot name another host, so the port is opened to all of them, and with it the lookup of names.
		if to.Host != Localhost {
			profile += fmt.Sprintf("(allow network-outbound (remote tcp \"*:%d\"))\n", to.Port) + openNetwork
		}
	}
	return profile
}
