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

// sharedArea returns a claimed area that overlaps one of the wanted areas. An area is a glob of the paths that a
// story expects to write.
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

// overlap reports whether some path could match both globs. When it cannot tell, it returns true, because a needless
// wait costs less than a merge conflict.
func overlap(a, b string) bool {
	const special = `*?[]{}\`
	switch {
	case !strings.ContainsAny(a, special):
		return doublestar.MatchUnvalidated(b, a)
	case !strings.ContainsAny(b, special):
		return doublestar.MatchUnvalidated(a, b)
	}
	// A path that matches both globs must start with the literal text before each one's first wildcard, and end with
	// the literal text after its last. A slash next to ** is optional.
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
