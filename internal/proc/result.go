package proc

import (
	"syscall"
	"time"
)

// An End says why a command ended.
type End string

// The ways in which a command ends.
const (
	Exited    End = "exited"
	Signalled End = "signalled"
	TimedOut  End = "timed-out"
	Idle      End = "idle"
	Stopped   End = "stopped" // the context ended, or the Runner was closed
)

// A Result says how a command ended.
type Result struct {
	End End
	// Code is the exit code if End is Exited, and otherwise -1: a command that
	// answers its stop signal with exit 0 has not succeeded.
	Code int
	// Signal is the signal that ended the process, if one did.
	Signal syscall.Signal
	// Wall leaves out time that the machine slept or the daemon stalled.
	Wall time.Duration
	// CPU is the processor time of the command, and of the descendants that were waited for.
	CPU time.Duration
}

// The exit codes with which a shell or a launcher reports how its child ended.
const (
	codeCannotExecute = 126
	codeNotFound      = 127
	// codeBySignal is added to the signal that ended the child.
	codeBySignal = 128
)

// Succeeded reports whether the command exited with 0.
func (r Result) Succeeded() bool { return r.End == Exited && r.Code == 0 }

// NotFound reports whether a shell could not find a program.
func (r Result) NotFound() bool { return r.Code == codeNotFound }

// CouldNotStart reports whether a shell could not find a program, or could not start it.
func (r Result) CouldNotStart() bool { return r.NotFound() || r.Code == codeCannotExecute }

// KillSignal returns the signal with which something outside ended the command, or 0.
func (r Result) KillSignal() syscall.Signal {
	switch signal := r.fatalSignal(); signal {
	case syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT:
		return signal
	default:
		return 0
	}
}

// Crashed reports whether the command ended by a signal that it brought on itself.
func (r Result) Crashed() bool {
	switch r.fatalSignal() {
	case syscall.SIGSEGV, syscall.SIGABRT, syscall.SIGBUS, syscall.SIGILL, syscall.SIGFPE:
		return true
	default:
		return r.End == Signalled && r.KillSignal() == 0
	}
}

// fatalSignal returns the signal that ended the process or, by its exit code, its child.
func (r Result) fatalSignal() syscall.Signal {
	if r.Code > codeBySignal {
		return syscall.Signal(r.Code - codeBySignal)
	}
	return r.Signal
}
