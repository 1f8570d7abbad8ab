package lanes

import (
	"cmp"
	"strings"
	"syscall"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// hostFault blames this machine for an error, with its secrets masked.
func (m *Machine) hostFault(err error) events.Fault {
	fault := events.Fault{Kind: events.FaultHost, Message: m.masker.String(faultMessage(err))}
	if errors.Is(err, syscall.ENOSPC) {
		fault.Kind = events.FaultDiskFull
	}
	return fault
}

// faultOf returns the fault that err is, or else the host's.
func (j *job) faultOf(err error) events.Fault {
	fault := j.hostFault(err)
	fault.Kind = cmp.Or(faultKind(err), fault.Kind)
	return fault
}

// faultKind returns the kind of the fault in err, if there is one.
func faultKind(err error) events.FaultKind {
	var fault *events.Fault
	if errors.As(err, &fault) {
		return fault.Kind
	}
	return ""
}

// faultMessage returns an error's message with its hints.
func faultMessage(err error) string {
	return strings.Join(append([]string{err.Error()}, errors.GetAllHints(err)...), "; ")
}

// Hints returns the next steps that an error carries, also those inside a joined error.
func Hints(err error) []string {
	hints := errors.GetAllHints(err)
	if joined, ok := errors.UnwrapAll(err).(interface{ Unwrap() []error }); ok {
		for _, cause := range joined.Unwrap() {
			hints = append(hints, Hints(cause)...)
		}
	}
	return hints
}
