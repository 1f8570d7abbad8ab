package proc

import (
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	scanInterval = 200 * time.Millisecond
	zombie       = 5 // SZOMB in sys/proc.h
)

// A processTree tracks the descendants of a command. macOS gives orphans to launchd, so they are found in three ways:
// by process group, by regularly scanning the process table for parents, and by the owner variable that they inherit.
type processTree struct {
	mu     sync.Mutex
	leader int32 // 0 between commands
	owner  string
	// startTimes holds the members by process id. The start time tells a member from a later process with the same id.
	startTimes map[int32]unix.Timeval
}

func newProcessTree() (*processTree, error) {
	t := new(processTree)
	go func() {
		for range time.Tick(scanInterval) {
			t.mu.Lock()
			t.scan()
			t.mu.Unlock()
		}
	}()
	return t, nil
}

func (t *processTree) adopt(leader int, owner string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leader, t.owner, t.startTimes = int32(leader), owner, nil
}

// scan updates startTimes to hold the members that are alive.
func (t *processTree) scan() {
	if t.leader == 0 {
		return
	}
	table := processTable()
	alive := map[int32]unix.Timeval{}
	for before := -1; before != len(alive); {
		before = len(alive)
		for i := range table {
			p, e := &table[i].Proc, &table[i].Eproc
			_, child := alive[e.Ppid]
			startTimes, known := t.startTimes[p.P_pid]
			if p.P_stat != zombie && (child || e.Pgid == t.leader || known && startTimes == p.P_starttime) {
				alive[p.P_pid] = p.P_starttime
			}
		}
	}
	t.startTimes = alive
}

func (t *processTree) kill() (noneLeft bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scan()
	for pid := range t.startTimes {
		_ = syscall.Kill(int(pid), syscall.SIGKILL)
	}
	if !killOwned(ownedBy(t.owner)) || len(t.startTimes) > 0 {
		return false
	}
	t.leader = 0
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
