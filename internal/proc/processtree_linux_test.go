package proc

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"landfall/internal/proc/confine"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// spawnTree is a script that prints the ids of its supervisor, itself, a child in its group, and an orphan in a session
// of its own, once all of them are running.
const spawnTree = `sleep 60 & child=$!
detached=$(setsid sh -c 'trap "" TERM HUP; echo $$; exec sleep 60 >&2' &)
echo $PPID $$ $child $detached
`

// killWait is how long a killed process may take to end. It is much shorter than the sleep in spawnTree.
const killWait = 30 * time.Second

type treeIDs struct{ supervisor, leader, child, detached int }

func parseTreeIDs(t *testing.T, line string) (b treeIDs) {
	_, err := fmt.Sscan(line, &b.supervisor, &b.leader, &b.child, &b.detached)
	require.NoError(t, err, line)
	return b
}

// endsWithin reports whether a process has ended, or does within the time given.
func endsWithin(t *testing.T, pid int, wait time.Duration) bool {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		require.ErrorIs(t, err, unix.ESRCH)
		return true
	}
	defer closeDescriptors(fd)
	for {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(wait.Milliseconds())); n >= 0 {
			return n == 1
		}
	}
}

func assertEnded(t *testing.T, wait time.Duration, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		assert.True(t, endsWithin(t, pid, wait), "process %d lives on", pid)
	}
}

// strictest returns rules that use all that this machine can confine.
func strictest(t *testing.T) *confine.Rules {
	if !hasNamespaces() {
		return new(confine.Rules)
	}
	return &confine.Rules{Tmp: t.TempDir(), Network: &confine.Network{Serve: func(net.Listener, confine.Address) {}}}
}

func TestNoDescendantOutlivesARun(t *testing.T) {
	r := newRunner(t)
	for _, rules := range []*confine.Rules{nil, {}, strictest(t)} {
		out, result := output(t, r, Spec{Args: Shell(spawnTree), Dir: "/", Confine: rules})
		b := parseTreeIDs(t, out)
		assert.Equal(t, 0, result.Code)
		assertEnded(t, 0, b.leader, b.child, b.detached)

		ctx, cancel := context.WithCancel(t.Context())
		result, err := r.Run(ctx, Spec{
			Args: Shell(spawnTree + "wait"), Dir: "/", Confine: rules,
			Stdout: onOutput(func(s string) { out = s; cancel() }),
		})
		require.NoError(t, err)
		stopped := parseTreeIDs(t, out)
		assert.Equal(t, Stopped, result.End)
		assertEnded(t, 0, stopped.leader, stopped.child, stopped.detached)
		assert.Equal(t, b.supervisor, stopped.supervisor, "the supervisor is reused")
	}
}

func TestCommandsGetNoTerminalAndNoStrayFiles(t *testing.T) {
	r := newRunner(t)
	r.LockFile = openLock(t, filepath.Join(t.TempDir(), "lock"))
	stray, err := unix.FcntlInt(r.LockFile.Fd(), unix.F_DUPFD, 100)
	require.NoError(t, err)
	defer closeDescriptors(stray)
	out, _ := output(t, r, Spec{Args: []string{"ls", "/proc/self/fd"}, Dir: "/", Confine: strictest(t)})
	assert.Equal(t, []string{"0", "1", "2", "3"}, strings.Fields(out), "the fourth is the listing's own")

	var pid int
	out, _ = output(t, r, Spec{Args: Shell(`cut -d' ' -f6,7 /proc/$$/stat`), Started: func(p int) { pid = p }})
	assert.Equal(t, fmt.Sprintln(pid, 0), out, "session and terminal")
}

func TestADeadSupervisorIsAnErrorAndLeavesNothing(t *testing.T) {
	r := newRunner(t)
	var b treeIDs
	_, err := r.Run(t.Context(), Spec{Args: Shell(spawnTree + "wait"), Stdout: onOutput(func(s string) {
		b = parseTreeIDs(t, s)
		assert.NoError(t, syscall.Kill(b.supervisor, syscall.SIGKILL))
	})})
	require.ErrorContains(t, err, "supervisor")
	assertEnded(t, killWait, b.leader, b.child, b.detached)
}

func TestTheOwnerVariableIsFoundDuringAnExec(t *testing.T) {
	const again, mark = `exec sh -c "$0" "$0"`, ownerVariable + "=mine"
	cmd := exec.CommandContext(t.Context(), "sh", "-c", again, again)
	cmd.Env = append(os.Environ(), "PADDING="+strings.Repeat("x", 10_000), mark)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	for look := range 300 {
		require.True(t, strings.Contains(string(environOf(cmd.Process.Pid)), mark), "look %d", look)
	}
}

