package source

import (
	"slices"
	"strconv"
	"strings"
)

// A docstring is the string at the top of a Python module, class or function. Where there is none, its span is empty,
// and is at the first statement.
type docstring struct {
	span
	// owner identifies the module, class or function in any version of the file.
	owner string
}

// docstrings returns them in the order of the file.
func (d *document) docstrings() (all []docstring) {
	type scope struct {
		indentation int
		owner       string
	}
	scopes, seen := []scope{{indentation: -1}}, map[string]int{}
	for i, atTop := 0, true; i < len(d.tokens); i = d.next(i) {
		if !d.startsLine(i) || d.at(i-1) == `\` {
			continue
		}
		start := d.tokens[i].start
		if atTop && (i == 0 || d.at(i-1) == ":") {
			all = append(all, docstring{span{start, d.endOfDocstring(i)}, scopes[len(scopes)-1].owner})
		}
		indentation := start - d.startOfIndentation(start)
		for scopes[len(scopes)-1].indentation >= indentation {
			scopes = scopes[:len(scopes)-1]
		}
		keyword := i
		if d.at(i) == "async" {
			keyword++
		}
		if atTop = among(d.at(keyword), "def class"); atTop {
			// Overloads, and the getter and the setter of a property, share a name.
			name := scopes[len(scopes)-1].owner + "." + d.at(keyword+1)
			seen[name]++
			scopes = append(scopes, scope{indentation, name + "#" + strconv.Itoa(seen[name])})
		}
	}
	return all
}

// endOfDocstring returns where the statement at token i ends if it is only a string, and otherwise where it starts.
func (d *document) endOfDocstring(i int) int {
	text := i
	if among(d.at(i), "r R u U") {
		text++
	}
	if d.is(text, literal) && d.startsLine(text+1) {
		return d.tokens[text].end
	}
	return d.tokens[i].start
}

// doctestsIn returns the lines of a docstring's doctests. Each runs from >>> to the next blank line.
func (d *document) doctestsIn(s span) (lines []span) {
	inDoctest, start := false, s.start
	for line := range strings.Lines(d.textOf(s)) {
		end := start + len(line)
		text := strings.TrimSpace(line)
		if start == s.start {
			text = strings.TrimLeft(text, `rRuU"' `)
		}
		if end == s.end {
			text = strings.TrimRight(text, `"'`)
		}
		if inDoctest = strings.HasPrefix(text, ">>>") || inDoctest && text != ""; inDoctest {
			lines = append(lines, span{start, end})
		}
		start = end
	}
	return lines
}

// markDocstrings marks docstrings as prose, and their doctests as inline tests.
func (d *document) markDocstrings(r roles) {
	for _, doc := range d.docstrings() {
		r.set(doc.span, prose)
		for _, line := range d.doctestsIn(doc.span) {
			r.set(line, inlineTest)
		}
	}
}

// withDocstringsOf returns the text with the docstrings of another version, wherever their doctests differ.
func (d *document) withDocstringsOf(from *document) string {
	wanted := map[string]span{}
	for _, doc := range from.docstrings() {
		wanted[doc.owner] = doc.span
	}
	var text strings.Builder
	done := 0
	for _, doc := range d.docstrings() {
		replacement := from.textOf(wanted[doc.owner])
		switch {
		case slices.EqualFunc(d.doctestsIn(doc.span), from.doctestsIn(wanted[doc.owner]), func(a, b span) bool { return d.textOf(a) == from.textOf(b) }):
			continue
		case replacement == "":
			replacement = `""` // It may be all that the function has.
		case doc.start == doc.end:
			replacement += "\n" + d.text[d.startOfIndentation(doc.start):doc.start]
		}
		text.WriteString(d.text[done:doc.start] + replacement)
		done = doc.end
	}
	return text.String() + d.text[done:]
}
