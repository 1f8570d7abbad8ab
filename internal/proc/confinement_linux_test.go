package proc

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"landfall/internal/proc/confine"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func init() {
	roles["dial"] = func() {
		_, err := net.Dial(os.Args[1], os.Args[2]) //nolint:noctx // the process ends at once
		fmt.Print(err == nil)
	}
	roles["pty"] = func() {
		master, _ := unix.Open("/dev/ptmx", unix.O_RDWR, 0)
		_ = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)
		n, _ := unix.IoctlGetInt(master, unix.TIOCGPTN)
		terminal, _ := unix.Open(fmt.Sprint("/dev/pts/", n), unix.O_RDWR|unix.O_NOCTTY, 0)
		_, err := unix.IoctlGetWinsize(terminal, unix.TIOCGWINSZ)
		fmt.Print(err == nil)
	}
}

// succeeds runs the test binary, confined, in a role that prints true or false.
func (s *testFolder) succeeds(role string, args ...string) bool {
	out, _ := output(s, s.runner, Spec{
		Args: append([]string{os.Args[0]}, args...), Dir: s.root, Env: []string{roleVariable + "=" + role}, Confine: s.rules,
	})
	require.Regexp(s, "^(true|false)", out)
	return strings.HasPrefix(out, "true")
}

func landlockVersion() int {
	version, _, _ := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	return int(version)
}

// The versions of Landlock that can refuse signals and abstract sockets, and sockets with a path.
const scopesVersion, socketsVersion = 6, 9

func TestOtherProcessesAreOutOfReach(t *testing.T) {
	eachWay(t, []string{"secret"}, func(s *testFolder) {
		s.confine(confine.Rules{Hide: s.paths("secret")})
		daemon := fmt.Sprint("/proc/", os.Getpid())
		s.denies("cat "+daemon+"/environ >/dev/null", "true <"+daemon+"/mem", "cat /proc/$PPID/environ", "cat "+daemon+"/root"+s.root+"/secret",
			"cat /proc/$PPID/root"+s.root+"/secret")
		s.allows("cat /proc/self/environ >/dev/null", "sleep 60 & kill $!")

		_, result := s.try(fmt.Sprint("kill -0 ", os.Getpid()))
		assert.Equal(s, landlockVersion() >= scopesVersion, result.Code != 0, "signals are refused wherever the kernel can")
	})
}

// reaches reports whether a command can connect to a new listener of the test's.
func (s *testFolder) reaches(network, address string) bool {
	listener, err := new(net.ListenConfig).Listen(s.Context(), network, address)
	require.NoError(s, err)
	defer func() { require.NoError(s, listener.Close()) }()
	return s.succeeds("dial", network, listener.Addr().String())
}

func TestSockets(t *testing.T) {
	eachWay(t, []string{"open/f", "hide/f"}, func(s *testFolder) {
		s.confine(confine.Rules{Write: s.paths("open"), Hide: s.paths("hide")})
		assert.True(s, s.reaches("tcp", "127.0.0.1:0"), "the network is open unless the rules close it")
		assert.True(s, s.reaches("unix", s.root+"/open/socket"))
		assert.Equal(s, landlockVersion() < socketsVersion && s.tmp == "", s.reaches("unix", s.root+"/hide/socket"))
		assert.Equal(s, landlockVersion() < scopesVersion, s.reaches("unix", "@"+s.root))
	})
}

func TestDevices(t *testing.T) {
	eachWay(t, []string{"open/f"}, func(s *testFolder) {
		s.confine(confine.Rules{Write: s.paths("open")})
		s.allows(`f=$(mktemp -p /dev/shm) && echo >"$f" && rm "$f"`)
		s.denies("mknod open/null c 1 3", "echo >/dev/new")
		assert.True(s, s.succeeds("pty"))
	})
}
