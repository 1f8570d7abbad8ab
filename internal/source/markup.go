package source

import "strings"

// jsxElement reads a JSX element as one literal, since its text may look like a comment or hold a lone quote.
func jsxElement(l *lexer) bool {
	if l.peek(0) != '<' || !isLetter(l.peek(1)) && l.peek(1) != '>' || !l.wantsOperand() || l.startsTypeParameters() {
		return false
	}
	defer l.nest()()
	for depth := 0; l.more(); {
		switch {
		case l.accept("</"):
			l.skipPast(">")
			depth--
		case l.accept("<"):
			if l.jsxTag() {
				depth++
			}
		case l.accept("{"):
			l.embeddedCode('{')
		default:
			l.pos++
		}
		if depth == 0 {
			return true
		}
	}
	l.failed = true
	return true
}

// startsTypeParameters recognizes <T,>, <T extends U> and <T>(, which are not elements.
func (l *lexer) startsTypeParameters() bool {
	n := 1
	for n < maxDelimiter && isWordByte(l.peek(n)) {
		n++
	}
	after := l.ahead(n + len(" extends "))[n:]
	return hasAnyPrefix(after, ",", " extends ", " = ") || n == 2 && isUpper(l.peek(1)) && strings.HasPrefix(after, ">(")
}

// jsxTag reads the rest of an opening tag, and reports whether children follow it.
func (l *lexer) jsxTag() (hasChildren bool) {
	for l.more() {
		switch {
		case l.accept("/>"):
			return false
		case l.accept(">"):
			return true
		case l.accept("{"):
			l.embeddedCode('{')
		case l.accept("<"): // type arguments
			l.skipPast(">")
		case l.accept(`"`), l.accept("'"):
			l.skipPast(l.text[l.pos-1 : l.pos])
		case l.comment():
		default:
			l.pos++
		}
	}
	l.failed = true
	return false
}

// phpText reads the text outside <?php and ?>.
func phpText(l *lexer) bool {
	if l.pos > 0 && !l.accept("?>") {
		return false
	}
	if n := strings.Index(l.rest(), "<?"); n >= 0 {
		l.advance(n + len("<?"))
	} else {
		l.pos = len(l.text)
	}
	return true
}

// markupTag reads a tag of XML or HTML. It includes the content of an element whose text is kept as it is.
func markupTag(l *lexer) bool {
	if l.peek(0) != '<' || !isLetter(l.peek(1)) {
		return false
	}
	l.pos++
	start := l.pos
	l.acceptWhile(func(c byte) bool { return isWordByte(c) || c == '-' })
	name := l.text[start:l.pos]
	for l.more() && !l.accept(">") {
		if l.accept(`"`) || l.accept("'") {
			l.skipPast(l.text[l.pos-1 : l.pos])
		} else {
			l.pos++
		}
	}
	if l.peek(-2) != '/' && among(strings.ToLower(name), "script style pre textarea") {
		l.skipPast("</" + name)
	}
	return true
}

// cssURL reads url(a), whose address needs no quotes.
func cssURL(l *lexer) bool {
	if isOneOf(l.peek(len("url(")), `"'`) || !l.accept("url(") {
		return false
	}
	l.skipPast(")")
	return true
}

// makeDefinition reads a variable of several lines in a makefile.
func makeDefinition(l *lexer) bool {
	if l.peek(-1) != '\n' || !l.accept("define ") {
		return false
	}
	l.skipPast("\nendef")
	return true
}

// yamlScalar reads a quoted scalar or a block scalar. A quote in the middle of a plain scalar is only a symbol.
func yamlScalar(l *lexer) bool {
	c := l.peek(0)
	if !isOneOf(c, `"'|>`) || !l.startsYAMLValue() {
		return false
	}
	if c == '"' || c == '\'' {
		l.pos++
		l.quoteBody(quote{end: string(c), multiline: true, raw: c == '\'', doubled: c == '\''})
		return true
	}
	n := 1
	for n < 3 && (isDigit(l.peek(n)) || isOneOf(l.peek(n), "+-")) {
		n++
	}
	if after := strings.TrimLeft(l.ahead(maxDelimiter)[n:], " \t"); after != "" && !isOneOf(after[0], "#\n") {
		return false
	}
	l.yamlBlock(l.ahead(n))
	return true
}

func (l *lexer) startsYAMLValue() bool {
	before := l.text[max(0, l.pos-maxDelimiter):l.pos]
	trimmed := strings.TrimRight(before, " \t")
	if trimmed == "" || isOneOf(trimmed[len(trimmed)-1], "\n[{,") || strings.HasSuffix(trimmed, `":`) {
		return true
	}
	previous := trimmed[strings.LastIndexAny(trimmed, " \t\n")+1:]
	return trimmed != before && (strings.HasSuffix(previous, ":") || among(previous, "- ? ---") || isOneOf(previous[0], "!&"))
}

// yamlBlock reads a block scalar from its header, such as |+, to its last line.
func (l *lexer) yamlBlock(header string) {
	line := l.text[strings.LastIndexByte(l.text[:l.pos], '\n')+1 : l.pos]
	least := indentation(line) + 1
	if strings.TrimSpace(line) == "" || strings.HasPrefix(line, "---") {
		least = 0 // The key is on an earlier line, or there is none.
	}
	known := strings.ContainsAny(header, "123456789")
	l.skipLine()
	for end := l.pos; end < len(l.text); {
		start := end + 1
		end = lineEnd(l.text, start)
		switch line = l.text[start:end]; {
		case strings.TrimSpace(line) == "":
			if strings.Contains(header, "+") { // It keeps the blank lines at its end.
				l.pos = min(end+1, len(l.text))
			}
		case indentation(line) < least:
			return
		default:
			if !known {
				least, known = indentation(line), true
			}
			l.pos = end
		}
	}
}

func indentation(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
