// Package source reads source code as tokens. It says whether a change touches code, inline tests or only comments,
// moves inline tests between two versions of a file, and makes mutants. It does no I/O.
//
// The lexer is this package's own, because a library of lexers adds several milliseconds to the start of every process.
// It parses no language fully, so what it cannot read counts as code and gets no mutants.
package source

import (
	"bytes"
	"strings"
)

// MaxSize is the size in bytes of the largest file that is read. A larger one is all code, and has no mutants.
const MaxSize = 1 << 20

const byteOrderMark = "\uFEFF"

// A File is one changed file. Before or After is nil where the file does not exist.
type File struct {
	Path          string
	Before, After []byte
}

// Tokens returns the text of each token of a file that is not a comment. It fails if the file cannot be read.
func Tokens(path string, content []byte) (tokens []string, ok bool) {
	d := read(path, content)
	if d == nil {
		return nil, false
	}
	for i := range d.tokens {
		tokens = append(tokens, d.at(i))
	}
	return tokens, true
}

// A document is one version of a file, as tokens.
type document struct {
	lang *language
	// text has no byte order mark, and its lines end in "\n". Every offset is an offset in it.
	text     string
	tokens   []token // all but the comments
	comments []token
	// partner holds the index of the matching bracket for each token that has one, and otherwise -1.
	partner []int
}

// read returns nil if the language is unknown, or if the content is too large, is binary or has a lexical error.
func read(path string, content []byte) *document {
	if len(content) > MaxSize || bytes.IndexByte(content, 0) >= 0 {
		return nil
	}
	text := normalize(content)
	lang := languageOf(path, text)
	if lang == nil {
		return nil
	}
	tokens, ok := lex(lang, text)
	if !ok {
		return nil
	}
	d := &document{lang: lang, text: text}
	for _, t := range tokens {
		if t.kind == comment {
			d.comments = append(d.comments, t)
		} else {
			d.tokens = append(d.tokens, t)
		}
	}
	d.matchBrackets()
	return d
}

func normalize(content []byte) string {
	return strings.ReplaceAll(strings.TrimPrefix(string(content), byteOrderMark), "\r\n", "\n")
}

func (d *document) matchBrackets() {
	d.partner = make([]int, len(d.tokens))
	var open []int
	for i := range d.tokens {
		d.partner[i] = -1
		switch s := d.at(i); s {
		case "(", "[", "{":
			open = append(open, i)
		case ")", "]", "}":
			if last := len(open) - 1; last >= 0 && strings.Contains("() [] {}", d.at(open[last])+s) {
				d.partner[i], d.partner[open[last]] = open[last], i
				open = open[:last]
			}
		}
	}
}

// at returns the text of token i, or "" if there is none.
func (d *document) at(i int) string {
	if i < 0 || i >= len(d.tokens) {
		return ""
	}
	return d.textOf(d.tokens[i].span)
}

func (d *document) textOf(s span) string { return d.text[s.start:s.end] }

// is reports whether token i exists and is of a kind.
func (d *document) is(i int, k kind) bool {
	return i >= 0 && i < len(d.tokens) && d.tokens[i].kind == k
}

// next returns the index of the token after token i, or after the whole group if token i opens a bracket.
func (d *document) next(i int) int { return max(i, d.partner[i]) + 1 }

// startsLine reports whether token i is the first on its line, not counting comments. The end of the file counts too.
func (d *document) startsLine(i int) bool {
	return i <= 0 || i >= len(d.tokens) || strings.Contains(d.text[d.tokens[i-1].end:d.tokens[i].start], "\n")
}

// lineEnd returns the offset of the first newline at or after an offset, or else the length of the text.
func lineEnd(text string, offset int) int {
	if n := strings.IndexByte(text[offset:], '\n'); n >= 0 {
		return offset + n
	}
	return len(text)
}

// among reports whether s is in a list that is separated by single spaces.
func among(s, list string) bool {
	for item := range strings.SplitSeq(list, " ") {
		if s == item {
			return s != ""
		}
	}
	return false
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(s, prefix) {
			return true
		}
	}
	return false
}

func containsAny(s string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(s, part) {
			return true
		}
	}
	return false
}
