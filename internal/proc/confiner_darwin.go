package proc

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
)

const sandboxExec = "/usr/bin/sandbox-exec"

// baseProfile denies writing, Unix sockets, signals to processes outside the sandbox, and the ways to make an
// unconfined program act for the command. In a profile the last matching rule wins.
const baseProfile = `(version 1)
(allow default)
(deny file-write*)
(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper")
  (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))
(deny network-outbound (remote unix-socket))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(deny signal)
(allow signal (target same-sandbox))
(deny appleevent-send lsopen job-creation)
`

// A confiner wraps commands in sandbox-exec.
type confiner struct{}

func (*confiner) close() {}

// prepare rewrites a command to run confined. It needs no descriptors.
func (*confiner) prepare(cmd *command, c *Confinement) ([]int, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	if _, err := os.Stat(cmd.Path); errors.Is(err, os.ErrNotExist) {
		return nil, ErrNotFound
	}
	p := profile{args: []string{sandboxExec}}
	p.text.WriteString(baseProfile)
	p.render("/", newPathTree(c.allowRules(), c.Hide), readable)
	cmd.Args = slices.Concat(p.args, []string{"-p", p.text.String(), cmd.Path}, cmd.Args[1:])
	cmd.Path = sandboxExec
	return nil, nil
}

// A profile takes its paths as parameters, so that no path is ever read as code.
type profile struct {
	text strings.Builder
	args []string
}

func (p *profile) render(path string, node *pathTree, above access) {
	if node.access != above {
		name := fmt.Sprintf("P%d", len(p.args))
		p.args = append(p.args, "-D", name+"="+path)
		read, write := "allow", "deny"
		switch node.access {
		case hidden:
			read = "deny"
		case writable:
			write = "allow"
		}
		subpath := fmt.Sprintf("(subpath (param %q))", name)
		fmt.Fprintf(&p.text, "(%s file-read-data %s)\n(%s file-write* %[2]s)\n(%[3]s network-outbound (remote unix-socket %[2]s))\n",
			read, subpath, write)
		// As on Linux, folders can be listed: programs list those above their own.
		fmt.Fprintf(&p.text, "(allow file-read-data (require-all %s (vnode-type DIRECTORY)))\n", subpath)
	}
	for _, name := range slices.Sorted(maps.Keys(node.children)) {
		p.render(filepath.Join(path, name), node.children[name], node.access)
	}
}

func forkConfined(int, func() (int, error)) (int, error) {
	return 0, errors.AssertionFailedf("macOS has no Landlock")
}
