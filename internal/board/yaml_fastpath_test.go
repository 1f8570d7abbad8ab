package board

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func requireAgreement(t require.TestingT, source string) {
	if quick, ok := plainEntries(source, 2); ok {
		parsed, problem := parsedEntries(source, 2)
		require.Nil(t, problem)
		require.Equal(t, parsed, quick)
	}
}

func TestPlainEntriesAgreeWithTheParser(t *testing.T) {
	_, ok := plainEntries(strings.Split(story, "---\n")[1], 2)
	require.True(t, ok, "an ordinary story takes the fast path")

	value := rapid.SampledFrom([]string{"a", "S-1", "To Do", "1.10", "007", "null", "true", "a - b", "'a: b'", `"a/**"`, "[]", "[a, 1]", "['a', b c]", "a...", "a/**", "[a/*.go, b *]", ""})
	line := rapid.Custom(func(t *rapid.T) string {
		start := rapid.SampledFrom([]string{"a: ", "b: ", "c_d: ", "- ", "  - ", "e:\n- ", "f:\n  - ", "g:", "# prettier-ignore\nh: ", "# prettier-ignore\n- "}).Draw(t, "start")
		return start + value.Draw(t, "value") + "\n"
	})
	rapid.Check(t, func(t *rapid.T) {
		requireAgreement(t, strings.Join(rapid.SliceOfN(line, 0, 4).Draw(t, "lines"), ""))
	})
}

func FuzzPlainEntries(f *testing.F) {
	f.Add("id: S-1\nareas: [\"a/**\", b]\n\nlabels:\n  - 'a: b'\n  - 1.0\nnone:\n")
	f.Fuzz(func(t *testing.T, source string) { requireAgreement(t, source+"\n") })
}
