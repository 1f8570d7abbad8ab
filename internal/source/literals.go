package source

import (
	"strings"
	"unicode/utf8"
)

// A literalScanner reads a literal that a pair of quotes cannot describe. If none starts at the lexer's position, it
// returns false and reads nothing.
type literalScanner func(*lexer) bool

// maxDelimiter bounds how far a scanner looks for the end of a character or of a string's opening.
const maxDelimiter = 80

// character reads 'a' or '\n'. It leaves any other apostrophe, such as that of a lifetime, to be read as a symbol.
func character(l *lexer) bool {
	if l.peek(0) != '\'' {
		return false
	}
	text := l.ahead(len(`'\u{10FFFF}'`))
	_, size := utf8.DecodeRuneInString(text[1:])
	if l.peek(1) == '\\' && len(text) > 3 {
		size = 2 + strings.IndexByte(text[3:], '\'')
	}
	if l.peek(1) == '\n' || l.peek(1+size) != '\'' {
		return false
	}
	l.advance(size + 2)
	return true
}

// escapedByte reads a backslash outside a string, with the byte that it quotes.
func escapedByte(l *lexer) bool {
	if l.peek(0) != '\\' || l.peek(1) == '\n' {
		return false
	}
	l.advance(2)
	return true
}

// prefixed returns a scanner of the given strings themselves, which would otherwise start a comment or a string.
func prefixed(texts ...string) literalScanner {
	return func(l *lexer) bool {
		for _, text := range texts {
			if l.accept(text) {
				return true
			}
		}
		return false
	}
}

// restOfLine returns a scanner of text that runs from a prefix to the end of its line.
func restOfLine(prefix string) literalScanner {
	return func(l *lexer) bool {
		found := l.accept(prefix)
		if found {
			l.skipLine()
		}
		return found
	}
}

// hashString returns a scanner of raw strings such as Rust's r#"a"# and Swift's #"a"#.
func hashString(prefixes ...string) literalScanner {
	return func(l *lexer) bool {
		for _, prefix := range prefixes {
			after, found := strings.CutPrefix(l.ahead(maxDelimiter), prefix)
			body := strings.TrimLeft(after, "#")
			if opening := len(prefix) + len(after) - len(body); found && opening > 0 && strings.HasPrefix(body, `"`) {
				l.advance(opening + 1)
				l.skipPast(`"` + after[:len(after)-len(body)])
				return true
			}
		}
		return false
	}
}

// cppRawString reads R"name(a)name".
func cppRawString(l *lexer) bool {
	if !hasAnyPrefix(l.rest(), `R"`, `LR"`, `uR"`, `UR"`, `u8R"`) {
		return false
	}
	opening, _, found := strings.Cut(l.ahead(maxDelimiter), "(")
	if found {
		_, name, _ := strings.Cut(opening, `"`)
		l.advance(len(opening) + 1)
		l.skipPast(")" + name + `"`)
	}
	return found
}

// csharpRawString reads a string that opens with three or more quotes, and ends with as many.
func csharpRawString(l *lexer) bool {
	start := l.pos
	if !l.accept(`"""`) {
		return false
	}
	l.acceptWhile(func(c byte) bool { return c == '"' })
	l.skipPast(l.text[start:l.pos])
	return true
}

// luaLongString reads [[a]] and [==[a]==]. It also reads a comment of the second form, which then counts as code.
func luaLongString(l *lexer) bool {
	text := l.ahead(maxDelimiter)
	if strings.HasPrefix(text, "--[=") {
		text = text[2:]
	}
	after, found := strings.CutPrefix(text, "[")
	level := len(after) - len(strings.TrimLeft(after, "="))
	if !found || !strings.HasPrefix(after[level:], "[") {
		return false
	}
	l.skipPast("]" + after[:level] + "]")
	return true
}

// dollarString reads SQL's $name$a$name$.
func dollarString(l *lexer) bool {
	if l.peek(0) != '$' {
		return false
	}
	n := 1
	for n < maxDelimiter && (isLetter(l.peek(n)) || l.peek(n) == '_') {
		n++
	}
	if l.peek(n) != '$' {
		return false
	}
	delimiter := l.ahead(n + 1)
	l.advance(n + 1)
	l.skipPast(delimiter)
	return true
}

// regularExpression reads /a/ on one line, where an operand is due.
func regularExpression(l *lexer) bool {
	if l.peek(0) != '/' || isOneOf(l.peek(1), "/*") || !l.wantsOperand() {
		return false
	}
	l.pos++
	for inClass := false; l.peek(0) != '\n'; l.advance(1) {
		switch l.peek(0) {
		case '\\':
			l.advance(1)
		case '[', ']':
			inClass = l.peek(0) == '['
		case '/':
			if !inClass {
				l.pos++
				l.acceptWhile(isLetter)
				return true
			}
		}
	}
	l.failed = true
	return true
}

// startsArgument reports whether an operand is due, or a symbol is spaced like the argument of a call without brackets.
func (l *lexer) startsArgument() bool {
	return l.wantsOperand() || l.last.kind == word && isSpace(l.peek(-1)) && !isSpace(l.peek(1)) && l.peek(1) != '='
}

