package source

import "strings"

// markInlineTests marks Rust's test items and doctests. A doctest that WithTestsOf cannot move, such as one in a macro,
// is code.
func (d *document) markInlineTests(r roles) {
	for _, marker := range []string{"///", "//!"} {
		docs := d.docsIn(span{0, len(d.text)}, marker)
		for start, end := 0, 1; start < len(docs); end++ {
			if end == len(docs) || strings.TrimSpace(d.text[docs[end-1].end:docs[end].start]) != "" {
				for _, line := range d.doctestLines(docs[start:end]) {
					r.set(line.span, program)
				}
				start = end
			}
		}
	}
	d.markItem(r, d.rustFile())
}

func (d *document) markItem(r roles, it *item) {
	if it.test {
		for i := it.start; i < it.end; i++ {
			if r[i] == program {
				r[i] = inlineTest
			}
		}
		return
	}
	for _, docs := range [][]token{it.docs, it.innerDocs} {
		for _, line := range docs {
			r.set(line.span, prose)
		}
		for _, line := range d.doctestLines(docs) {
			r.set(line.span, inlineTest)
		}
	}
	for _, child := range it.children {
		d.markItem(r, child)
	}
}

// doctestLines returns the lines of one doc comment that are doctests, with their fences.
func (d *document) doctestLines(docs []token) (lines []token) {
	fence, isTest := "", false
	for _, line := range docs {
		text := strings.TrimSpace(d.textOf(line.span)[len("///"):])
		opens := fence == "" && hasAnyPrefix(text, "```", "~~~")
		if opens {
			tags := strings.TrimLeft(text, text[:1])
			if strings.Contains(tags, "`") {
				continue // inline code
			}
			fence, isTest = text[:len(text)-len(tags)], isDoctestFence(tags)
		}
		if fence != "" && isTest {
			lines = append(lines, line)
		}
		if !opens && fence != "" && strings.HasPrefix(text, fence) && strings.Trim(text, fence[:1]) == "" {
			fence = ""
		}
	}
	return lines
}

// isDoctestFence reports whether rustdoc tests a block with these tags. It skips one that names only another language.
func isDoctestFence(tags string) bool {
	isRust, isOther := false, false
	for tag := range strings.FieldsSeq(strings.ReplaceAll(tags, ",", " ")) {
		switch {
		case among(tag, "ignore text"):
			return false
		case among(tag, "rust no_run should_panic compile_fail test_harness standalone_crate"), hasAnyPrefix(tag, "edition", "ignore-"):
			isRust = true
		default:
			isOther = true
		}
	}
	return isRust || !isOther
}
