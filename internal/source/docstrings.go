package source

import "strings"

// markDocstrings marks Python's docstrings as prose, apart from their doctests.
func (d *document) markDocstrings(r roles) {
	expected, statement := true, 0
	for i := 0; i < len(d.tokens); i = d.next(i) {
		if !d.startsLine(i) || d.at(i-1) == `\` {
			continue
		}
		if i > 0 {
			expected = d.at(i-1) == ":" && (among(d.at(statement), "def class") || d.at(statement) == "async" && d.at(statement+1) == "def")
		}
		statement = i
		text := i
		if among(d.at(i), "r R u U") {
			text++
		}
		if expected && d.is(text, literal) && d.startsLine(text+1) {
			d.markDocstring(r, span{d.tokens[i].start, d.tokens[text].end})
		}
	}
}

// markDocstring leaves as code each doctest, which runs from >>> to the next blank line.
func (d *document) markDocstring(r roles, docstring span) {
	r.set(docstring, prose)
	inDoctest, start := false, docstring.start
	for line := range strings.Lines(d.textOf(docstring)) {
		end := start + len(line)
		text := strings.TrimSpace(line)
		if start == docstring.start {
			text = strings.TrimLeft(text, `rRuU"' `)
		}
		if end == docstring.end {
			text = strings.TrimRight(text, `"'`)
		}
		if inDoctest = strings.HasPrefix(text, ">>>") || inDoctest && text != ""; inDoctest {
			r.set(span{start, end}, program)
		}
		start = end
	}
}