func TestIdleSupervisorsAreReplacedWhenKilledAndClosedWhenUnused(t *testing.T) {
	r := newRunner(t)
	supervisorID := func() int {
		out, _ := output(t, r, Spec{Args: Shell("printf $PPID")})
		pid, err := strconv.Atoi(out)
		require.NoError(t, err)
		return pid
	}
	first := supervisorID()
	require.NoError(t, syscall.Kill(first, syscall.SIGKILL))
	assertEnded(t, killWait, first)
	second := supervisorID()
	r.pool.idle[0].idleTimer.Reset(0)
	assertEnded(t, killWait, second)
}

func openLock(t *testing.T, path string) *os.File {
	f, err := os.Create(path)
	require.NoError(t, err)
	t.Cleanup(func() { closeFiles(f) })
	return f
}

func init() {
	roles["daemon"] = func() {
		interrupts := make(chan os.Signal, 1)
		signal.Notify(interrupts, os.Interrupt)
		r := NewRunner()
		r.LockFile, _ = os.Create(os.Args[1])
		_ = syscall.Flock(int(r.LockFile.Fd()), syscall.LOCK_EX)
		result, _ := r.Run(context.Background(), Spec{
			Args: Shell("read line\n" + spawnTree + "read line"), Stdin: os.Stdin, Stdout: os.Stdout, Confine: &confine.Rules{},
			Started: func(int) { fmt.Println("started") },
		})
		fmt.Println(result.End, <-interrupts)
	}
}

// A daemon is a separate process that runs spawnTree and holds a lock.
type daemon struct {
	treeIDs
	pid   int
	lock  string
	input *os.File
	lines *bufio.Scanner
}

func startDaemon(t *testing.T) *daemon {
	d := &daemon{lock: filepath.Join(t.TempDir(), "lock")}
	stdin, input, err := os.Pipe()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), os.Args[0], d.lock)
	cmd.Env, cmd.Stdin = append(os.Environ(), roleVariable+"=daemon"), stdin
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { closeFiles(stdin, input); _ = cmd.Wait() })
	d.pid, d.input, d.lines = cmd.Process.Pid, input, bufio.NewScanner(stdout)
	// The command starts before its supervisor has set up the kill pipe, so it waits for a line before it goes on.
	require.True(t, d.lines.Scan())
	_, err = input.WriteString("\n")
	require.NoError(t, err)
	require.True(t, d.lines.Scan())
	d.treeIDs = parseTreeIDs(t, d.lines.Text())
	return d
}

// takeOver waits for the daemon's lock, as the next daemon would.
func (d *daemon) takeOver(t *testing.T) *Runner {
	r := newRunner(t)
	r.LockFile = openLock(t, d.lock)
	require.NoError(t, syscall.Flock(int(r.LockFile.Fd()), syscall.LOCK_EX))
	return r
}

func TestAKilledDaemonsLockOutlastsItsCommands(t *testing.T) {
	d := startDaemon(t)
	require.NoError(t, syscall.Kill(-d.pid, syscall.SIGKILL))
	d.takeOver(t)
	assertEnded(t, 0, d.leader, d.child, d.detached)
	assertEnded(t, killWait, d.supervisor)
}

func TestDaemonAndSupervisorKilledTogether(t *testing.T) {
	d, bystander := startDaemon(t), startDaemon(t)
	// Stopped first, the daemon cannot clean up after its supervisor.
	require.NoError(t, syscall.Kill(d.pid, syscall.SIGSTOP))
	require.NoError(t, syscall.Kill(d.supervisor, syscall.SIGKILL))
	assertEnded(t, killWait, d.leader, d.child)
	require.NoError(t, syscall.Kill(d.pid, syscall.SIGKILL))

	require.NoError(t, d.takeOver(t).KillLeftovers())
	assertEnded(t, killWait, d.detached)
	assert.False(t, endsWithin(t, bystander.detached, 0), "another repository's process was hit")
}

func TestCtrlCReachesOnlyTheDaemon(t *testing.T) {
	d := startDaemon(t)
	require.NoError(t, syscall.Kill(-d.pid, syscall.SIGINT))
	_, err := d.input.WriteString("\n")
	require.NoError(t, err)
	require.True(t, d.lines.Scan())
	assert.Equal(t, "exited interrupt", d.lines.Text())
}
