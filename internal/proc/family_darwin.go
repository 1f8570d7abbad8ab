package proc

import (
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	censusInterval = 200 * time.Millisecond
	zombie         = 5 // SZOMB in sys/proc.h
)

// A family is the descendants of a command. macOS hands orphans to launchd, so
// they are found three ways: by group, by a regular census of who forked whom,
// and by the owner variable that they inherit.
type family struct {
	mu     sync.Mutex
	leader int32 // 0 between commands
	owner  string
	// born tells a member from a later process with the same id.
	born map[int32]unix.Timeval
}

func newFamily() (*family, error) {
	f := new(family)
	go func() {
		for range time.Tick(censusInterval) {
			f.mu.Lock()
			f.census()
			f.mu.Unlock()
		}
	}()
	return f, nil
}

func (f *family) adopt(leader int, owner string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leader, f.owner, f.born = int32(leader), owner, nil
}

// census leaves in born the members that are alive.
func (f *family) census() {
	if f.leader == 0 {
		return
	}
	table := processTable()
	alive := map[int32]unix.Timeval{}
	for before := -1; before != len(alive); {
		before = len(alive)
		for i := range table {
			p, e := &table[i].Proc, &table[i].Eproc
			_, child := alive[e.Ppid]
			born, known := f.born[p.P_pid]
			if p.P_stat != zombie && (child || e.Pgid == f.leader || known && born == p.P_starttime) {
				alive[p.P_pid] = p.P_starttime
			}
		}
	}
	f.born = alive
}

func (f *family) kill() (noneLeft bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.census()
	for pid := range f.born {
		_ = syscall.Kill(int(pid), syscall.SIGKILL)
	}
	if !killOwned(ownedBy(f.owner)) || len(f.born) > 0 {
		return false
	}
	f.leader = 0
	return true
}

func processTable() []unix.KinfoProc {
	table, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Getuid())
	return table
}

func processIDs() []int {
	table := processTable()
	pids := make([]int, len(table))
	for i := range table {
		pids[i] = int(table[i].Proc.P_pid)
	}
	return pids
}

// environOf returns the NUL-separated arguments and variables that a process started with.
func environOf(pid int) []byte {
	data, _ := unix.SysctlRaw("kern.procargs2", pid)
	return data
}

func executable() (string, error) { return os.Executable() }
