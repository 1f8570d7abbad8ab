package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"landfall/internal/fleettest"
)

// idle measures a daemon that has nothing to do, including its child processes. It reads /proc, so it needs Linux.
func (b *bench) idle() {
	const settle, watch = 10 * time.Second, 20 * time.Second
	site := overheadLoad.deliver(b.newSite(overheadLoad)).site
	before := len(readEvents(site))
	daemon := startDaemon(site)
	time.Sleep(settle)
	began, _ := resourceUse(daemon)
	time.Sleep(watch)
	ended, memory := resourceUse(daemon)
	must(site.Run("landfall", "daemon", "stop"))
	appends, share := len(readEvents(site))-before, 100*ratio(ended-began, watch)
	b.row("W9 idle", "none, 1%, 60 MB", appends == 0 && share < 1 && memory < 60<<20,
		"%d appends, %.2f%% of a core, %d MB", appends, share, memory>>20)
}

func startDaemon(site fleettest.Site) (pid int) {
	var daemon struct{ PID int }
	check(json.Unmarshal([]byte(must(site.Run("landfall", "daemon", "start", "--json"))), &daemon))
	return daemon.PID
}

// resourceUse returns the processor time and the resident memory of a process and its descendants.
func resourceUse(pid int) (cpu time.Duration, memory int) {
	var size, resident int
	must(fmt.Sscan(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid)))), &size, &resident))
	memory = resident * os.Getpagesize()
	for _, task := range must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))) {
		var ran time.Duration
		must(fmt.Sscan(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/schedstat", pid, task.Name())))), &ran))
		cpu += ran
	}
	children, _ := exec.Command("pgrep", "-P", strconv.Itoa(pid)).Output() // It fails if there are none.
	for child := range strings.FieldsSeq(string(children)) {
		childCPU, childMemory := resourceUse(must(strconv.Atoi(child)))
		cpu, memory = cpu+childCPU, memory+childMemory
	}
	return cpu, memory
}

// awaitIdle returns once a daemon uses less than 50 ms of processor time in a second.
func awaitIdle(pid int) {
	for last := -time.Hour; ; time.Sleep(time.Second) {
		now, _ := resourceUse(pid)
		if now-last < 50*time.Millisecond {
			return
		}
		last = now
	}
}
