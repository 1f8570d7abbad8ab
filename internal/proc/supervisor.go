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
)

const (
	// supervisorName leaves out the program's own name, so that killing the
	// daemon by name spares the processes that clean up after it.
	supervisorName = "lf-supervisor"
	// socketDescriptor is where a supervisor finds its socket.
	socketDescriptor = 3
	// killPatience bounds the wait for a process that survives SIGKILL: one of
	// another user's, or one stuck in the kernel.
	killPatience = 30 * time.Second
	killInterval = time.Millisecond
)

// errTooManyFiles is why a command arrives without all its descriptors.
var errTooManyFiles = errors.New("too many open files")

// mainCalled guards against starting, as a supervisor, a program that would run as itself.
var mainCalled atomic.Bool

func isSupervisor() bool { return len(os.Args) == 1 && os.Args[0] == supervisorName }

// The first thread cannot be thrown away, so it must never be the one that gets
// confined. Only a lock taken during init is sure to reserve it.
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

// A delivery is an order with the descriptors that came with it.
type delivery struct {
	order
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
	if err := sealDescriptors(); err != nil {
		return err
	}
	family, err := newFamily()
	if err != nil {
		return err
	}
	orders := make(chan delivery)
	go receiveOrders(w, orders)
	for d := range orders {
		if d.Start == nil {
			continue // a signal that crossed the end of its command
		}
		// A daemon that cannot be told has gone, which closes orders.
		_ = w.enc.Encode(serve(w, family, d, orders))
	}
	return nil
}

// sealDescriptors keeps from commands whatever files the daemon's own parent
// left open. No confinement applies to a file that is open already.
func sealDescriptors() error {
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

func receiveOrders(w *wire, orders chan<- delivery) {
	defer close(orders)
	for {
		var d delivery
		if w.dec.Decode(&d.order) != nil {
			return
		}
		if d.Start != nil {
			d.fds, w.incoming = w.incoming, nil
		}
		orders <- d
	}
}

// serve runs one command and returns its last report, once all its descendants are dead and its output is passed on.
func serve(w *wire, family *family, d delivery, orders <-chan delivery) report {
	defer closeDescriptors(d.fds...)
	if len(d.fds) < standardFiles {
		return report{Failure: errTooManyFiles.Error()}
	}
	kept := NewCapture(0, nil, nil)
	if d.Start.Will != "" {
		kept = NewCapture(maxWill, nil, nil)
	}
	relay, err := newRelay(d.fds, d.Start.OneOutput, kept)
	if err != nil {
		return report{Failure: err.Error()}
	}
	defer relay.flush()
	last, ran := execute(w, family, delivery{d.order, relay.inPlaceOf(d.fds)}, orders)
	if relay.finish() == nil && ran && d.Start.Will != "" && last.Sent == 0 {
		writeWill(d.Start.Will, last.Status, time.Since(relay.opened), kept.Bytes())
	}
	return last
}

// execute also reports whether the command could be started.
func execute(w *wire, family *family, d delivery, orders <-chan delivery) (last report, ran bool) {
	pid, err := spawn(d.Start, d.fds)
	if errno, ok := err.(syscall.Errno); ok { //nolint:errorlint // a bare errno is the program's; a wrapped one is ours
		return report{Errno: errno}, false
	} else if err != nil {
		return report{Failure: err.Error()}, false
	}
	family.adopt(pid, d.Start.Owner)
	_ = w.enc.Encode(report{Pid: pid})

	last.Status, last.Sent = await(pid, orders)
	// An exit status may be the command's answer to a signal, unless that is SIGKILL.
	if last.Sent == syscall.SIGKILL && last.Status.Exited() {
		last.Sent = 0
	}
	if !killUntil(family.kill) {
		last.Failure = "one of its processes cannot be killed"
	}
	return last, true
}

// await passes signals on until the process ends, and returns the first of them. It kills the process if the daemon goes.
func await(pid int, orders <-chan delivery) (_ syscall.WaitStatus, sent syscall.Signal) {
	ended := make(chan syscall.WaitStatus)
	go func() {
		for {
			// Any child will do: adopted orphans must not pile up as zombies.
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
		case d, open := <-orders:
			if !open {
				orders, d.Signal = nil, syscall.SIGKILL
			}
			sent = cmp.Or(sent, d.Signal)
			// A session leader cannot leave its group, so this always reaches it.
			_ = syscall.Kill(-pid, d.Signal)
		}
	}
}

// killUntil repeats kill, for the dying may fork, until it says that none is left.
func killUntil(kill func() (noneLeft bool)) bool {
	for start := time.Now(); !kill(); time.Sleep(killInterval) {
		if time.Since(start) > killPatience {
			return false
		}
	}
	return true
}

func spawn(c *command, fds []int) (int, error) {
	if c.Ruleset && len(fds) == standardFiles {
		return 0, errTooManyFiles
	}
	fork := func() (int, error) {
		return syscall.ForkExec(c.Path, c.Args, &syscall.ProcAttr{
			Dir:   c.Dir,
			Env:   c.Env,
			Files: []uintptr{uintptr(fds[0]), uintptr(fds[1]), uintptr(fds[2])},
			Sys:   &syscall.SysProcAttr{Setsid: true},
		})
	}
	if c.Ruleset {
		return forkConfined(fds[standardFiles], fork)
	}
	return fork()
}
