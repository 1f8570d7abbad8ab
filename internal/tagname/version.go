package tagname

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Version is the major, minor and patch number of a semantic version.
type Version [3]int

// FirstVersion is the version of a project's first tag.
var FirstVersion = Version{0, 1, 0}

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }

// Compare orders versions, as cmp.Compare does.
func (v Version) Compare(other Version) int { return slices.Compare(v[:], other[:]) }

var (
	conventionalSubject = regexp.MustCompile(`^(\w+)(?:\([^()\n]*\))?(!)?: `)
	breakingFooter      = regexp.MustCompile(`(?m)^BREAKING[ -]CHANGE: `)
)

// Next returns the version that follows v, given the messages of the commits since. A breaking change raises the major
// number, a feature the minor one, and anything else the patch. Before 1.0.0 a breaking change counts as a feature,
// because only a person can declare a project stable.
func (v Version) Next(messages []string) Version {
	var breaking, feature bool
	for _, message := range messages {
		if match := conventionalSubject.FindStringSubmatch(message); match != nil {
			feature, breaking = feature || strings.EqualFold(match[1], "feat"), breaking || match[2] != ""
		}
		breaking = breaking || breakingFooter.MatchString(message)
	}
	switch {
	case breaking && v[0] > 0:
		return Version{v[0] + 1, 0, 0}
	case breaking || feature:
		return Version{v[0], v[1] + 1, 0}
	default:
		return Version{v[0], v[1], v[2] + 1}
	}
}
