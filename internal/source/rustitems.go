package source

import (
	"slices"
	"sort"
	"strings"
)

// An item is a Rust item, a field, a variant or a whole file.
type item struct {
	// span runs from the end of the item before to the end of this one, with the rest of its line if no code is there.
	span
	// kind is a keyword such as "fn". It is empty for a file, a field, a variant and the call of a macro.
	kind, name string
	// header is the start of the text before the body, without attributes. It tells apart the items of one kind and name.
	header string
	// first is the offset of the first attribute, or of the item itself.
	first int
	// test is set if only tests build the item, and conditional if it has any cfg attribute.
	test, conditional bool
	docs, innerDocs   []token

	// hasBody is set if the children have been read. They lie in body. The inner attributes lie between open and body.
	hasBody  bool
	open     int
	body     span
	children []*item
}

func (it *item) key() string { return it.kind + " " + it.name }

// rustFile returns the items of a file. It does not look inside functions, macros or test items.
func (d *document) rustFile() *item {
	file := &item{span: span{0, len(d.text)}}
	d.readBody(file, 0, len(d.tokens), file.span, 0)
	return file
}

// readBody reads the children of an item from the tokens i to end, which lie in a span.
func (d *document) readBody(parent *item, i, end int, inside span, depth int) {
	parent.hasBody, parent.open, parent.body = true, inside.start, inside
	for d.at(i) == "#" && d.at(i+1) == "!" && d.at(i+2) == "[" && i+2 < end {
		parent.test = parent.test || d.isTestAttribute(i+2)
		i = d.next(i + 2)
		parent.body.start = d.endOfLine(d.tokens[i-1].end)
	}
	firstChild := inside.end
	if i < end {
		firstChild = d.tokens[i].start
	}
	parent.innerDocs = d.docsIn(span{inside.start, firstChild}, "//!")
	for _, c := range d.commentsIn(span{inside.start, firstChild}) {
		if hasAnyPrefix(d.textOf(c.span), "//!", "/*!") {
			parent.body.start = max(parent.body.start, d.endOfLine(c.end))
		}
	}
	for start := parent.body.start; i < end && !parent.test; {
		var child *item
		child, i = d.readItem(i, end, start, among(parent.kind, "struct enum union"), depth)
		parent.children = append(parent.children, child)
		start = child.end
	}
}

// readItem reads the item whose first token is i, and returns the index of the token after it.
func (d *document) readItem(i, end, start int, isMember bool, depth int) (_ *item, next int) {
	it := &item{span: span{start: start}, first: d.tokens[i].start}
	for i+1 < end && d.at(i) == "#" && d.at(i+1) == "[" && d.next(i+1) < end {
		// A field or a variant that only tests have cannot be moved without the code that uses it.
		it.test = it.test || !isMember && d.isTestAttribute(i+1)
		it.conditional = it.conditional || d.at(i+2) == "cfg"
		i = d.next(i + 1)
	}
	it.docs = d.docsIn(span{start, d.tokens[i].start}, "///")
	keyword := d.skipModifiers(i, end)
	if it.name = d.at(keyword); !isMember && among(it.name, "fn mod impl trait struct enum union type const static use extern macro_rules") {
		it.kind, it.name = it.name, d.at(keyword+1)
	}
	last := d.lastTokenOf(it, keyword, end, isMember)
	it.end = d.endOfLine(d.tokens[last].end)
	open := last
	if d.at(last) == "}" && d.partner[last] >= keyword {
		open = d.partner[last]
	}
	it.header = d.textOf(span{d.tokens[i].start, min(d.tokens[open].start, d.tokens[i].start+maxLine)})
	switch {
	case it.kind == "impl":
		it.name = d.implName(keyword+1, open)
	case it.kind == "macro_rules", it.kind == "extern", it.kind == "static" && it.name == "mut":
		it.name = d.at(keyword + 2)
	case it.kind == "use":
		it.name = strings.Join(strings.Fields(d.textOf(span{d.tokens[keyword].end, d.tokens[last].end})), "")
	}
	if open < last && !it.test && depth < maxNesting && among(it.kind, "mod impl trait struct enum union extern") {
		d.readBody(it, open+1, last, span{d.endOfLine(d.tokens[open].end), d.tokens[last].start}, depth+1)
	}
	return it, last + 1
}

