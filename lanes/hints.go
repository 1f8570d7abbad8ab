package lanes

import "github.com/cockroachdb/errors"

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
