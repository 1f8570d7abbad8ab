package explain

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestBriefIsBoundedAndDropsTheOldestWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(200, 1500).Draw(t, "limit")
		var attempts []Attempt
		for i, size := range rapid.SliceOfN(rapid.IntRange(1, 400), 1, 12).Draw(t, "sizes") {
			text := fmt.Sprintf("<%d>%s</%[1]d>", i, strings.Repeat("é", size))
			attempts = append(attempts, Attempt{Number: i + 1, Remarks: []Remark{{Kind: "note", Text: text}}})
		}
		brief := RetryBrief(attempts, limit)
		require.LessOrEqual(t, len(brief), limit)
		require.True(t, utf8.ValidString(brief))

		dropped := len(attempts) - strings.Count(brief, "Attempt ")
		require.Less(t, dropped, len(attempts), "the last attempt is always there")
		require.Equal(t, dropped > 0, strings.HasPrefix(brief, fmt.Sprintf("(%d earlier attempts dropped", dropped)))
		if !strings.HasSuffix(brief, "(cut short for length)") {
			for _, kept := range attempts[dropped:] {
				require.Contains(t, brief, kept.Remarks[0].Text)
			}
		}
	})
}