// skipModifiers returns the index of the keyword or the name that follows pub(crate), async and their like.
func (d *document) skipModifiers(i, end int) int {
	for i+1 < end {
		switch {
		case d.at(i) == "pub" && d.at(i+1) == "(" && d.next(i+1) < end:
			i = d.next(i + 1)
		case among(d.at(i), "pub async unsafe default auto safe") && d.is(i+1, word),
			among(d.at(i), "const extern") && among(d.at(i+1), "fn unsafe async extern"):
			i++
		case d.at(i) == "extern" && d.at(i+2) == "fn" && i+2 < end:
			i += 2
		default:
			return i
		}
	}
	return i
}

func (d *document) lastTokenOf(it *item, i, end int, isMember bool) int {
	endsWithBrace := !isMember && !among(it.kind, "const static use type")
	for angles := 0; i < end; i = d.next(i) {
		switch s := d.at(i); {
		case s == ";", isMember && s == "," && angles <= 0:
			return i
		case s == "{" && endsWithBrace && angles <= 0:
			return d.next(i) - 1
		case s == "=" && isMember:
			angles = -len(d.tokens) // A discriminant follows, in which << is a shift.
		default:
			angles += angleDepth(s)
		}
	}
	return end - 1
}

// angleDepth returns how many angle brackets a token opens, or, as a negative number, closes.
func angleDepth(s string) int {
	if !among(s, "< << > >> >>>") {
		return 0
	}
	return strings.Count(s, "<") - strings.Count(s, ">")
}

// implName returns the trait and the type of an impl, without generics and bounds.
func (d *document) implName(i, end int) string {
	var words []string
	for angles := 0; i < end && d.at(i) != "where"; i++ {
		if angles += angleDepth(d.at(i)); angles == 0 && d.is(i, word) && d.at(i+1) != "::" && d.at(i-1) != "'" {
			words = append(words, d.at(i))
		}
	}
	return strings.Join(words, " ")
}

// isTestAttribute reports whether the attribute that opens at a token keeps its item out of every build but the tests'.
func (d *document) isTestAttribute(open int) bool {
	i := open + 1
	if d.at(i) == "cfg" && d.at(i+1) == "(" {
		return d.needsTest(i+2, 0)
	}
	for d.at(i+1) == "::" { // #[tokio::test]
		i += 2
	}
	return among(d.at(i), "test rstest")
}

// needsTest reports whether the cfg predicate at a token can hold only in a build of tests.
func (d *document) needsTest(i, depth int) bool {
	if d.at(i+1) != "(" || depth > maxNesting {
		return among(d.at(i), "test doctest") && d.at(i+1) != "="
	}
	var operands []bool
	for j := i + 2; j < d.partner[i+1]; j = d.next(j) {
		if j == i+2 || d.at(j-1) == "," {
			operands = append(operands, d.needsTest(j, depth+1))
		}
	}
	return slices.Contains(operands, true) && (d.at(i) == "all" || d.at(i) == "any" && !slices.Contains(operands, false))
}

// endOfLine returns the start of the next line if only white space or a plain line comment follows an offset on its
// line. Otherwise it returns the offset.
func (d *document) endOfLine(offset int) int {
	rest := strings.TrimLeft(d.text[offset:], " \t")
	if hasAnyPrefix(rest, "\n", "//") && !hasAnyPrefix(rest, "///", "//!") {
		return min(lineEnd(d.text, offset)+1, len(d.text))
	}
	return offset
}

func (d *document) commentsIn(s span) []token {
	from := func(offset int) int {
		return sort.Search(len(d.comments), func(i int) bool { return d.comments[i].start >= offset })
	}
	return d.comments[from(s.start):from(max(s.start, s.end))]
}

// docsIn returns the doc comments in a span that start with a marker, which is /// or //!.
func (d *document) docsIn(s span, marker string) (docs []token) {
	for _, c := range d.commentsIn(s) {
		if text := d.textOf(c.span); strings.HasPrefix(text, marker) && !strings.HasPrefix(text, "////") {
			docs = append(docs, c)
		}
	}
	return docs
}
