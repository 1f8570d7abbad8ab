package gitexec

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestJoinedAdditionsKeepEachEntryWholeAndUnderItsHeading(t *testing.T) {
	t.Parallel()
	// A slash ends each line.
	split := func(text string) []string { return slices.Collect(strings.Lines(strings.ReplaceAll(text, "/", "\n"))) }
	for name, c := range map[string]struct{ ours, theirs, want string }{
		"entries that end alike":   {"- a/  breaks/", "- b/  breaks/", "- a/  breaks/- b/  breaks/"},
		"and are not indented":     {"- a/breaks/", "- b/breaks/", "- a/breaks/- b/breaks/"},
		"entries that begin alike": {"- fix:/  - a/", "- fix:/  - b/", "- fix:/  - a/- fix:/  - b/"},
		"a shared entry":           {"- a/- same//", "- b/- same//", "- a/- same/- b//"},
		"indented bullets":         {"## New//  * a//", "## New//  * b//", "## New//  * a/  * b//"},
		"paragraphs":               {"a//", "b//", "a//b//"},
		"plain lines":              {"a/", "b/", "a/b/"},
		"two shared headings": {
			"### Added//- a//### Fixed//- c//", "### Added//- b//### Fixed//- d//", "### Added//- a/- b//### Fixed//- c/- d//",
		},
		"the first heading is shared":  {"### Added//- a//### Fixed//- c//", "### Added//- b//", "### Added//- a/- b//### Fixed//- c//"},
		"the second heading is shared": {"### Added//- a//### Fixed//- c//", "### Fixed//- d//", "### Added//- a//### Fixed//- c/- d//"},
		"no heading is shared":         {"/### Added//- a/", "/### Fixed//- b/", "/### Fixed//- b//### Added//- a/"},
		"a heading under a release":    {"## 2.1/### Fixed/- a/", "### Fixed/- b/", "### Fixed/- b/## 2.1/### Fixed/- a/"},
		"an underlined release":        {"2.1/---/", "- b/", "- b/2.1/---/"},
		"a shared underlined heading":  {"New/===/- a/", "New/===/- b/", "New/===/- a/- b/"},
	} {
		assert.Equal(t, split(c.want), joinAdditions(split(c.ours), split(c.theirs)), name)
	}
}
