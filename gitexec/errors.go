package gitexec

import "github.com/cockroachdb/errors"

// Errors that callers tell apart, with errors.Is.
var (
	ErrNotFound = errors.New("not found")
	ErrTooLarge = errors.New("too large")
	// ErrBadWork means that an agent's work is at fault, not the machinery.
	ErrBadWork = errors.New("the work cannot be accepted")
	// ErrRefMoved means that the branch was no longer at the expected commit.
	ErrRefMoved = errors.New("the branch has moved")
	// ErrRebasing means that a checkout is rebasing the branch; an abort would drop the landing.
	ErrRebasing = errors.New("the branch is being rebased")
)

// mark makes err count as kind without changing its message. Unlike errors.Mark, the standard
// library's errors.Is sees it too.
func mark(err, kind error) error { return &marked{err, kind} }

type marked struct{ cause, kind error }

func (m *marked) Error() string        { return m.cause.Error() }
func (m *marked) Unwrap() error        { return m.cause }
func (m *marked) Is(target error) bool { return target == m.kind }
