package proc

import (
	"bytes"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"
)

// A processTree tracks the descendants of a supervisor. The supervisor is a subreaper, so every descendant becomes its
// child once it is orphaned, however it has detached.
type processTree struct {
	// killPipe is a pipe that only the supervisor holds, and never uses. When one end closes, the kernel signals the
	// owner of the other end. The signal is set to SIGKILL and the owner to the command's process group, so the group
	// dies with the supervisor even if no Landfall process is left to kill it.
	killPipe [2]int
}

func newProcessTree() (*processTree, error) {
	t := new(processTree)
	// The name is only for ps, which would otherwise show "exe".
	_ = os.WriteFile("/proc/self/comm", []byte(supervisorName), 0)
	err := errors.Join(
		unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0),
		// For an instant a command shares its confinement with the thread that
		// forked it, so Landlock alone would let it trace that thread.
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
		unix.Pipe2(t.killPipe[:], unix.O_CLOEXEC),
	)
	if err != nil {
		return nil, errors.Wrap(err, "set up the supervisor process")
	}
	t.setKillPipe(unix.F_SETSIG, int(unix.SIGKILL))
	t.setKillPipe(unix.F_SETFL, unix.O_ASYNC)
	return t, nil
}

// setKillPipe applies a setting to both ends, since either may close first. Errors are ignored: the pipe is a second
// line of defence, which kernels that only emulate Linux may not support.
func (t *processTree) setKillPipe(setting, value int) {
	for _, end := range t.killPipe {
		_, _ = unix.FcntlInt(uintptr(end), setting, value)
	}
}

func (t *processTree) adopt(leader int, _ string) {
	t.setKillPipe(unix.F_SETOWN, -leader)
}

// kill kills the supervisor's children and their process groups. Their own children are then adopted, and killed by the
// next call. The id of an unreaped child and of its group cannot be reused, so no unrelated process is ever signalled.
func (t *processTree) kill() (noneLeft bool) {
	for {
		pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG|syscall.WALL, nil)
		if errors.Is(err, syscall.ECHILD) {
			return true
		}
		if pid == 0 {
			break
		}
	}
	self := strconv.Itoa(os.Getpid())
	for _, pid := range processIDs() {
		stat := statOf(pid)
		if len(stat) <= statGroup || stat[statParent] != self {
			continue
		}
		if group, _ := strconv.Atoi(stat[statGroup]); group > 1 {
			_ = syscall.Kill(-group, syscall.SIGKILL)
		}
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	return false
}

func processIDs() []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func procPath(pid int, file string) string { return "/proc/" + strconv.Itoa(pid) + "/" + file }

// The indexes of fields in the result of statOf.
const statParent, statGroup, statMemory, statCode, statEnvStart, statEnvEnd = 1, 2, 20, 23, 47, 48

// statOf returns the fields after a process's name, which may hold anything. It returns none for one that has gone.
func statOf(pid int) []string {
	stat, _ := os.ReadFile(procPath(pid, "stat"))
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

// execTimeout bounds the wait for a process that is in the middle of an exec.
const execTimeout = time.Second

// environOf returns the NUL-separated variables that a process started with, or nothing if it is not ours to read.
// In the middle of an exec they read as empty or cut short, so it waits that out.
func environOf(pid int) []byte {
	for began := time.Now(); ; time.Sleep(killInterval) {
		file, err := os.Open(procPath(pid, "environ"))
		if err != nil {
			return nil
		}
		environ, _ := io.ReadAll(file)
		// The file refers to the memory of one program image. If a second read still succeeds, no exec interrupted the first.
		again, _ := file.ReadAt(make([]byte, 1), 0)
		closeFiles(file)
		if len(environ) > 0 && again > 0 || hasNoEnviron(pid) || time.Since(began) > execTimeout {
			return environ
		}
	}
}

// hasNoEnviron reports whether a process has no memory, or a fully loaded program that was given no variables.
func hasNoEnviron(pid int) bool {
	stat := statOf(pid)
	return len(stat) <= statEnvEnd || stat[statMemory] == "0" || stat[statCode] != "0" && stat[statEnvStart] == stat[statEnvEnd]
}

// executable returns a path to the running program that stays valid after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }
