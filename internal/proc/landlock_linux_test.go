package proc

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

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
		Args: append([]string{os.Args[0]}, args...), Env: []string{roleVariable + "=" + role}, Confine: s.confine,
	})
	require.Regexp(s, "^(true|false)", out)
	return strings.HasPrefix(out, "true")
}

func TestOtherProcessesAreOutOfReach(t *testing.T) {
	s := newTestFolder(t, "secret")
	s.confine = &Confinement{Hide: s.paths("secret")}
	daemon := fmt.Sprint("/proc/", os.Getpid())
	s.denies("cat "+daemon+"/environ >/dev/null", "true <"+daemon+"/mem", "cat /proc/$PPID/environ", "cat "+daemon+"/root"+s.root+"/secret")
	s.allows("cat /proc/self/environ >/dev/null", "sleep 60 & kill $!")

	attr, err := restrictions()
	require.NoError(t, err)
	_, result := s.try(fmt.Sprint("kill -0 ", os.Getpid()))
	assert.Equal(t, attr.Scoped != 0, result.Code != 0, "signals are refused wherever the kernel can")
}

func TestSockets(t *testing.T) {
	s := newTestFolder(t, "open/f")
	s.confine = &Confinement{Write: s.paths("open")}
	reaches := func(network, address string) bool {
		listener, err := new(net.ListenConfig).Listen(t.Context(), network, address)
		require.NoError(t, err)
		defer func() { require.NoError(t, listener.Close()) }()
		return s.succeeds("dial", network, listener.Addr().String())
	}
	attr, err := restrictions()
	require.NoError(t, err)
	assert.True(t, reaches("tcp", "127.0.0.1:0"))
	assert.True(t, reaches("unix", s.root+"/open/socket"))
	assert.Equal(t, attr.Handled_access_fs&unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX == 0, reaches("unix", s.root+"/socket"))
	assert.Equal(t, attr.Scoped == 0, reaches("unix", "@"+s.root))
}

func TestDevices(t *testing.T) {
	s := newTestFolder(t, "open/f")
	s.confine = &Confinement{Write: s.paths("open")}
	s.allows(`f=$(mktemp -p /dev/shm) && echo >"$f" && rm "$f"`)
	s.denies("mknod open/null c 1 3")
	assert.True(t, s.succeeds("pty"))
}
