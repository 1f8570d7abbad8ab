package source

import "strings"

// maxNesting bounds how deep strings, JSX elements and Rust items may nest.
const maxNesting = 64

type kind uint8

const (
	word kind = iota
	number
	symbol  // an operator, a bracket or other punctuation
	literal // a string, a character, a regular expression, a here-document or other text
	comment
)

// A span is a range of offsets, which does not include its end.
type span struct{ start, end int }

type token struct {
	span
	kind kind
}

// A lexer reads a text once, from left to right. It looks ahead only by a bounded amount, so its time is linear.
type lexer struct {
	lang   *language
	text   string
	pos    int
	tokens []token
	// last is the latest token that is not a comment.
	last    token
	nesting int
	// heredocs are the closing words of the here-documents that start on the next line.
	heredocs []string
	failed   bool
}

// lex returns the tokens of a text. It fails if a string or a comment does not end.
func lex(lang *language, text string) (_ []token, ok bool) {
	l := &lexer{lang: lang, text: text}
	for l.more() {
		if t, found := l.scan(); found {
			l.tokens = append(l.tokens, t)
		}
	}
	return l.tokens, !l.failed && len(l.heredocs) == 0
}

func (l *lexer) more() bool   { return l.pos < len(l.text) && !l.failed }
func (l *lexer) rest() string { return l.text[l.pos:] }

// ahead returns at most n bytes of the rest.
func (l *lexer) ahead(n int) string { return l.text[l.pos:min(l.pos+n, len(l.text))] }

// peek returns the byte at a distance from the position. Outside the text it returns a newline.
func (l *lexer) peek(distance int) byte {
	if i := l.pos + distance; i >= 0 && i < len(l.text) {
		return l.text[i]
	}
	return '\n'
}

func (l *lexer) advance(n int) { l.pos = min(l.pos+n, len(l.text)) }

func (l *lexer) accept(prefix string) bool {
	found := prefix != "" && strings.HasPrefix(l.rest(), prefix)
	if found {
		l.pos += len(prefix)
	}
	return found
}

func (l *lexer) acceptWhile(wanted func(byte) bool) {
	for l.pos < len(l.text) && wanted(l.text[l.pos]) {
		l.pos++
	}
}

// skipPast moves to the end of the next occurrence of a string, and fails if there is none.
func (l *lexer) skipPast(end string) {
	if n := strings.Index(l.rest(), end); n >= 0 {
		l.pos += n + len(end)
	} else {
		l.failed = true
	}
}

func (l *lexer) skipLine() { l.pos = lineEnd(l.text, l.pos) }

// scan reads one token, or one byte of white space.
func (l *lexer) scan() (_ token, found bool) {
	start := l.pos
	var k kind
	switch {
	case l.peek(0) == '\n' && len(l.heredocs) > 0:
		l.heredocBodies()
		return token{span{start + 1, max(start+1, l.pos)}, literal}, true
	case isSpace(l.peek(0)):
		l.pos++
		return token{}, false
	case l.special():
		k = literal
	case l.comment():
		return token{span{start, l.pos}, comment}, true
	case l.quoted():
		k = literal
	default:
		k = l.plain()
	}
	l.last = token{span{start, l.pos}, k}
	return l.last, true
}

func (l *lexer) special() bool {
	for _, scan := range l.lang.literals {
		if scan(l) {
			return true
		}
	}
	return false
}

func (l *lexer) comment() bool {
	if open, end := l.lang.blockComment[0], l.lang.blockComment[1]; l.accept(open) {
		for depth := 1; depth > 0; {
			switch {
			case !l.more():
				l.failed = true
				return true
			case l.accept(end):
				depth--
			case l.lang.nestedComments && l.accept(open):
				depth++
			default:
				l.pos++
			}
		}
		return true
	}
	if !hasAnyPrefix(l.rest(), l.lang.lineComments...) || l.lang.commentsAfter != "" && !isOneOf(l.peek(-1), l.lang.commentsAfter) {
		return false
	}
	l.skipLine()
	return true
}

func (l *lexer) quoted() bool {
	for _, q := range l.lang.quotes {
		if l.accept(q.open) {
			l.quoteBody(q)
			return true
		}
	}
	return false
}

