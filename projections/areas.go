package projections

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// MatchesAny reports whether any of the globs matches a path.
func MatchesAny(globs []string, path string) bool {
	for _, glob := range globs {
		if doublestar.MatchUnvalidated(glob, path) {
			return true
		}
	}
	return false
}

// sharedArea returns one of the claimed areas that could hold a file of the wanted ones.
func sharedArea(claimed, wanted []string) (area string, shared bool) {
	for _, a := range claimed {
		for _, b := range wanted {
			if overlap(a, b) {
				return a, true
			}
		}
	}
	return "", false
}

// overlap reports whether some path could match both globs. When it cannot
// tell, it says yes: a needless wait is cheaper than a contest.
func overlap(a, b string) bool {
	const special = `*?[]{}\`
	switch {
	case !strings.ContainsAny(a, special):
		return doublestar.MatchUnvalidated(b, a)
	case !strings.ContainsAny(b, special):
		return doublestar.MatchUnvalidated(a, b)
	}
	// A path that matches both starts with the plain text before each glob's
	// first wildcard, and ends with that after its last. A slash beside ** is optional.
	headA, tailA := a[:strings.IndexAny(a, special)], strings.TrimPrefix(a[strings.LastIndexAny(a, special)+1:], "/")
	headB, tailB := b[:strings.IndexAny(b, special)], strings.TrimPrefix(b[strings.LastIndexAny(b, special)+1:], "/")
	folderA, folderB := strings.TrimSuffix(headA, "/"), strings.TrimSuffix(headB, "/")
	if doublestar.MatchUnvalidated(a, folderA) && doublestar.MatchUnvalidated(b, folderA) ||
		doublestar.MatchUnvalidated(a, folderB) && doublestar.MatchUnvalidated(b, folderB) {
		return true
	}
	return (strings.HasPrefix(headA, headB) || strings.HasPrefix(headB, headA)) &&
		(strings.HasSuffix(tailA, tailB) || strings.HasSuffix(tailB, tailA))
}
