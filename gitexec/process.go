package gitexec

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"
)

const (
	// stopGrace is how long git has between SIGTERM and SIGKILL, to remove its lock files.
	stopGrace = 3 * time.Second
	// outputGrace is how long we wait for the rest of the output after git has exited. It is long so that a stall of
	// this process does not cut the output short.
	outputGrace = 15 * time.Second
	// finishGrace is how long a git that changes the operator's refs or files may keep running after this process has
	// died.
	finishGrace = time.Minute
)

// A process is one git command. It runs in its own session, so Ctrl-C does not reach it and it has no terminal to
// prompt on. When its context ends or this process dies, its whole process group is ended.
type process struct {
	*exec.Cmd
	outlivesHost bool
	kill         *time.Timer // set once it has been cancelled
}

func (r *Repo) process(ctx context.Context, inv invocation, args []string) *process {
	p := &process{Cmd: exec.CommandContext(ctx, r.program, slices.Concat(hostFlags, inv.config.flags(), inv.hooks.flags(), args)...), outlivesHost: inv.outlivesHost}
	p.Dir, p.Env = inv.dir, slices.Concat(r.env, inv.env)
	p.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.Cancel = func() error {
		p.kill = time.AfterFunc(stopGrace, func() { _ = p.signal(syscall.SIGKILL) })
		return p.signal(syscall.SIGTERM)
	}
	p.WaitDelay = outputGrace
	if inv.inherited != nil {
		p.ExtraFiles = append(p.ExtraFiles, inv.inherited)
	}
	r.processes.Add(1)
	return p
}

func (p *process) signal(signal syscall.Signal) error { return syscall.Kill(-p.Process.Pid, signal) }

func (p *process) start() error {
	if err := p.Start(); err != nil {
		return err
	}
	if err := watchdog.add(p); err != nil {
		_ = p.signal(syscall.SIGKILL)
		_ = p.wait()
		return err
	}
	return nil
}

// wait waits for git to exit. If git was cancelled or killed, it kills the rest of the process group. Otherwise it
// leaves the group alone, since git may have started a process on purpose, such as a credential cache.
func (p *process) wait() error {
	err := p.Wait()
	if p.kill != nil {
		p.kill.Stop()
	}
	if p.kill != nil || p.ProcessState != nil && !p.ProcessState.Exited() {
		_ = p.signal(syscall.SIGKILL)
	}
	watchdog.remove(p)
	return err
}

// watchdogScript is the shell script of the watchdog. Each line of its input lists the running process groups: those to
// end at once, a colon, and those that may finish first. The input closes when this process dies, and the script then
// acts on the last line. Its arguments are stopGrace and finishGrace, in seconds.
const watchdogScript = `
await() {
	left=$(($1 * 20))
	while :; do
		alive=
		for group in $groups; do kill -0 "$group" && alive="$alive $group"; done
		groups=$alive
		[ -n "$groups" ] && [ $((left -= 1)) -ge 0 ] || return
		sleep 0.05 || sleep 1
	done
}
send() { for group in $groups; do kill "$1" "$group"; done; }
end() { send -TERM; await "$1"; send -KILL; }
while read -r line; do last=$line; done
groups=${last%:*}; end "$1"
groups=${last#*:}; await "$2"; end "$1"
`

// A groupWatchdog is one shell process that ends the running git commands if this process is killed. A parent-death
// signal would not do: on Linux it reaches only git and not its children, and macOS has none.
type groupWatchdog struct {
	mu      sync.Mutex
	running []*process
	input   io.WriteCloser
}

var watchdog groupWatchdog

func (w *groupWatchdog) add(p *process) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = append(w.running, p)
	if w.input != nil && w.sendGroups() == nil {
		return nil
	}
	if err := w.start(); err != nil {
		return errors.Wrap(err, "start the shell that watches git")
	}
	_ = w.sendGroups() // if the new shell is already dead, the next call of add replaces it
	return nil
}

func (w *groupWatchdog) remove(p *process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = slices.DeleteFunc(w.running, func(other *process) bool { return other == p })
	if w.input != nil {
		_ = w.sendGroups()
	}
}

func (w *groupWatchdog) sendGroups() error {
	var atOnce, later strings.Builder
	for _, p := range w.running {
		list := &atOnce
		if p.outlivesHost {
			list = &later
		}
		fmt.Fprintf(list, " -%d", p.Process.Pid)
	}
	_, err := fmt.Fprintf(w.input, "%s:%s\n", &atOnce, &later)
	return err
}

func (w *groupWatchdog) start() error {
	shell := exec.Command("/bin/sh", "-c", watchdogScript, "lf-git-watchdog", fmt.Sprint(stopGrace.Seconds()), fmt.Sprint(finishGrace.Seconds()))
	shell.Dir, shell.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	input, err := shell.StdinPipe()
	if err == nil {
		err = shell.Start()
	}
	if err != nil {
		return err
	}
	w.input = input
	go func() { _ = shell.Wait() }()
	return nil
}
