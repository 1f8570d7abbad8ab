//go:build outside

package proc

import (
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/proc/confine"
)

// These tests need a machine that allows user namespaces.

func init() {
	roles["read"] = func() {
		conn, err := net.Dial("tcp", os.Args[1]) //nolint:noctx // the process ends at once
		if err == nil {
			_, _ = io.Copy(os.Stdout, conn)
		}
	}
	roles["serve-late"] = func() {
		_, early := net.Dial("tcp", os.Args[1])        //nolint:noctx // the process ends at once
		listener, err := net.Listen("tcp", os.Args[1]) //nolint:noctx // likewise
		if err == nil {
			_, err = net.Dial("tcp", listener.Addr().String()) //nolint:noctx // likewise
		}
		fmt.Print(early != nil && err == nil)
	}
}

func newNamespacedFolder(t *testing.T, files ...string) *testFolder {
	s := newTestFolder(t, files...)
	s.tmp = t.TempDir()
	return s
}

// greet answers each connection with the address that it was meant for.
func greet(listener net.Listener, to confine.Address) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		_, _ = fmt.Fprint(conn, "to ", to)
		_ = conn.Close()
	}
}

func TestOutsideAClosedNetworkReachesOnlyTheProxyAndItsPorts(t *testing.T) {
	s := newNamespacedFolder(t)
	// No connection leaves the command's namespace: greet answers them all.
	ports := []confine.Address{{Host: confine.Localhost, Port: 5432}, {Host: "db.test", Port: 5432}, {Host: "192.0.2.7", Port: 443}}
	var missed []confine.Address
	s.confine(confine.Rules{Network: &confine.Network{Ports: ports, Serve: greet, Missed: func(to confine.Address) { missed = append(missed, to) }}})
	read := func(address string) string {
		out, _ := s.try(fmt.Sprintf("%s=read %s %s", roleVariable, os.Args[0], address))
		return out
	}
	assert.Equal(t, "to :0", read("${HTTPS_PROXY#http://}"))
	assert.Equal(t, "to localhost:5432", read("[::1]:5432"))
	for _, to := range ports {
		assert.Equal(t, "to "+to.String(), read(to.String()))
	}
	assert.Equal(t, "to localhost:5432", read("$(uname -n):5432"))
	assert.Empty(t, missed)

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	assert.True(t, s.succeeds("serve-late", listener.Addr().String()))
	assert.Empty(t, missed, "a command that waits for its own server has missed nothing")
	assert.False(t, s.succeeds("dial", "tcp", listener.Addr().String()))
	assert.Equal(t, []confine.Address{{Host: confine.Localhost, Port: uint16(listener.Addr().(*net.TCPAddr).Port)}}, missed)
	assert.False(t, s.reaches("unix", "@"+s.root))

	out, _ := s.try("tail -n +3 /proc/self/net/dev | cut -d: -f1; tail -n +2 /proc/self/net/route")
	assert.Regexp(t, `^\s*lo\n`, out)
	assert.NotContains(t, out, "00000000", "there is no route out")
}

func TestOutsideEachCommandHasItsOwnTmpAndSharedMemory(t *testing.T) {
	var runs sync.WaitGroup
	for i := range 4 {
		s := newNamespacedFolder(t)
		s.confine(confine.Rules{})
		runs.Go(func() {
			s.allows(fmt.Sprintf("set -C; echo %d >/tmp/landfall-fixed; echo >/dev/shm/landfall-fixed", i))
			text, _ := os.ReadFile(s.tmp + "/landfall-fixed")
			assert.Equal(t, fmt.Sprintln(i), string(text))
		})
	}
	runs.Wait()
	assert.NoFileExists(t, "/tmp/landfall-fixed")
	assert.NoFileExists(t, "/dev/shm/landfall-fixed")
}

func TestOutsideWhatIsHiddenIsAbsentAndWhatIsReadableKeepsItsMode(t *testing.T) {
	s := newNamespacedFolder(t, "home/.yarnrc.yml", "home/copy/f", "plain")
	s.confine(confine.Rules{Write: s.paths("home/copy"), Hide: s.paths("home")})
	s.allows(`test "$(ls -A home)" = copy`)
	s.denies("chmod 777 plain", "touch plain")
}

func TestOutsideALinkInTmpDoesNotMoveAMount(t *testing.T) {
	s, elsewhere := newNamespacedFolder(t), t.TempDir()
	s.confine(confine.Rules{Write: []string{elsewhere}})
	s.allows("true")
	entries, err := os.ReadDir(s.tmp)
	require.NoError(t, err)
	require.NotEmpty(t, entries, "the test's folders are under /tmp, and so have mount points")
	for _, entry := range entries {
		require.NoError(t, os.RemoveAll(s.tmp+"/"+entry.Name()))
		require.NoError(t, os.Symlink(elsewhere, s.tmp+"/"+entry.Name()))
	}
	_, err = s.runner.Run(t.Context(), Spec{Args: Shell("true"), Dir: s.root, Confine: s.rules})
	require.ErrorContains(t, err, "set up the mounts")
	entries, err = os.ReadDir(elsewhere)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestOutsideACommandCannotUndoItsNamespaces(t *testing.T) {
	s := newNamespacedFolder(t, "hide/f")
	s.confine(confine.Rules{Hide: s.paths("hide")})
	for _, script := range []string{"umount hide", "mount -o remount,rw .", "unshare -m true", "unshare -U --keep-caps -m umount hide", "nsenter -t $PPID -m true"} {
		out, result := s.try(script)
		assert.NotZero(t, result.Code, "%s: %s", script, out)
		assert.False(t, result.NotFound(), script)
	}
}
