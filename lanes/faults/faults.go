// Package faults converts between Go errors and the faults that events record.
// A fault is a failure of the machinery, such as a full disk, as opposed to a failure of a story's work.
package faults

import (
	"cmp"
	"strings"
	"syscall"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/proc"
)

// Kind returns the kind of the fault that err wraps, or "" if it wraps none.
func Kind(err error) events.FaultKind {
	var fault *events.Fault
	if errors.As(err, &fault) {
		return fault.Kind
	}
	return ""
}

// Message returns an error's message followed by its hints, on one line.
func Message(err error) string {
	return strings.Join(append([]string{err.Error()}, errors.GetAllHints(err)...), "; ")
}

// Hints returns the next steps that an error carries, including those inside a joined error.
func Hints(err error) []string {
	hints := errors.GetAllHints(err)
	if joined, ok := errors.UnwrapAll(err).(interface{ Unwrap() []error }); ok {
		for _, cause := range joined.Unwrap() {
			hints = append(hints, Hints(cause)...)
		}
	}
	return hints
}

// OfHost returns the fault that blames this machine for an error, with secrets masked.
func OfHost(err error, masker *proc.Masker) events.Fault {
	fault := events.Fault{Kind: events.FaultHost, Message: masker.String(Message(err))}
	if errors.Is(err, syscall.ENOSPC) {
		fault.Kind = events.FaultDiskFull
	}
	return fault
}

// Of is OfHost, but keeps the kind of a fault that err wraps.
func Of(err error, masker *proc.Masker) events.Fault {
	fault := OfHost(err, masker)
	fault.Kind = cmp.Or(Kind(err), fault.Kind)
	return fault
}

// FromRemote turns an error for which a git remote is to blame into a fault. It returns any other error unchanged.
func FromRemote(err error) error {
	switch {
	case errors.Is(err, gitexec.ErrForbidden):
		return &events.Fault{Kind: events.FaultForbidden, Message: err.Error()}
	case errors.Is(err, gitexec.ErrMergeQueue):
		return &events.Fault{Kind: events.FaultMergeQueue, Message: err.Error()}
	case errors.Is(err, gitexec.ErrDenied):
		return &events.Fault{Kind: events.FaultDenied, Message: err.Error()}
	case errors.Is(err, gitexec.ErrUnreachable):
		return &events.Fault{Kind: events.FaultUnreachable, Message: err.Error()}
	default:
		return err
	}
}
