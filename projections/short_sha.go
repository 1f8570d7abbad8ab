package projections

import (
	"strings"

	"landfall/events"
)

// minAbbreviation is the fewest digits of a sha or a digest that name it.
const minAbbreviation = 7

// checkTargetLength refuses a target that is too short to be an abbreviation, so that the error does not call it
// stale.
func checkTargetLength(target events.Target, what string) error {
	if len(target) < minAbbreviation {
		return refusef("%q is too short to name %s: give at least %d digits", target, what, minAbbreviation)
	}
	return nil
}

// ExpandTarget returns waiting if typed is empty or abbreviates it. Otherwise it returns typed, which Check then
// refuses.
func ExpandTarget[T ~string](typed string, waiting T) events.Target {
	if typed == "" || Abbreviates(typed, waiting) {
		return events.Target(waiting)
	}
	return events.Target(typed)
}

// Abbreviates reports whether typed is a long enough prefix of a sha or a digest to name it. Case is ignored.
func Abbreviates[T ~string](typed string, full T) bool {
	return len(typed) >= minAbbreviation && strings.HasPrefix(string(full), strings.ToLower(typed))
}
