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
	// outputGrace is how long the output of a git that has ended is waited for. It outlasts a stall of this process.
	outputGrace = 15 * time.Second
	// finishGrace is how long a git that changes the operator's refs or files may outlive us.
	finishGrace = time.Minute
)

// A process is git in a session of its own: no Ctrl-C reaches it, and it has no terminal to ask on.
// When its context ends, or we die, it is ended with all its children.
type process struct {
	*exec.Cmd
	finishes bool
	kill     *time.Timer // set once it has been cancelled
}

func (r *Repo) process(ctx context.Context, c call, args []string) *process {
	p := &process{Cmd: exec.CommandContext(ctx, r.program, slices.Concat(hostFlags, c.hooks.flags(), args)...), finishes: c.finishes}
	p.Dir, p.Env = c.dir, slices.Concat(r.env, c.env)
	p.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.Cancel = func() error {
		p.kill = time.AfterFunc(stopGrace, func() { _ = p.signal(syscall.SIGKILL) })
		return p.signal(syscall.SIGTERM)
	}
	p.WaitDelay = outputGrace
	if c.held != nil {
		p.ExtraFiles = append(p.ExtraFiles, c.held)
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

// wait leaves alone what a git that ended by itself has started on purpose, such as a credential cache.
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

// watchdogScript reads lines of process groups: those to end at once, a colon, and those that may finish.
// Its input closes when we die, and it then acts on the last line. Its arguments are the two graces, in seconds.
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

// A groupWatchdog is one shell that ends the running gits if we are killed. No signal from the
// kernel would do: Linux's reaches only git itself, and macOS has none.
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
	if w.input != nil && w.tell() == nil {
		return nil
	}
	if err := w.start(); err != nil {
		return errors.Wrap(err, "start the shell that watches git")
	}
	_ = w.tell() // one that was killed at once is replaced for the next git
	return nil
}

func (w *groupWatchdog) remove(p *process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running = slices.DeleteFunc(w.running, func(other *process) bool { return other == p }); w.input != nil {
		_ = w.tell()
	}
}

func (w *groupWatchdog) tell() error {
	var atOnce, later strings.Builder
	for _, p := range w.running {
		list := &atOnce
		if p.finishes {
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
