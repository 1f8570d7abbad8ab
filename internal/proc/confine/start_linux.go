package confine

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"
)

// SystemFolders returns what every command may read: programs, libraries and their settings. Those that hold people's
// work, such as /home, /srv and most of /var, are left out.
var SystemFolders = sync.OnceValue(func() []string {
	return existing(`/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /proc /sys /etc/resolv.conf
		/nix /gnu /snap /run/current-system /run/opengl-driver /home/linuxbrew/.linuxbrew
		/var/lib/alternatives /var/lib/ca-certificates /var/lib/dpkg /var/lib/gems /var/lib/ghc /var/lib/rpm
		/var/lib/snapd/snap /var/lib/sss/mc /var/lib/texmf /var/cache/fontconfig`)
})

// systemSockets returns those through which the C library looks up users and hosts. A lookup of a host is itself a way
// out of a closed network.
func (r *Rules) systemSockets() []string {
	const users, hosts = "/var/lib/sss/pipes/nss", " /var/run/nscd/socket /run/systemd/resolve/io.systemd.Resolve"
	if r.Network != nil {
		return existing(users)
	}
	return existing(users + hosts)
}

func existing(paths string) []string {
	return slices.DeleteFunc(strings.Fields(paths), func(path string) bool { return unix.Access(path, unix.F_OK) != nil })
}

// Prepare adapts a command to its rules. The process that starts the supervisors calls it.
func Prepare(r *Rules, cmd *Command) (*Gateway, error) {
	if r.Network != nil {
		cmd.setVariables(r.Network.proxyVariables(cmd.Env, proxyPort(r.Network.Ports)))
	}
	return &Gateway{network: r.Network}, r.Check()
}

// Adopt serves the listening sockets that Fork has made, and closes their descriptors.
func (g *Gateway) Adopt(fds []int, to []Address) (err error) {
	if len(fds) != len(to) {
		closeDescriptors(fds...)
		return errors.New("too many open files")
	}
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "listener")
		listener, listenErr := net.FileListener(file)
		if _ = file.Close(); listenErr == nil {
			g.serve(listener, to[i])
		}
		err = errors.CombineErrors(err, listenErr)
	}
	return errors.Wrap(err, "serve the command's network")
}

// AllowNamespaces makes a process start in a user namespace, in which it may Fork commands that have Rules.Tmp.
// Making that namespace once, and the others for each command, saves starting a helper program each time.
func AllowNamespaces(attr *syscall.SysProcAttr) {
	attr.Cloneflags = unix.CLONE_NEWUSER
	attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE}
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	// Root keeps every id, so that its commands can still unpack archives and run servers as another user.
	if held, err := capabilities(); err == nil && held.Effective&setIDCapabilities == setIDCapabilities {
		groups, _ := os.ReadFile("/proc/self/setgroups")
		attr.UidMappings, attr.GidMappings = allIDs("/proc/self/uid_map"), allIDs("/proc/self/gid_map")
		attr.GidMappingsEnableSetgroups = strings.TrimSpace(string(groups)) == "allow"
	}
}

// allIDs maps each id that this process's own namespace has to itself.
func allIDs(file string) (ids []syscall.SysProcIDMap) {
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			ids = append(ids, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ids
}

// Fork calls fork on a thread that has been confined, so that the child is confined from its start, with no
// second exec. The thread is never unlocked, so the runtime discards it when its goroutine ends.
func Fork(r *Rules, fork func() (int, error)) (pid int, sockets *Sockets, err error) {
	sockets = new(Sockets)
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if err = confineThread(r, sockets); err == nil {
			pid, err = fork()
		}
	}()
	<-done
	return pid, sockets, err
}

func confineThread(r *Rules, sockets *Sockets) error {
	paths := r.resolve()
	landlock, err := newRuleset(newPathTree(slices.Concat(paths.rules, deviceRules())))
	if err != nil {
		return err
	}
	defer closeDescriptors(landlock.fd)
	if r.Tmp != "" {
		if err := enterNamespaces(r, paths, landlock, sockets); err != nil {
			return err
		}
	}
	return landlock.enforce()
}

func enterNamespaces(r *Rules, paths resolved, landlock *ruleset, sockets *Sockets) error {
	flags := unix.CLONE_NEWNS | unix.CLONE_NEWIPC
	if r.Network != nil {
		flags |= unix.CLONE_NEWNET
	}
	if err := unix.Unshare(flags); err != nil {
		return errors.Wrap(err, "make namespaces")
	}
	var hosts string
	if r.Network != nil {
		var err error
		if hosts, err = sockets.open(r.Network.Ports); err != nil {
			return errors.Wrap(err, "set up the network")
		}
	}
	return errors.Wrap(changeRoot(paths, r.Tmp, hosts, landlock), "set up the mounts")
}

func closeDescriptors(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

// HasPrivateLoopback says whether a command with a closed network has a loopback of its own.
const HasPrivateLoopback = true

// HowToAllowNamespaces returns the likely fix on a machine that refuses user namespaces.
func HowToAllowNamespaces() string {
	is := func(setting, value string) bool {
		text, _ := os.ReadFile("/proc/sys/" + setting)
		return strings.TrimSpace(string(text)) == value
	}
	switch {
	case is("kernel/apparmor_restrict_unprivileged_userns", "1"):
		return "install Landfall's Debian package, or put this program's path into deploy/apparmor/landfall, " +
			"copy that to /etc/apparmor.d/ and run `sudo apparmor_parser -r /etc/apparmor.d/landfall`"
	case is("kernel/unprivileged_userns_clone", "0"):
		return "run `sudo sysctl kernel.unprivileged_userns_clone=1`"
	case is("user/max_user_namespaces", "0"):
		return "run `sudo sysctl user.max_user_namespaces=10000`"
	default:
		return "in a container, use seccomp and AppArmor profiles that allow clone, unshare and mount"
	}
}
