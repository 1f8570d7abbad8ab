package projections

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAreasThatShareAFileOverlap(t *testing.T) {
	join := func(parts ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 3), func(s []string) string { return strings.Join(s, "/") })
	}
	globs := join("a", "b", "a.go", "*", "**", "*.go", "a*", "{a,b}", "?")
	paths := []string{"a", "b", "a.go", "ab"}
	for _, path := range paths {
		for _, name := range paths[:4] {
			paths = append(paths, path+"/"+name, path+"/a/"+name, path+"/b/"+name)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b := globs.Draw(t, "a"), globs.Draw(t, "b")
		for _, path := range paths {
			if MatchesAny([]string{a}, path) && MatchesAny([]string{b}, path) {
				require.True(t, overlap(a, b), "both match %s", path)
			}
		}
	})
}

func TestAreasThatAreApart(t *testing.T) {
	for _, pair := range [][2]string{
		{"parser/**", "printer/**"}, {"parser/**", "parser2/**"}, {"**/*.go", "**/*.css"}, {"src/a.go", "src/b.go"}, {"go.mod", "src/**"},
	} {
		require.False(t, overlap(pair[0], pair[1]), pair)
	}
}
