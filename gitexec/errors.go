package gitexec

import "github.com/cockroachdb/errors"

// Callers tell these errors apart with errors.Is.
var (
	ErrNotFound = errors.New("not found")
	ErrTooLarge = errors.New("too large")
	// ErrBadWork means that the fault is in an agent's work, and not in Landfall or the machine.
	ErrBadWork = errors.New("the work cannot be accepted")
	// ErrRefMoved means that a compare-and-swap failed, because the ref was no longer at the expected commit.
	ErrRefMoved = errors.New("the branch has moved")
	// ErrRebasing means that a checkout is rebasing the branch. The branch must not move then, because `git rebase
	// --abort` would drop the landing.
	ErrRebasing = errors.New("the branch is being rebased")
)

// mark makes errors.Is match err with kind, without changing its message. Unlike with errors.Mark, the standard
// library's errors.Is matches too.
func mark(err, kind error) error { return &marked{err, kind} }

type marked struct{ cause, kind error }

func (m *marked) Error() string        { return m.cause.Error() }
func (m *marked) Unwrap() error        { return m.cause }
func (m *marked) Is(target error) bool { return target == m.kind }

func badWork(err error) error { return mark(err, ErrBadWork) }

func notFound(name string) error {
	return mark(errors.Newf("%q is not in the repository", name), ErrNotFound)
}

func ignoreTooLarge(err error) error {
	if errors.Is(err, ErrTooLarge) {
		return nil
	}
	return err
}
