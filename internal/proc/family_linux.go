package proc

import (
	"bytes"
	"os"
	"strconv"
	"syscall"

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
		// After the name, which may hold anything: state, parent, group.
		stat := readProc(pid, "stat")
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) < 3 || string(fields[1]) != self {
			continue
		}
		if group, _ := strconv.Atoi(string(fields[2])); group > 1 {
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

// readProc returns nothing for a process that has gone or is not ours to read.
func readProc(pid int, file string) []byte {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + file)
	return data
}

// environOf returns the NUL-separated variables that a process started with.
func environOf(pid int) []byte { return readProc(pid, "environ") }

// executable names this very program, even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }
