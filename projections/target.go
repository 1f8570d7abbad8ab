package projections

import (
	"strings"

	"landfall/events"
)

// minAbbreviation is the fewest digits of a sha or a digest that name it.
const minAbbreviation = 7

// checkLength refuses a target that Expand would not take for anything, so that it is not mistaken for a stale one.
func checkLength(target events.Target, what string) error {
	if len(target) < minAbbreviation {
		return refusef("%q is too short to name %s: give at least %d digits", target, what, minAbbreviation)
	}
	return nil
}

// Expand returns what waits if typed is empty or abbreviates it, and otherwise typed, which Check then refuses.
func Expand[T ~string](typed string, waiting T) events.Target {
	if typed == "" || len(typed) >= minAbbreviation && strings.HasPrefix(string(waiting), strings.ToLower(typed)) {
		return events.Target(waiting)
	}
	return events.Target(typed)
}
