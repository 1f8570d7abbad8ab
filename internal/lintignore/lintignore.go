// Package lintignore wraps Markdown in the comments that make Prettier and markdownlint ignore it.
//
// Landfall writes other people's text into a repository whose gate may lint every file. Reformatting that text would
// change a contract or an approved profile, and no single layout of a long line passes under every project's settings.
package lintignore

import (
	"regexp"
	"strings"
	"sync"

	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

const (
	opening = "<!-- markdownlint-disable -->\n<!-- prettier-ignore-start -->\n\n"
	closing = "\n<!-- prettier-ignore-end -->\n"

	// MaxOverhead bounds the bytes that Wrap adds.
	MaxOverhead = 128
	// MaxLineWidth is the longest line, in columns, that both tools accept by default. It is safe to compare with a
	// length in bytes, because no character has more columns than bytes.
	MaxLineWidth = 80
	// YAMLNextKey is the YAML comment that makes Prettier ignore the next key and its value.
	YAMLNextKey = "# prettier-ignore"
)

// closers returns comments that close a block which the text has left open, and which would otherwise swallow the
// closing comment. In order, they close nothing, an HTML block, a backtick fence and a tilde fence.
func closers() []string {
	return []string{"", "\n<!-- </pre> ?> ]]> -->\n", "\n<!--\n````````\n-->\n", "\n<!--\n~~~~~~~~\n-->\n"}
}

// Wrap puts Markdown, which ends in a newline, between the comments that turn both tools off.
func Wrap(markdown string) string {
	for _, closer := range closers() {
		if wrapped := opening + markdown + closer + closing; endsOnItsOwn(wrapped) {
			return wrapped
		}
	}
	return opening + markdown + closing
}

// endsOnItsOwn reports whether the closing comment is a block of its own.
func endsOnItsOwn(wrapped string) bool {
	document := parser.NewParser(parser.WithBlockParsers(parser.DefaultBlockParsers()...)).Parse(text.NewReader([]byte(wrapped)))
	return document.LastChild().Pos() > len(wrapped)-len(closing)
}

// Unwrap undoes Wrap. It returns any other text as it is.
func Unwrap(markdown string) string {
	inner, opened := strings.CutPrefix(markdown, opening)
	inner, closed := strings.CutSuffix(inner, closing)
	if !opened || !closed {
		return markdown
	}
	for _, closer := range closers()[1:] {
		if before, ok := strings.CutSuffix(inner, closer); ok && Wrap(before) == markdown {
			return before
		}
	}
	return inner
}

var prose = sync.OnceValue(func() *regexp.Regexp {
	const (
		rest = `[\pL\d.,;:!?'"()/%+=-]*`
		code = "`[^`\\s]+(?: [^`\\s]+)*`[.,;:!?]?"
	)
	return regexp.MustCompile(`^(?:\pL` + rest + `|` + code + `)(?: (?:-?[\pL\d(/"']` + rest + `|` + code + `))*$`)
})

// IsProse reports whether a line holds only words, ordinary punctuation and code
// spans, which neither tool objects to. It errs towards false.
func IsProse(line string) bool {
	return prose().MatchString(line) && !strings.Contains(line, "://") && !strings.Contains(strings.ToLower(line), "www.")
}