// quoteBody reads the rest of a string whose opening has been read.
func (l *lexer) quoteBody(q quote) {
	for l.more() {
		switch {
		case l.accept(q.code):
			l.embeddedCode(q.code[len(q.code)-1])
		case !q.raw && l.peek(0) == '\\':
			l.advance(2)
		case q.doubled && l.accept(q.end+q.end):
		case l.accept(q.end):
			if len(q.end) == 3 && l.lang.extraQuotes {
				l.acceptWhile(func(c byte) bool { return c == q.end[0] })
			}
			return
		case l.peek(0) == '\n' && !q.multiline:
			l.failed = true
		default:
			l.pos++
		}
	}
	l.failed = true
}

// embeddedCode reads code inside a literal, up to the bracket that closes the one just read. Its tokens are not kept.
func (l *lexer) embeddedCode(open byte) {
	defer l.nest()()
	l.last = token{span{l.pos - 1, l.pos}, symbol}
	for depth := 1; l.more(); {
		if t, found := l.scan(); found && t.kind == symbol {
			switch l.text[t.start] {
			case open:
				depth++
			case closing(open):
				depth--
			}
		}
		if depth == 0 {
			return
		}
	}
	l.failed = true
}

func (l *lexer) nest() (leave func()) {
	l.nesting++
	l.failed = l.failed || l.nesting > maxNesting
	return func() { l.nesting-- }
}

// operators lists the symbols of more than one byte, with the longest first.
var operators = [...]string{
	"===", "!==", "<=>", "<<=", ">>=", ">>>", "...", "..=", "..<", "**=", "&&=", "||=", "??=",
	"==", "!=", "~=", "<=", ">=", "&&", "||", "++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", ":=", "=~", "!~",
	"->", "<-", "=>", "::", "<<", ">>", "**", "//", "..", "?.", "??", "|>", "<>",
}

// plain reads a word, a number or a symbol.
func (l *lexer) plain() kind {
	switch c := l.peek(0); {
	case isDigit(c):
		l.acceptWhile(isWordByte)
		if l.peek(0) == '.' && isDigit(l.peek(1)) {
			l.pos++
			l.acceptWhile(isWordByte)
		}
		if isOneOf(l.peek(-1), "eE") && isOneOf(l.peek(0), "+-") && isDigit(l.peek(1)) {
			l.pos++
			l.acceptWhile(isWordByte)
		}
		return number
	case isWordByte(c), c == '$' && isWordByte(l.peek(1)):
		l.pos++
		l.acceptWhile(isWordByte)
		return word
	case !isOneOf(c, "()[]{},;"):
		for _, operator := range &operators {
			if l.accept(operator) {
				return symbol
			}
		}
	}
	l.pos++
	return symbol
}

// wantsOperand reports whether an operand must come next, so that a symbol such as / cannot be a binary operator.
func (l *lexer) wantsOperand() bool {
	switch last := l.text[l.last.start:l.last.end]; l.last.kind {
	case symbol:
		isSuffix := last == "!" && l.last.start > 0 && (isWordByte(l.text[l.last.start-1]) || isOneOf(l.text[l.last.start-1], ")]"))
		return !isSuffix && !among(last, ") ] } ++ --")
	case word:
		return last == "" || among(last, operandKeywords) && !strings.HasSuffix(l.text[:l.last.start], ".")
	default:
		return false
	}
}

// operandKeywords are the words that an operand follows.
const operandKeywords = "return yield await throw case default else do in of typeof void delete if elsif elif unless while until when " +
	"and or not then move import export split grep"

func isSpace(c byte) bool    { return c == ' ' || c == '\t' || c == '\n' || c == '\r' || c == '\f' }
func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func isUpper(c byte) bool    { return 'A' <= c && c <= 'Z' }
func isLetter(c byte) bool   { return 'a' <= c && c <= 'z' || isUpper(c) }
func isWordByte(c byte) bool { return isLetter(c) || isDigit(c) || c == '_' || c >= 0x80 }

func isOneOf(c byte, set string) bool { return strings.IndexByte(set, c) >= 0 }

// closing returns the bracket that closes an opening one. Any other byte closes itself.
func closing(open byte) byte {
	if i := strings.IndexByte("([{<", open); i >= 0 {
		return ")]}>"[i]
	}
	return open
}
