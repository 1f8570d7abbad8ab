package faults

import (
	"syscall"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/proc"
)

func TestAnErrorBecomesAFaultOfTheRightKind(t *testing.T) {
	masker := proc.NewMasker([]string{"sesame-is-secret"})
	for _, c := range []struct {
		err  error
		want events.FaultKind
	}{
		{errors.New("no such folder"), events.FaultHost},
		{errors.Wrap(syscall.ENOSPC, "write"), events.FaultDiskFull},
		{errors.Wrap(&events.Fault{Kind: events.FaultGate, Message: "killed"}, "verify"), events.FaultGate},
		{FromRemote(errors.Wrap(gitexec.ErrForbidden, "push")), events.FaultForbidden},
		{FromRemote(errors.Wrap(gitexec.ErrDenied, "push")), events.FaultDenied},
		{FromRemote(errors.Wrap(gitexec.ErrUnreachable, "fetch")), events.FaultUnreachable},
		{FromRemote(gitexec.ErrNotFound), events.FaultHost},
	} {
		assert.Equal(t, c.want, Of(c.err, masker).Kind, c.err.Error())
	}
	message := Of(errors.WithHint(errors.New("sesame-is-secret was refused"), "log in again"), masker).Message
	assert.NotContains(t, message, "sesame")
	assert.Contains(t, message, "was refused; log in again")
}

func TestHintsAreFoundInsideAJoinedError(t *testing.T) {
	err := errors.Join(errors.WithHint(errors.New("a"), "fix a"), errors.WithHint(errors.New("b"), "fix b"))
	assert.Equal(t, []string{"fix a", "fix b"}, Hints(errors.Wrap(err, "check")))
}
