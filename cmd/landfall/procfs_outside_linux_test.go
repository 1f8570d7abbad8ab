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

// countingAgent runs the scripted agent, and then adds a line to out/finished, so that a test can count the turns that
// ran to their end. A kill between that line and the exit would make the count wrong. So the agent first creates
// out/leaving.PID, and does not go on while out/frozen exists.
const countingAgent = `. "${0%/*}/lib.sh"
(. "$SITE/agent.sh") || exit
while : >"$OUT/leaving.$$"; [ -e "$OUT/frozen" ]; do rm "$OUT/leaving.$$"; sleep 0.02; done
echo "$LANDFALL_ROLE $LANDFALL_STORY $LANDFALL_ATTEMPT" >>"$OUT/finished"
`

// countTurns makes the site's agents record each finished turn in out/finished.
func (s testSite) countTurns() {
	require.NoError(s.t, s.Write("counting-agent.sh", countingAgent))
	require.NoError(s.t, s.Configure(fmt.Sprintf("worker.command = 'exec sh %s/counting-agent.sh'", s.Dir)))
}

// awaitQuickly is like await, but polls every 5 ms.
func (s testSite) awaitQuickly(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(5 * time.Millisecond) {
		require.False(s.t, time.Now().After(deadline), "still waiting for %s", what)
	}
}

// holdAgentExits returns once every agent has either exited, or cannot count its turn and exit until release is called.
func (s testSite) holdAgentExits() (release func()) {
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

// An osProcess is a process as /proc shows it. Its id and start time together identify it, even after the id is reused.
type osProcess struct {
	pid, parent     int
	name, startTime string
}

func readProcess(pid int) (proc osProcess, alive bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	open, closed := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	if closed < 0 {
		return proc, false
	}
	fields := strings.Fields(string(stat[closed+1:]))
	parent, _ := strconv.Atoi(fields[1])
	return osProcess{pid, parent, string(stat[open+1 : closed]), fields[19]}, fields[0] != "Z"
}

func listProcesses() (processes []osProcess) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if proc, alive := readProcess(pid); alive {
				processes = append(processes, proc)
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

// kill sends SIGKILL, and reports whether the process was still running. It opens a handle before it checks, so that it
// cannot kill a later process with the same id.
func (p osProcess) kill() bool {
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return false
	}
	defer func() { _ = handle.Release() }()
	return p.alive() && handle.Kill() == nil
}

// descendants returns the process's children, theirs, and so on.
func (p *process) descendants() (found []osProcess) {
	processes := listProcesses()
	for parents := []int{p.cmd.Process.Pid}; len(parents) > 0; parents = parents[1:] {
		for _, proc := range processes {
			if proc.parent == parents[0] {
				found, parents = append(found, proc), append(parents, proc.pid)
			}
		}
	}
	return found
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// crash stops the process at once, kills it, and returns the descendants that it leaves behind. Agents that were about
// to exit do so while it is stopped. The others cannot exit until the caller calls release.
func (p *process) crash() (orphans []osProcess, release func()) {
	_ = p.cmd.Process.Signal(syscall.SIGSTOP)
	release = p.site.holdAgentExits()
	orphans = p.descendants()
	p.kill()
	return orphans, release
}

func (s testSite) awaitEnd(orphans []osProcess) {
	s.t.Helper()
	s.awaitQuickly(fmt.Sprint("the end of ", orphans), func() bool { return !slices.ContainsFunc(orphans, osProcess.alive) })
}

// checkNothingLeft checks that no process is running in the site, and that no git lock, turn.json, live transcript or
// exit record is left.
func (s testSite) checkNothingLeft() {
	s.t.Helper()
	s.awaitQuickly("the site's last process to end", func() bool {
		return !slices.ContainsFunc(listProcesses(), func(proc osProcess) bool {
			folder, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", proc.pid))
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
