package proc

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/internal/proc/confine"
)

const (
	// supervisorName does not contain "landfall", so that killing the daemon by name spares the supervisors, which
	// clean up after it.
	supervisorName = "lf-supervisor"
	// socketDescriptor is where a supervisor finds its socket.
	socketDescriptor = 3
	// killTimeout bounds the wait for a process that survives SIGKILL, because it belongs to another user or is stuck
	// in the kernel.
	killTimeout  = 30 * time.Second
	killInterval = time.Millisecond
)

// errTooManyFiles is why a command arrives without all its descriptors.
var errTooManyFiles = errors.New("too many open files")

// mainCalled records that Main has run. A program that does not call it cannot be started as a supervisor, because it
// would run its own main instead.
var mainCalled atomic.Bool

func isSupervisor() bool { return len(os.Args) == 1 && os.Args[0] == supervisorName }

// The main thread cannot be discarded, so it must never be the one that gets confined. Only LockOSThread during init is
// sure to reserve it.
func init() {
	if isSupervisor() {
		runtime.LockOSThread()
	}
}

// Main must be the first call in main and in TestMain. In a process that was
// started as a supervisor it never returns.
func Main() {
	mainCalled.Store(true)
	if !isSupervisor() {
		return
	}
	served := make(chan error)
	go func() { served <- supervise() }()
	if err := <-served; err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", supervisorName, err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// A receivedRequest is a request with the descriptors that came with it.
type receivedRequest struct {
	request
	fds []int
}

// supervise runs the daemon's commands until the daemon hangs up or dies.
func supervise() error {
	// Only the daemon decides when to stop. Catching these, unlike ignoring
	// them, leaves commands with the default actions.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	w, err := newWire(os.NewFile(socketDescriptor, "daemon"))
	if err != nil {
		return err
	}
	if err := markCloseOnExec(); err != nil {
		return err
	}
	tree, err := newProcessTree()
	if err != nil {
		return err
	}
	requests := make(chan receivedRequest)
	go receiveRequests(w, requests)
	for req := range requests {
		if req.Start == nil {
			continue // a signal that arrived after its command had ended
		}
		// A failure to send means that the daemon has gone, which closes requests.
		_ = w.report(serve(w, tree, req, requests))
	}
	return nil
}

// markCloseOnExec keeps commands from inheriting the files that the daemon's own parent left open. Confinement does not
// apply to a file that is already open.
func markCloseOnExec() error {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return errors.Wrap(err, "list the open files")
	}
	defer closeFiles(dir)
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd >= standardFiles {
			syscall.CloseOnExec(fd)
		}
	}
	return errors.Wrap(err, "list the open files")
}

func receiveRequests(w *wire, requests chan<- receivedRequest) {
	defer close(requests)
	for {
		var req receivedRequest
		if w.dec.Decode(&req.request) != nil {
			return
		}
		if req.Start != nil {
			req.fds, w.incoming = w.incoming, nil
		}
		requests <- req
	}
}

// serve runs one command and returns its last report, once all its descendants are dead and its output is passed on.
func serve(w *wire, tree *processTree, req receivedRequest, requests <-chan receivedRequest) report {
	defer closeDescriptors(req.fds...)
	if len(req.fds) < standardFiles {
		return report{Failure: errTooManyFiles.Error()}
	}
	kept := NewCapture(0, nil, nil)
	if req.Start.ExitRecordPath != "" {
		kept = NewCapture(maxRecordedOutput, nil, nil)
	}
	relay, err := newRelay(req.fds, req.Start.OneOutput, kept)
	if err != nil {
		return report{Failure: err.Error()}
	}
	defer relay.flush()
	last, ran := execute(w, tree, receivedRequest{req.request, relay.inPlaceOf(req.fds)}, requests)
	if relay.finish() == nil && ran && req.Start.ExitRecordPath != "" && last.Sent == 0 {
		writeExitRecord(req.Start.ExitRecordPath, last.Status, time.Since(relay.opened), kept.Bytes())
	}
	return last
}

// execute starts a command, waits for it and kills its descendants. Ran is false if it could not be started.
func execute(w *wire, tree *processTree, req receivedRequest, requests <-chan receivedRequest) (last report, ran bool) {
	pid, sockets, err := spawn(req.Start, req.fds)
	defer func() { last.Missed = sockets.Close() }()
	if errno, ok := err.(syscall.Errno); ok { //nolint:errorlint // a bare errno comes from starting the program, and a wrapped one from confining it
		return report{Errno: errno}, false
	} else if err != nil {
		return report{Failure: err.Error()}, false
	}
	tree.adopt(pid, req.Start.Owner)
	_ = w.report(report{Pid: pid, To: sockets.To, listeners: sockets.Listeners})
	sockets.CloseListeners()

	before := childrensCPU()
	last.Status, last.Sent = await(pid, requests)
	last.CPU = childrensCPU() - before
	// SIGKILL cannot be caught, so a command that exited normally had ended before that signal reached it.
	if last.Sent == syscall.SIGKILL && last.Status.Exited() {
		last.Sent = 0
	}
	if !killUntil(tree.kill) {
		last.Failure = "one of its processes cannot be killed"
	}
	return last, true
}

// childrensCPU returns the processor time of all the children that this process has reaped.
func childrensCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// await passes signals on until the process ends, and returns the first of them. It kills the process if the daemon goes.
func await(pid int, requests <-chan receivedRequest) (_ syscall.WaitStatus, sent syscall.Signal) {
	ended := make(chan syscall.WaitStatus)
	go func() {
		for {
			// Reap every child, so that adopted orphans do not pile up as zombies.
			var status syscall.WaitStatus
			if reaped, _ := syscall.Wait4(-1, &status, 0, nil); reaped == pid {
				ended <- status
				return
			}
		}
	}()
	for {
		select {
		case status := <-ended:
			return status, sent
		case req, open := <-requests:
			if !open {
				requests, req.Signal = nil, syscall.SIGKILL
			}
			sent = cmp.Or(sent, req.Signal)
			// A session leader cannot leave its group, so this always reaches it.
			_ = syscall.Kill(-pid, req.Signal)
		}
	}
}

// killUntil repeats kill until it reports that no process is left, because a dying process may still fork. It returns
// false after killTimeout.
func killUntil(kill func() (noneLeft bool)) bool {
	for start := time.Now(); !kill(); time.Sleep(killInterval) {
		if time.Since(start) > killTimeout {
			return false
		}
	}
	return true
}

func spawn(c *command, fds []int) (int, *confine.Sockets, error) {
	fork := func() (int, error) {
		return syscall.ForkExec(c.Path, c.Args, &syscall.ProcAttr{
			Dir:   c.Dir,
			Env:   c.Env,
			Files: []uintptr{uintptr(fds[0]), uintptr(fds[1]), uintptr(fds[2])},
			Sys:   &syscall.SysProcAttr{Setsid: true},
		})
	}
	if c.Rules != nil {
		return confine.Fork(c.Rules, fork)
	}
	pid, err := fork()
	return pid, new(confine.Sockets), err
}
