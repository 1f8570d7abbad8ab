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
func (r rig) countTurns() {
	require.NoError(r.t, r.Write("counting-agent.sh", countingAgent))
	require.NoError(r.t, r.Configure(fmt.Sprintf("worker.command = 'exec sh %s/counting-agent.sh'", r.Dir)))
}

// soon is await for what takes milliseconds.
func (r rig) soon(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		require.False(r.t, time.Now().After(deadline), "still waiting for %s", what)
	}
}

// freeze returns when each agent has either exited or will not count its turn before the thaw.
func (r rig) freeze() (thaw func()) {
	require.NoError(r.t, r.Write("out/frozen", ""))
	leaving, _ := filepath.Glob(r.Out("leaving.*"))
	for _, path := range leaving {
		pid, _ := strconv.Atoi(filepath.Ext(path)[1:])
		r.soon("an agent to leave", func() bool {
			_, alive := readTask(pid)
			return !alive || !exists(path)
		})
		if _, alive := readTask(pid); !alive {
			_ = os.Remove(path)
		}
	}
	return func() { require.NoError(r.t, os.Remove(r.Out("frozen"))) }
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// outLines returns the lines that the site's scripts have added to a file.
func (r rig) outLines(name string) []string {
	text, _ := os.ReadFile(r.Out(name))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// A task is a live process. Its id and its birth together are never used again.
type task struct {
	pid, parent int
	name, born  string
}

func readTask(pid int) (t task, alive bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	open, closed := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	if closed < 0 {
		return t, false
	}
	fields := strings.Fields(string(stat[closed+1:]))
	parent, _ := strconv.Atoi(fields[1])
	return task{pid, parent, string(stat[open+1 : closed]), fields[19]}, fields[0] != "Z"
}

func allTasks() (tasks []task) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if t, alive := readTask(pid); alive {
				tasks = append(tasks, t)
			}
		}
	}
	return tasks
}

func (t task) alive() bool {
	now, alive := readTask(t.pid)
	return alive && now.born == t.born
}

func (t task) command() string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", t.pid))
	return string(bytes.ReplaceAll(line, []byte{0}, []byte(" ")))
}

// kill reports whether the task was still there. The handle is taken first, so that no heir of its id is hit.
func (t task) kill() bool {
	handle, err := os.FindProcess(t.pid)
	if err != nil {
		return false
	}
	defer func() { _ = handle.Release() }()
	return t.alive() && handle.Kill() == nil
}

// descendants returns the process's children, theirs, and so on.
func (p *process) descendants() (family []task) {
	tasks := allTasks()
	for parents := []int{p.cmd.Process.Pid}; len(parents) > 0; parents = parents[1:] {
		for _, t := range tasks {
			if t.parent == parents[0] {
				family, parents = append(family, t), append(parents, t.pid)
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
func (p *process) crash() (orphans []task, thaw func()) {
	_ = p.cmd.Process.Signal(syscall.SIGSTOP)
	thaw = p.rig.freeze()
	orphans = p.descendants()
	p.kill()
	return orphans, thaw
}

func (r rig) awaitEnd(orphans []task) {
	r.t.Helper()
	r.soon(fmt.Sprint("the end of ", orphans), func() bool { return !slices.ContainsFunc(orphans, task.alive) })
}

// leavesNothing checks that no process is at work at the site, and that no lock of git's, note of a turn or will is left.
func (r rig) leavesNothing() {
	r.t.Helper()
	r.soon("the site's last process to end", func() bool {
		return !slices.ContainsFunc(allTasks(), func(t task) bool {
			folder, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", t.pid))
			return strings.HasPrefix(folder, r.Dir+"/")
		})
	})
	var left []string
	require.NoError(r.t, filepath.WalkDir(r.Dir, func(path string, entry fs.DirEntry, err error) error {
		// Landfall's own locks are flocks on files that stay, and an agent's .git is made anew for each turn.
		ours := strings.Contains(path, "/.git/landfall") && !strings.Contains(path, "/.git/landfall-index") || strings.Contains(path, "/work/.git/")
		if strings.HasSuffix(path, ".lock") && !ours || strings.Contains(path, "/landfall/live/") || entry.Name() == "turn.json" {
			left = append(left, path)
		}
		return err
	}))
	assert.Empty(r.t, left)
}

// history returns the whole log.
func (r rig) history() (all []events.Event) {
	for line := range strings.Lines(r.must("landfall", "events", "--json")) {
		var e events.Event
		require.NoError(r.t, e.UnmarshalJSON([]byte(line)))
		all = append(all, e)
	}
	return all
}

func only[D events.Data](history []events.Event) []events.Event {
	return slices.DeleteFunc(slices.Clone(history), func(e events.Event) bool {
		_, is := e.Data.(D)
		return !is
	})
}