// multilineExpression reads the /a/ of Ruby and Perl, which may span lines.
func multilineExpression(l *lexer) bool {
	if l.peek(0) != '/' || !l.startsArgument() {
		return false
	}
	l.delimited()
	return true
}

// delimited reads text from the byte at the position to its closing byte. Brackets nest.
func (l *lexer) delimited() {
	open := l.peek(0)
	l.advance(1)
	for depth := 1; l.more(); l.advance(1) {
		switch l.peek(0) {
		case '\\':
			l.advance(1)
		case closing(open):
			depth--
		case open:
			depth++
		}
		if depth == 0 {
			l.advance(1)
			return
		}
	}
	l.failed = true
}

// percentLiteral reads Ruby's %w[a] and %(a).
func percentLiteral(l *lexer) bool {
	n := 1
	if isOneOf(l.peek(1), "qQwWiIrsx") {
		n++
	}
	if l.peek(0) != '%' || !isOneOf(l.peek(n), `([{<|!/"'~^`) || n == 1 && !l.startsArgument() {
		return false
	}
	l.advance(n)
	l.delimited()
	return true
}

// sigil reads Elixir's ~r/a/. It leaves one with quotes to be read as a string.
func sigil(l *lexer) bool {
	if l.peek(0) != '~' || !isLetter(l.peek(1)) || !isOneOf(l.peek(2), "([{</|") {
		return false
	}
	l.advance(2)
	l.delimited()
	return true
}

// questionCharacter reads ?" and its like, in Ruby and Elixir.
func questionCharacter(l *lexer) bool {
	if l.peek(0) != '?' || !isOneOf(l.peek(1), "\"'`#/") || isWordByte(l.peek(-1)) {
		return false
	}
	l.advance(2)
	return true
}

// perlQuote reads q(a), m/a/, s/a/b/ and their like.
func perlQuote(l *lexer) bool {
	n := 0
	for n < 3 && isLetter(l.peek(n)) {
		n++
	}
	name := l.ahead(n)
	if l.peek(n) == ' ' && l.peek(n+1) != '#' {
		n++
	}
	open := l.peek(n)
	if !among(name, "q qq qw qr qx m s tr y") || !isOneOf(open, `([{</|!#'"~`) || isOneOf(l.peek(-1), "$@%&>-:") {
		return false
	}
	l.advance(n)
	l.delimited()
	if among(name, "s tr y") && !l.failed {
		if closing(open) == open {
			l.pos--
		}
		l.acceptWhile(isSpace)
		l.delimited()
	}
	return true
}

// embeddedDocument reads Ruby's =begin, Perl's POD, and all that follows __END__ or __DATA__.
func embeddedDocument(l *lexer) bool {
	switch {
	case l.peek(-1) != '\n':
		return false
	case hasAnyPrefix(l.rest(), "__END__", "__DATA__"):
		l.pos = len(l.text)
	case l.peek(0) == '=' && isLetter(l.peek(1)):
		for l.skipLine(); l.more() && !hasAnyPrefix(l.rest(), "\n=end", "\n=cut"); l.skipLine() {
			l.pos++
		}
		l.advance(1)
		l.skipLine()
	default:
		return false
	}
	return true
}

// heredoc returns a scanner of the opening of a here-document, such as <<-'END'. If spaced is set, a space may come
// before the word.
func heredoc(operator string, spaced bool) literalScanner {
	return func(l *lexer) bool {
		text := l.ahead(maxDelimiter)
		after, found := strings.CutPrefix(text, operator)
		if !found || l.peek(-1) == '<' {
			return false
		}
		after = strings.TrimLeft(after, "-~")
		if spaced {
			after = strings.TrimLeft(after, " \t")
		}
		name, size := heredocName(strings.TrimPrefix(after, `\`))
		if name == "" {
			return false
		}
		l.heredocs = append(l.heredocs, name)
		l.advance(len(text) - len(strings.TrimPrefix(after, `\`)) + size)
		return true
	}
}

// heredocName returns the word at the start of a text, and its size with any quotes.
func heredocName(text string) (name string, size int) {
	if hasAnyPrefix(text, `"`, "'") {
		name, _, _ = strings.Cut(text[1:], text[:1])
		return name, len(name) + 2
	}
	for size < len(text) && isWordByte(text[size]) && !isDigit(text[0]) {
		size++
	}
	return text[:size], size
}

// heredocBodies reads the pending here-documents. It starts at the newline before the first.
func (l *lexer) heredocBodies() {
	for len(l.heredocs) > 0 && l.more() {
		start := l.pos + 1
		l.pos = lineEnd(l.text, start)
		after, found := strings.CutPrefix(strings.TrimLeft(l.text[start:l.pos], " \t"), l.heredocs[0])
		if found && (after == "" || l.lang.codeAfterHeredoc && isOneOf(after[0], ";,)]")) {
			l.pos -= len(after)
			l.heredocs = l.heredocs[1:]
			if after != "" {
				return
			}
		}
	}
}
