//go:build outside

package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

// countingAgent runs the scripted agent, and adds to out/finished each turn that it sees through to its exit.
// No kill may fall between that line and the exit, so it says that it is leaving, and stays while out/frozen is there.
const countingAgent = `. "${0%/*}/lib.sh"
(. "$SITE/agent.sh") || exit
while : >"$OUT/leaving.$$"; [ -e "$OUT/frozen" ]; do rm "$OUT/leaving.$$"; sleep 0.02; done
echo "$LANDFALL_ROLE $LANDFALL_STORY $LANDFALL_ATTEMPT" >>"$OUT/finished"
`

// countTurns makes the site's agents keep their own count.
func (s testSite) countTurns() {
	require.NoError(s.t, s.Write("counting-agent.sh", countingAgent))
	require.NoError(s.t, s.Configure(fmt.Sprintf("worker.command = 'exec sh %s/counting-agent.sh'", s.Dir)))
}

// awaitQuickly is await for what takes milliseconds.
func (s testSite) awaitQuickly(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(5 * time.Millisecond) {
		require.False(s.t, time.Now().After(deadline), "still waiting for %s", what)
	}
}

// holdAgentExits returns when each agent has either exited or will not count its turn before the thaw.
func (s testSite) holdAgentExits() (thaw func()) {
	require.NoError(s.t, s.Write("out/frozen", ""))
	leaving, _ := filepath.Glob(s.Out("leaving.*"))
	for _, path := range leaving {
		pid, _ := strconv.Atoi(filepath.Ext(path)[1:])
		s.awaitQuickly("an agent to leave", func() bool {
			_, alive := readProcess(pid)
			return !alive || !exists(path)
		})
		if _, alive := readProcess(pid); !alive {
			_ = os.Remove(path)
		}
	}
	return func() { require.NoError(s.t, os.Remove(s.Out("frozen"))) }
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// outLines returns the lines that the site's scripts have added to a file.
func (s testSite) outLines(name string) []string {
	text, _ := os.ReadFile(s.Out(name))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// A osProcess is a live process. Its id and its birth together are never used again.
type osProcess struct {
	pid, parent     int
	name, startTime string
}

func readProcess(pid int) (other osProcess, alive bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	open, closed := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	if closed < 0 {
		return other, false
	}
	fields := strings.Fields(string(stat[closed+1:]))
	parent, _ := strconv.Atoi(fields[1])
	return osProcess{pid, parent, string(stat[open+1 : closed]), fields[19]}, fields[0] != "Z"
}

func listProcesses() (processes []osProcess) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if other, alive := readProcess(pid); alive {
				processes = append(processes, other)
			}
		}
	}
	return processes
}

func (p osProcess) alive() bool {
	now, alive := readProcess(p.pid)
	return alive && now.startTime == p.startTime
}

func (p osProcess) command() string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.pid))
	return string(bytes.ReplaceAll(line, []byte{0}, []byte(" ")))
}

// kill reports whether the task was still there. The handle is taken first, so that no heir of its id is hit.
func (p osProcess) kill() bool {
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return false
	}
	defer func() { _ = handle.Release() }()
	return p.alive() && handle.Kill() == nil
}

// descendants returns the process's children, theirs, and so on.
func (p *process) descendants() (family []osProcess) {
	processes := listProcesses()
	for parents := []int{p.cmd.Process.Pid}; len(parents) > 0; parents = parents[1:] {
		for _, other := range processes {
			if other.parent == parents[0] {
				family, parents = append(family, other), append(parents, other.pid)
			}
		}
	}
	return family
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// crash kills the process as of this instant, and returns those that it leaves behind.
// Agents that are leaving do so first, with no daemon to see it. The caller thaws the others.
func (p *process) crash() (orphans []osProcess, thaw func()) {
	_ = p.cmd.Process.Signal(syscall.SIGSTOP)
	thaw = p.site.holdAgentExits()
	orphans = p.descendants()
	p.kill()
	return orphans, thaw
}

func (s testSite) awaitEnd(orphans []osProcess) {
	s.t.Helper()
	s.awaitQuickly(fmt.Sprint("the end of ", orphans), func() bool { return !slices.ContainsFunc(orphans, osProcess.alive) })
}

// checkNothingLeft checks that no process is at work at the site, and that no lock of git's, note of a turn or will is left.
func (s testSite) checkNothingLeft() {
	s.t.Helper()
	s.awaitQuickly("the site's last process to end", func() bool {
		return !slices.ContainsFunc(listProcesses(), func(other osProcess) bool {
			folder, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", other.pid))
			return strings.HasPrefix(folder, s.Dir+"/")
		})
	})
	var left []string
	require.NoError(s.t, filepath.WalkDir(s.Dir, func(path string, entry fs.DirEntry, err error) error {
		// Landfall's own locks are flocks on files that stay, and an agent's .git is made anew for each turn.
		ours := strings.Contains(path, "/.git/landfall") && !strings.Contains(path, "/.git/landfall-index") || strings.Contains(path, "/work/.git/")
		if strings.HasSuffix(path, ".lock") && !ours || strings.Contains(path, "/landfall/live/") || entry.Name() == "turn.json" {
			left = append(left, path)
		}
		return err
	}))
	assert.Empty(s.t, left)
}

// readLog returns the whole log.
func (s testSite) readLog() (all []events.Event) {
	for line := range strings.Lines(s.mustRun("landfall", "events", "--json")) {
		var e events.Event
		require.NoError(s.t, e.UnmarshalJSON([]byte(line)))
		all = append(all, e)
	}
	return all
}

func eventsOfType[D events.Data](history []events.Event) []events.Event {
	return slices.DeleteFunc(slices.Clone(history), func(e events.Event) bool {
		_, is := e.Data.(D)
		return !is
	})
}
