package source

import (
	"bytes"
	"slices"
	"strings"
)

// Change says which parts of a file differ. If both are false, only whole-line comments and blank lines differ.
type Change struct{ Code, InlineTests bool }

// Compare says which parts of a file differ. What it cannot read is code, and so is a file that comes or goes, unless
// that holds only inline tests.
func Compare(f File) Change {
	inBoth := f.Before != nil && f.After != nil
	if inBoth && bytes.Equal(f.Before, f.After) {
		return Change{}
	}
	before, after := read(f.Path, f.Before), read(f.Path, f.After)
	if before == nil || after == nil || before.lang != after.lang {
		return Change{Code: true}
	}
	oldCode, oldTests := before.significantLines()
	newCode, newTests := after.significantLines()
	change := Change{Code: !slices.Equal(oldCode, newCode), InlineTests: !slices.Equal(oldTests, newTests)}
	if !inBoth && !change.InlineTests || after.isScript() && encodingOf(f.Before) != encodingOf(f.After) {
		change.Code = true
	}
	return change
}

// isScript reports whether a carriage return or a byte order mark would change how the file runs.
func (d *document) isScript() bool { return d.lang.name == shell || strings.HasPrefix(d.text, "#!/") }

type encoding struct{ marked, crlf bool }

func encodingOf(content []byte) encoding {
	return encoding{bytes.HasPrefix(content, []byte(byteOrderMark)), bytes.Contains(content, []byte("\r\n"))}
}

// A role says what one byte of a document belongs to.
type role uint8

const (
	blank role = iota
	prose
	program
	inlineTest
)

// roles holds the role of each byte of a document.
type roles []role

func (r roles) set(s span, to role) {
	for i := s.start; i < s.end; i++ {
		r[i] = to
	}
}

func (d *document) roles() roles {
	r := make(roles, len(d.text))
	for _, t := range d.tokens {
		r.set(t.span, program)
	}
	for _, c := range d.comments {
		if d.isDirective(c) {
			r.set(c.span, program)
		} else {
			r.set(c.span, prose)
		}
	}
	switch d.lang.name {
	case golang:
		d.markCgoPreambles(r)
		d.markExampleOutput(r)
	case python:
		d.markDocstrings(r)
	case rust:
		d.markInlineTests(r)
	}
	return r
}

// A significantLine is a line that is neither blank nor only a comment.
type significantLine struct {
	text string
	// inComment is set if the line starts inside a comment, where the same text means something else.
	inComment bool
	// number is set only for a line that has its effect at the top of a file, such as #!.
	number int
}

func (d *document) significantLines() (code, tests []significantLine) {
	r := d.roles()
	continued := false
	for start, number := 0, 1; start < len(d.text); number++ {
		end := lineEnd(d.text, start)
		line := significantLine{text: d.text[start:end], inComment: start > 0 && r[start-1] == prose}
		// The newline is included, since it is all that an empty line inside a string has.
		present := r[start:min(end+1, len(r))]
		isCode, isTest := slices.Contains(present, program), slices.Contains(present, inlineTest)
		if isTest && isCode {
			tests = append(tests, significantLine{text: d.without(span{start, end}, r, program)})
			line.text = d.without(span{start, end}, r, inlineTest)
		} else if isTest {
			tests = append(tests, line)
		}
		if isCode && number <= 2 && isFileHeader(line.text) {
			line.number = number
		}
		if isCode || continued {
			code = append(code, line)
		}
		continued = isCode && strings.HasSuffix(line.text, `\`)
		start = end + 1
	}
	return code, tests
}

// without returns the bytes of a span that have another role than the one given.
func (d *document) without(s span, r roles, left role) string {
	var kept []byte
	for i := s.start; i < s.end; i++ {
		if r[i] != left {
			kept = append(kept, d.text[i])
		}
	}
	return string(kept)
}
