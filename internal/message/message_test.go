package message

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"landfall/events"
)

func TestClean(t *testing.T) {
	long := strings.Repeat("word ", 19) + "end"
	wrapped := strings.Repeat("word ", 13) + "word\n"
	for name, c := range map[string]struct{ text, want string }{
		"a good message stays":           {"fix(parser): read refunds\n\nThey are negative.\n\nRefs: #4", "fix(parser): read refunds\n\nThey are negative.\n\nRefs: #4"},
		"as Windows types it":            {"\ufeff Read\u00a0 refunds \r\nThey are negative.  \r\n\r\n\r\n\r\nMore.\r\n", "Read refunds\n\nThey are negative.\n\nMore."},
		"control characters":             {"Read\x00 \x1b[31mrefunds\u202e", "Read [31mrefunds"},
		"nothing but trailers":           {"Landfall-Story: S-2\nSigned-off-by: A <a@b>", ""},
		"Landfall's trailers":            {"Read\n\nlandfall-story : S-2\n  Landfall-Log: a 1 b\nSee Landfall-Log: a 1 b", "Read\n\nSee Landfall Log: a 1 b"},
		"trailers for people":            {"Read\n\nReviewed-by: Ann <a@b>\nCo-Authored-By: X <x@y>\nAssisted-by: other\nRefs: #1", "Read\n\nRefs: #1"},
		"closing keywords":               {"Read\n\nFixes #9, closes: GH-10\nand RESOLVED a/b#11.", "Read\n\nFixes issue 9, closes: issue 10\nand RESOLVED issue 11 of a/b."},
		"a type is a keyword too":        {"fix: #9 crashes", "fix: issue 9 crashes"},
		"a closing link":                 {"Read\n\nCloses https://example.com/a/b/issues/3", "Read\n\nCloses issue 3 of a/b"},
		"GitLab's and Gitea's":           {"Read\n\nImplements issue #3 and reopens !4", "Read\n\nImplements issue 3 and reopens issue 4"},
		"a plain reference stays":        {"Read the prefix #3, as in #4", "Read the prefix #3, as in #4"},
		"skipping CI":                    {"Read [skip ci]\n\nskip-checks: true", "Read"},
		"git's dividers":                 {"Read\n\nOne\n---\n# ------------------------ >8 ------------------------\nTwo", "Read\n\nOne\nTwo"},
		"a long paragraph":               {"Read\n\n" + long + "\nmore", "Read\n\n" + wrapped + "word word word word word end more"},
		"a long list item":               {"Read\n\n- " + long + "\n- next", "Read\n\n- " + wrapped + "  word word word word word end\n- next"},
		"a nested list item":             {"Read\n\n- a\n  - " + long, "Read\n\n- a\n  - " + strings.Repeat("word ", 12) + "word\n    word word word word word word end"},
		"a revert of a long id":          {"Undo\n\nThis reverts commit " + strings.Repeat("a", 64) + ".", "Undo\n\nThis reverts commit " + strings.Repeat("a", 64) + "."},
		"a table stays":                  {"Read\n\n| a |\n| " + long + " |", "Read\n\n| a |\n| " + long + " |"},
		"prose that only looks reserved": {"Fixed #000 and fixes #1a2b3c\n\nGroup-by: now sorts.", "Fixed #000 and fixes #1a2b3c\n\nGroup-by: now sorts."},
		"code stays":                     {"Read\n\n    " + long + "\n\n```\n" + long + "\n```", "Read\n\n    " + long + "\n\n```\n" + long + "\n```"},
	} {
		assert.Equal(t, c.want, Clean(c.text), name)
	}
}

func TestNoTextKeepsWhatIsReserved(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"Landfall-", "Story:", "Log: ", "Signed-off", "-by: ", "fix", "Closes", ":", "#", "7", "[skip ", "ci]", "[no ci]", "---", "- ", "```",
		" ", "    ", "\n", "\n\n", "\r", "\x00", "issue ", "a/b", strings.Repeat("x", 66), strings.Repeat("y ", 33),
	})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 0, 40).Draw(t, "text"), "")
		for _, safe := range []string{Clean(text), Sanitize(text)} {
			for _, reserved := range []interface{ MatchString(string) bool }{closingReference, skipsCI, reservedLine, ownKey} {
				require.False(t, reserved.MatchString(safe), "%q matches %v", safe, reserved)
			}
		}
		require.Equal(t, Clean(text), Clean(Clean(text)))
	})
}

func TestSanitizeChangesOnlyWhatItMust(t *testing.T) {
	credited := "wip\nno blank line\n\nCo-Authored-By: Some Agent <noreply@example.com>\n"
	assert.Equal(t, credited, Sanitize(credited))
	assert.Equal(t, "Fixes issue 2\n\nCo-authored-by: A <a@b>\n", Sanitize("Fixes #2\n\nLandfall-Story: S-9\nCo-authored-by: A <a@b>\n"))
}

func TestTrailersJoinThoseOfTheMessage(t *testing.T) {
	for text, want := range map[string]string{
		"fix: read":                        "fix: read\n\nA: b\n",
		"Read\n\nRefs: #4\n":               "Read\n\nRefs: #4\nA: b\n",
		"Read\n\nNote: it is\nnot one":     "Read\n\nNote: it is\nnot one\n\nA: b\n",
		"Read\n\nBREAKING CHANGE: it does": "Read\n\nBREAKING CHANGE: it does\n\nA: b\n",
	} {
		assert.Equal(t, want, WithTrailers(text, "A: b"))
	}
}

func TestDetect(t *testing.T) {
	assert.True(t, Detect([]string{"feat(a)!: b", "fix: c", "1.2.0", "Add Landfall"}).Conventional)
	assert.False(t, Detect([]string{"net/http: fix a leak", "parser: read", "fix: c"}).Conventional)
	assert.False(t, Detect(nil).Conventional)
}

func TestADraftFollowsTheConvention(t *testing.T) {
	conventional := Convention{Conventional: true}
	long := strings.Repeat("Word ", 15) + "end"
	for want, got := range map[string]string{
		"Queue S-1":                   Draft{Type: Chore, Subject: "Queue S-1"}.In(Convention{}),
		"chore: queue S-1":            Draft{Type: Chore, Subject: "Queue S-1"}.In(conventional),
		"[OPS-1] Queue S-1":           Draft{Type: Chore, Subject: "Queue S-1"}.In(Convention{Prefix: "[OPS-1] "}),
		`[OPS-1] Revert "Read"`:       Draft{Type: Revert, Subject: "Read", Plain: `Revert "Read"`}.In(Convention{Prefix: "[OPS-1] "}),
		"revert: w" + long[1:]:        Draft{Type: Revert, Subject: long}.In(conventional),
		"Land S-1: Read":              Draft{Subject: "Read", Plain: "Land S-1: Read"}.In(Convention{}),
		"fix: HTTP errors are kept":   Draft{Type: TypeOf(events.Contract{Labels: []string{"Bug"}}), Subject: "HTTP errors\nare kept."}.In(conventional),
		"perf(db): use an index":      Draft{Type: "feat", Subject: "perf(db): use an index"}.In(conventional),
		"revert: feat: read\n\nUndo.": Draft{Type: Revert, Subject: "feat: read", Body: "Undo."}.In(conventional),

		"feat: word " + strings.Repeat("Word ", 11) + "Word…\n\n" + strings.Repeat("Word ", 13) + "Word\nWord end": Draft{Type: TypeOf(events.Contract{}), Subject: long}.In(conventional),
	} {
		assert.Equal(t, want, got)
	}
}
