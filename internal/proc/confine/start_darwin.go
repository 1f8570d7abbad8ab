package confine

import (
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/cockroachdb/errors"
)

const sandboxExec = "/usr/bin/sandbox-exec"

// HasPrivateLoopback says whether a command with a closed network has a loopback of its own.
const HasPrivateLoopback = false

// SystemFolders returns what every command may read: programs, libraries and their settings.
func SystemFolders() []string {
	return strings.Fields(`/System/Library /System/Applications /System/Cryptexes /System/Volumes/Preboot /System/iOSSupport
		/Library /Applications /usr /bin /sbin /opt /nix /private/etc /private/var/db /private/var/select`)
}

func (*Rules) systemSockets() []string { return nil }

// userFolders returns the user's folders for temporary files and caches, as the system reports them.
var userFolders = sync.OnceValue(func() (folders []string) {
	for _, name := range []string{"DARWIN_USER_TEMP_DIR", "DARWIN_USER_CACHE_DIR"} {
		if path, err := exec.Command("/usr/bin/getconf", name).Output(); err == nil {
			folders = append(folders, strings.TrimSpace(string(path)))
		}
	}
	return folders
})

// Prepare rewrites a command to run under sandbox-exec, and starts to serve its proxy.
func Prepare(r *Rules, cmd *Command) (*Gateway, error) {
	if _, err := os.Stat(cmd.Path); err != nil || r.Check() != nil {
		return nil, errors.CombineErrors(r.Check(), err)
	}
	g := &Gateway{network: r.Network}
	if r.Network != nil {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, errors.Wrap(err, "listen for the proxy")
		}
		g.serve(listener, Address{})
		cmd.setVariables(r.Network.proxyVariables(cmd.Env, listener.Addr().(*net.TCPAddr).AddrPort().Port()))
	}
	// mktemp and Apple's compilers ignore TMPDIR and ask the system, which gives them a subfolder if this variable names one.
	own, suffix := *r, "landfall-"+rand.Text()[:8]
	cmd.setVariables([]string{"DIRHELPER_USER_DIR_SUFFIX=" + suffix})
	for _, folder := range userFolders() {
		if folder = filepath.Join(folder, suffix); os.Mkdir(folder, 0o700) == nil {
			own.Write, g.folders = append(slices.Clip(own.Write), folder), append(g.folders, folder)
		}
	}
	cmd.Args = slices.Concat([]string{sandboxExec}, seatbeltArgs(newPathTree(own.resolve().rules), r.Network), []string{cmd.Path}, cmd.Args[1:])
	cmd.Path = sandboxExec
	return g, nil
}

// Adopt has nothing to do on macOS, where Fork makes no sockets.
func (*Gateway) Adopt([]int, []Address) error { return nil }

// AllowNamespaces has nothing to do on macOS.
func AllowNamespaces(*syscall.SysProcAttr) {}

// HowToAllowNamespaces returns the likely fix on a machine on which the network cannot be closed.
func HowToAllowNamespaces() string {
	return "macOS needs none, so report this as a fault of Landfall's"
}

// Sockets are empty on macOS.
type Sockets struct {
	Listeners []int
	To        []Address
}

// CloseListeners has nothing to do on macOS.
func (*Sockets) CloseListeners() {}

// Close has nothing to do on macOS.
func (*Sockets) Close() []uint16 { return nil }

// Fork only calls fork, since Prepare has confined the command.
func Fork(_ *Rules, fork func() (int, error)) (int, *Sockets, error) {
	pid, err := fork()
	return pid, new(Sockets), err
}
