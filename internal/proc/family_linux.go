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

// A family is the descendants of a supervisor. The supervisor is a subreaper,
// so each of them, however it detaches, becomes its child once orphaned.
type family struct {
	// tripwire is a pipe that the supervisor alone holds and never uses. When
	// one end closes the kernel signals the owner of the other; the signal is
	// SIGKILL and the owner is the command's process group. So the group dies
	// with the supervisor even if no process of ours is left to kill it.
	tripwire [2]int
}

func newFamily() (*family, error) {
	f := new(family)
	// The name is only for ps, which would otherwise show "exe".
	_ = os.WriteFile("/proc/self/comm", []byte(supervisorName), 0)
	err := errors.Join(
		unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0),
		// For an instant a command shares its confinement with the thread that
		// forked it, so Landlock alone would let it trace that thread.
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
		unix.Pipe2(f.tripwire[:], unix.O_CLOEXEC),
	)
	if err != nil {
		return nil, errors.Wrap(err, "become a supervisor")
	}
	f.setTripwire(unix.F_SETSIG, int(unix.SIGKILL))
	f.setTripwire(unix.F_SETFL, unix.O_ASYNC)
	return f, nil
}

// setTripwire sets both ends, since either may close first. It is a second line
// of defence, which kernels that only emulate Linux may lack.
func (f *family) setTripwire(setting, value int) {
	for _, end := range f.tripwire {
		_, _ = unix.FcntlInt(uintptr(end), setting, value)
	}
}

func (f *family) adopt(leader int, _ string) {
	f.setTripwire(unix.F_SETOWN, -leader)
}

// kill kills the supervisor's children and their groups; the next generation is
// adopted, and dies in the next round. An unreaped child keeps its id and its
// group's from being reused, so no stranger is ever hit.
func (f *family) kill() (noneLeft bool) {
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

// The places of fields in what statOf returns.
const statParent, statGroup, statMemory, statCode, statEnvStart, statEnvEnd = 1, 2, 20, 23, 47, 48

// statOf returns the fields after a process's name, which may hold anything. It returns none for one that has gone.
func statOf(pid int) []string {
	stat, _ := os.ReadFile(procPath(pid, "stat"))
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

// execPatience bounds the wait for a process that is changing its program.
const execPatience = time.Second

// environOf returns the NUL-separated variables that a process started with, or nothing if it is not ours to read.
// In the middle of an exec they read as empty or cut short, so it waits that out.
func environOf(pid int) []byte {
	for began := time.Now(); ; time.Sleep(killInterval) {
		file, err := os.Open(procPath(pid, "environ"))
		if err != nil {
			return nil
		}
		environ, _ := io.ReadAll(file)
		// The file is bound to one program's memory. If that is still there, it was for the whole read.
		again, _ := file.ReadAt(make([]byte, 1), 0)
		closeFiles(file)
		if len(environ) > 0 && again > 0 || hasNoEnviron(pid) || time.Since(began) > execPatience {
			return environ
		}
	}
}

// hasNoEnviron reports whether a process has no memory, or a fully loaded program that was given no variables.
func hasNoEnviron(pid int) bool {
	stat := statOf(pid)
	return len(stat) <= statEnvEnd || stat[statMemory] == "0" || stat[statCode] != "0" && stat[statEnvStart] == stat[statEnvEnd]
}

// executable names this very program, even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }
