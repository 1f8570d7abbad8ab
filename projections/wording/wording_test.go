package wording

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWording(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{FirstLine("\n one\ntwo"), "one"},
		{FirstLine(strings.Repeat("a", 240)), strings.Repeat("a", 240)},
		{FirstLine("a" + strings.Repeat("é", 200)), "a" + strings.Repeat("é", 119) + "…"},
		{Head("one\ntwo", 7), "one\ntwo"},
		{Head("one\ntwo\nthree", 7), "one\ntwo"},
		{Head("one\ntwo\nthree", 10), "one\ntwo"},
		{Head("a\nééé", 7), "a\néé"},
		{Tail("one\ntwo", 7), "one\ntwo"},
		{Tail("three\ntwo\none", 7), "two\none"},
		{Tail("three\ntwo\none", 10), "two\none"},
		{Tail("ééé\na", 7), "éé\na"},
		{Count(0, "job"), "0 jobs"},
		{Count(1, "story"), "1 story"},
		{Count(2, "story"), "2 stories"},
		{List([]string{}), ""},
		{List(strings.Fields("a b c d e f g h")), "a, b, c, d, e, f, g, h"},
		{List(strings.Fields("a b c d e f g h i j")), "a, b, c, d, e, f, g, h and 2 more"},
		{ShellQuote("stories/S-1.md"), "stories/S-1.md"},
		{ShellQuote(""), "''"},
		{ShellQuote("a b"), "'a b'"},
		{ShellQuote("it's $HOME"), `'it'\''s $HOME'`},
		{ShellQuote("-rf"), "-- -rf"},
		{WithExcerpt("failed", ""), "failed"},
		{WithExcerpt("failed", "exit 1"), "failed\nexit 1"},
		{Millis(999).String(), "999ms"},
		{Millis(1260).String(), "1.3s"},
	} {
		assert.Equal(t, c.want, c.got)
	}
}
