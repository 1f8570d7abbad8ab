package source

import (
	"cmp"
	"slices"
	"strings"
)

// WithTestsOf returns code with its inline tests replaced by those of tests, which is another version of the same file
// or nil. It returns code itself if the language has no inline tests, or if either version cannot be read.
//
// Items are matched by their kind and name, and by those of the items around them. A doctest whose item is absent is
// dropped.
func WithTestsOf(path string, code, tests []byte) []byte {
	into, from := read(path, code), read(path, tests)
	if into == nil || from == nil {
		return code
	}
	text := into.text
	switch into.lang.name {
	case python:
		text = into.withDocstringsOf(from)
	case rust:
		text = into.withTestItemsOf(from)
	}
	if text == into.text {
		return code
	}
	was := encodingOf(code)
	if was.crlf {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if was.marked {
		text = byteOrderMark + text
	}
	return []byte(text)
}

// InlineTestsAreOptional reports whether a file's inline tests run only if the runner is told to, as Python's doctests do.
func InlineTestsAreOptional(path string) bool {
	lang := languageOf(path, "")
	return lang == nil || lang.name != rust
}

// withTestItemsOf returns the text of a Rust file with the tests of another version. Test items whose module is absent get a
// module that holds only them, so that they fail to build rather than go unnoticed.
func (d *document) withTestItemsOf(from *document) string {
	target, origin := d.rustFile(), from.rustFile()
	switch {
	case origin.test && (target.test || len(target.children) == 0):
		return from.text
	case target.test:
		return "#![cfg(test)]\n" + from.testItems(origin)
	}
	m := &merge{into: d, from: from, counterpart: map[*item]*item{origin: target}, origin: map[*item]*item{target: origin}}
	m.match([]*item{target}, []*item{origin})
	m.replaceTests(target)
	return m.result()
}

// A merge collects the edits that put the tests of one document into another.
type merge struct {
	into, from *document
	// counterpart maps the items of from that are not tests to those of into, and origin maps them back.
	counterpart, origin map[*item]*item
	edits               []replacement
}

// A replacement puts a text in the place of a span.
type replacement struct {
	span
	text string
}

// match pairs the children of some items that have one kind and name. There may be several, as with the impls of a type.
func (m *merge) match(targets, origins []*item) {
	inTargets, inOrigins := childrenByKey(targets), childrenByKey(origins)
	for key, group := range inOrigins {
		m.pair(inTargets[key], group, func(c child) string { return c.parent.header + c.header })
		m.pair(inTargets[key], group, func(c child) string { return c.parent.header })
		m.pair(inTargets[key], group, func(child) string { return "" })
		m.match(itemsOf(inTargets[key]), itemsOf(group))
	}
}

type child struct {
	*item
	parent *item
}

func childrenByKey(parents []*item) map[string][]child {
	children := map[string][]child{}
	for _, parent := range parents {
		for _, it := range parent.children {
			if !it.test {
				children[it.key()] = append(children[it.key()], child{it, parent})
			}
		}
	}
	return children
}

func itemsOf(children []child) (items []*item) {
	for _, c := range children {
		items = append(items, c.item)
	}
	return items
}

// pair matches, in order, the items that are still unmatched and have the same signature.
func (m *merge) pair(targets, origins []child, signature func(child) string) {
	free := map[string][]*item{}
	for _, target := range targets {
		if m.origin[target.item] == nil {
			s := signature(target)
			free[s] = append(free[s], target.item)
		}
	}
	for _, origin := range origins {
		if s := signature(origin); m.counterpart[origin.item] == nil && len(free[s]) > 0 {
			m.counterpart[origin.item], m.origin[free[s][0]] = free[s][0], origin.item
			free[s] = free[s][1:]
		}
	}
}

// replaceTests edits an item of the code that is not a test, and all that it holds.
func (m *merge) replaceTests(target *item) {
	origin := cmp.Or(m.origin[target], &item{})
	m.replaceDoctests(target.docs, origin.docs, target.first)
	if !target.hasBody {
		return
	}
	m.replaceDoctests(target.innerDocs, origin.innerDocs, target.open)
	m.insertTestItems(target, origin)
	inCode, inTests := keysOf(target, isCode), keysOf(origin, isTest)
	for _, it := range target.children {
		switch {
		case !it.test:
			m.replaceTests(it)
		case inCode[it.key()] && !inTests[it.key()] && it.kind != "impl" && it.kind != "":
			// It stands in for an item under cfg(not(test)), so the code does not build without it.
		default:
			m.edits = append(m.edits, replacement{span: it.span})
		}
	}
}

func isCode(it *item) bool { return !it.test }
func isTest(it *item) bool { return it.test }

func keysOf(parent *item, wanted func(*item) bool) map[string]bool {
	keys := map[string]bool{}
	for _, it := range parent.children {
		if wanted(it) {
			keys[it.key()] = true
		}
	}
	return keys
}

// insertTestItems puts each test item after the item that it followed, since a macro must come before its uses.
func (m *merge) insertTestItems(target, origin *item) {
	defined := keysOf(target, func(it *item) bool { return !it.test && !it.conditional && it.kind != "impl" && it.kind != "" })
	lastCode := -1
	for i, it := range origin.children {
		if !it.test {
			lastCode = i
		}
	}
	offset := target.body.start
	for i, it := range origin.children {
		if i > lastCode && len(target.children) > 0 {
			offset = target.children[len(target.children)-1].end
		}
		switch same := m.counterpart[it]; {
		case same != nil:
			if target.body.start <= same.start && same.end <= target.body.end {
				offset = max(offset, same.end)
			}
		case !defined[it.key()]:
			m.edits = append(m.edits, replacement{span{offset, offset}, m.from.testsIn(it)})
		}
	}
}

// testsIn returns the text of a test item, or a module with only the test items that it holds.
func (d *document) testsIn(it *item) string {
	if it.test {
		return d.textOf(it.span)
	}
	if inner := d.testItems(it); it.kind == "mod" && inner != "" {
		return "mod " + it.name + " {\n" + inner + "\n}\n"
	}
	return ""
}

func (d *document) testItems(parent *item) string {
	var text strings.Builder
	for _, it := range parent.children {
		text.WriteString(d.testsIn(it))
	}
	return text.String()
}

// replaceDoctests replaces one doc comment if either version has a doctest. Offset is where a first comment would go.
func (m *merge) replaceDoctests(old, wanted []token, offset int) {
	oldTests := m.into.doctestLines(old)
	if len(oldTests)+len(m.from.doctestLines(wanted)) == 0 ||
		slices.EqualFunc(old, wanted, func(a, b token) bool { return m.into.textOf(a.span) == m.from.textOf(b.span) }) {
		return
	}
	if len(wanted) == 0 {
		old = oldTests // The prose stays, for a crate that denies missing docs.
	}
	if len(old) > 0 {
		offset = old[0].start
	}
	offset = m.into.startOfIndentation(offset)
	var text strings.Builder
	for _, line := range wanted {
		text.WriteString(m.from.text[m.from.startOfIndentation(line.start):line.end] + "\n")
	}
	m.edits = append(m.edits, replacement{span{offset, offset}, text.String()})
	for _, line := range old {
		m.edits = append(m.edits, replacement{span: span{m.into.startOfIndentation(line.start), min(line.end+1, len(m.into.text))}})
	}
}

// startOfIndentation returns the start of the line if only white space precedes an offset there, and otherwise the offset.
func (d *document) startOfIndentation(offset int) int {
	if before := strings.TrimRight(d.text[:offset], " \t"); before == "" || strings.HasSuffix(before, "\n") {
		return len(before)
	}
	return offset
}

// result applies the edits. Insertions at one offset keep their order.
func (m *merge) result() string {
	slices.SortStableFunc(m.edits, func(a, b replacement) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	var text []byte
	done, inserted := 0, false
	// Text from one document starts a new line after text from the other, which may end in a line comment.
	write := func(s string, isInsertion bool) {
		if s == "" {
			return
		}
		if (inserted || isInsertion) && len(text) > 0 && text[len(text)-1] != '\n' {
			text = append(text, '\n')
		}
		text, inserted = append(text, s...), isInsertion
	}
	for _, edit := range m.edits {
		write(m.into.text[done:max(done, edit.start)], false)
		write(edit.text, true)
		done = max(done, edit.end)
	}
	write(m.into.text[done:], false)
	return string(text)
}
