package source

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// forSeeds checks a property on the same inputs in every run.
func forSeeds(n int, property func(*rapid.T)) {
	examples := rapid.Custom(func(t *rapid.T) bool { property(t); return true })
	for seed := range n {
		examples.Example(seed)
	}
}

func TestAnyTextIsSafe(t *testing.T) {
	fragments := append(strings.Fields(`" ' """ ''' \ / // /// //! /* */ # #[ #![ #[test] #[cfg(test)] ( ) [ ] { } < > </ <a <<A <<' A ${ $( r#" R" [[ --
		% ~r | : ; , = == && + - * . ? ?> <?php =begin 0 1.5 a if then fn mod impl struct pub extern use def >>> s/ q é import "C"`),
		"`", "```", " ", " ", "\n", "\n", "\n", "\r\n", "\r", "\xff", byteOrderMark)
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(fragments), 0, 30), func(s []string) []byte { return []byte(strings.Join(s, "")) })
	forSeeds(300, func(r *rapid.T) {
		before, after := text.Draw(r, "before"), text.Draw(r, "after")
		for _, lang := range languages() {
			path := "a" + strings.Fields(lang.files)[0]
			require.Equal(t, Compare(File{path, before, after}), Compare(File{path, after, before}), "%s: %q, %q", path, before, after)
			WithTestsOf(path, before, after)
			for _, m := range Mutants([]File{{path, before, after}}, 3) {
				mutated, err := Apply(after, m)
				require.NoError(t, err, "%s: %q", path, after)
				added := strings.Count(string(mutated), "\n") - strings.Count(string(after), "\n")
				require.Equal(t, strings.Count(string(lastComment(path, after, m.Before)), "\n"), added)
				require.True(t, Compare(File{path, after, mutated}).Code, "%s: %q, %q", path, after, mutated)
			}
		}
	})
}

func rustItems(depth int) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		var text strings.Builder
		for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.ID).Draw(t, "names") {
			text.WriteString(rapid.SampledFrom([]string{"", "\n// Note.\n", "/// Prose.\n", "/// ```\n/// a();\n/// ```\n"}).Draw(t, "comment"))
			forms := []string{"fn N() { '}'; }\n", "const N: A = A { b: 1 };\n", "#[test]\nfn test_N() {}\n", "#[cfg(test)]\nmod tests_N { fn f() {} }\n"}
			if depth > 0 {
				inner := rustItems(depth-1).Draw(t, "inner")
				forms = append(forms, "mod N {\n"+inner+"}\n", "impl N {\n"+inner+"}\n")
			}
			text.WriteString(strings.Replace(rapid.SampledFrom(forms).Draw(t, "form"), "N", name, 1))
		}
		return text.String()
	})
}

func TestTestsCanBeRemovedAndPutBack(t *testing.T) {
	forSeeds(300, func(r *rapid.T) {
		a, b := []byte(rustItems(2).Draw(r, "a")), []byte(rustItems(2).Draw(r, "b"))
		bare := WithTestsOf("a.rs", a, nil)
		require.False(t, Compare(File{"a.rs", a, bare}).Code, "%s", a)
		require.False(t, Compare(File{"a.rs", nil, bare}).InlineTests, "%s", a)
		require.Zero(t, Compare(File{"a.rs", a, WithTestsOf("a.rs", bare, a)}), "%s", a)
		require.False(t, Compare(File{"a.rs", a, WithTestsOf("a.rs", WithTestsOf("a.rs", a, b), a)}).InlineTests, "%s\nwith\n%s", a, b)
	})
}
