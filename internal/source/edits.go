package source

import (
	"strconv"
	"strings"
)

type editKind uint8

const (
	turnComparison editKind = iota
	turnLogic
	turnArithmetic
	changeNumber
	negateCondition
	deleteStatement
)

// An edit is a wrong change within one line.
type edit struct {
	replacement
	kind editKind
}

// A codeLine is a line on which tokens start.
type codeLine struct {
	*document
	span
	number int
	// first and last are the indexes of those tokens.
	first, last int
	// enclosing is the index of the innermost bracket that is open at the line's start, or -1.
	enclosing int
	// previous is the index of the first token of the code line before.
	previous int
}

// codeLines returns the lines of code that are not inline tests.
func (d *document) codeLines() (lines []codeLine) {
	r := d.roles()
	var open []int
	i, previous := 0, 0
	for start, number := 0, 1; i < len(d.tokens) && start < len(d.text); number++ {
		l := codeLine{document: d, span: span{start, lineEnd(d.text, start)}, number: number, first: i, enclosing: -1, previous: previous}
		if len(open) > 0 {
			l.enclosing = open[len(open)-1]
		}
		isTest := false
		for ; i < len(d.tokens) && d.tokens[i].start <= l.end; i++ {
			if d.partner[i] > i {
				open = append(open, i)
			} else if d.partner[i] >= 0 {
				open = open[:len(open)-1]
			}
			isTest = isTest || d.tokens[i].start < len(r) && r[d.tokens[i].start] == inlineTest
		}
		if l.last = i - 1; l.last >= l.first {
			if previous = l.first; !isTest {
				lines = append(lines, l)
			}
		}
		start = l.end + 1
	}
	return lines
}

func (l codeLine) edits() (edits []edit) {
	if l.isImportOrDeclaration() {
		return nil
	}
	add := func(e edit, ok bool) {
		if ok && e.end <= l.end {
			edits = append(edits, e)
		}
	}
	for i := l.first; i <= l.last; i++ {
		if text, kind := l.opposite(i); text != "" {
			add(edit{replacement{l.tokens[i].span, text}, kind}, true)
		}
		if among(l.at(i), "if elif elsif elseif") && l.at(i-1) != "." {
			add(l.negation(i))
		}
	}
	add(l.deletion())
	return edits
}

// isImportOrDeclaration reports whether a line is an import, an attribute, a preprocessor line or a type.
func (l codeLine) isImportOrDeclaration() bool {
	i := l.first
	if among(l.at(i), "export pub") {
		i++
	}
	return among(l.at(i), "import from use using package include require require_relative require_once type") && !among(l.at(i+1), "= . +=") ||
		l.at(i) == "#" && l.lang.name != "JavaScript" && l.lang.name != "TypeScript" || l.at(i) == "@" && l.lang.name != "Ruby"
}

// has reports whether one of the line's tokens is in a list.
func (l codeLine) has(list string) bool {
	for i := l.first; i <= l.last; i++ {
		if among(l.at(i), list) {
			return true
		}
	}
	return false
}

func (l codeLine) hasLiteral() bool {
	for i := l.first; i <= l.last; i++ {
		if l.is(i, literal) {
			return true
		}
	}
	return false
}

var opposites = map[string]string{
	"===": "!==", "!==": "===", "<": ">=", ">": "<=", "<=": ">", ">=": "<",
	"eq": "ne", "ne": "eq", "lt": "ge", "gt": "le", "le": "gt", "ge": "lt",
	"&&": "||", "||": "&&", "and": "or", "or": "and",
	"true": "false", "false": "true", "True": "False", "False": "True", "TRUE": "FALSE", "FALSE": "TRUE",
	"+": "-", "-": "+", "*": "/", "/": "*", "//": "*", "%": "*", "+=": "-=", "-=": "+=", "*=": "/=", "++": "--", "--": "++",
}

// opposite returns what token i is changed to, or "" if the result would probably not build.
func (l codeLine) opposite(i int) (string, editKind) {
	s, g := l.at(i), l.lang.grammar
	notEqual := "!="
	if g.notEqual != "" {
		notEqual = g.notEqual
	}
	switch {
	case among(l.at(i-1), "operator def . case"):
	case l.is(i, number):
		return l.otherNumber(i), changeNumber
	case s == "==":
		return notEqual, turnComparison
	case s == notEqual:
		return "==", turnComparison
	case opposites[s] == "":
	case among(s, "true false True False TRUE FALSE"):
		if l.at(i+1) != "=>" && l.at(i-1) != "|" && l.at(i+1) != "|" && !among(l.at(i-1), "while for") {
			return opposites[s], turnLogic
		}
	case among(s, "&& ||"), among(s, "and or") && g.wordOperators:
		// An operator that starts a line is still spaced. One that joins Rust's `if let` conditions has no opposite.
		if l.isSpaced(i) && l.endsOperand(i-1) && (!l.has("let") || !l.has("if while &&") || l.at(l.first) == "let") {
			return opposites[s], turnLogic
		}
	case l.lang.name == shell:
		if among(s, "eq ne lt gt le ge") && l.at(i-1) == "-" && l.has("[ test") {
			return opposites[s], turnComparison
		}
	case l.is(i, word):
	case among(s, "=== !== <= >="), among(s, "< >") && l.isSpaced(i) && l.endsOperand(i-1) && i > l.first && !l.has("class template"):
		return opposites[s], turnComparison
	case l.isArithmetic(i):
		return opposites[s], turnArithmetic
	}
	return "", 0
}

// isArithmetic tells an operator on numbers from a sign, a pointer, a sum of traits and the joining of strings.
func (l codeLine) isArithmetic(i int) bool {
	s := l.at(i)
	nextToNumber := l.is(i-1, number) || l.is(i+1, number)
	switch {
	case !l.endsOperand(i-1) || among(s, "< >"):
		return false
	case among(s, "++ --"):
		return !l.has("for") && !l.isSpaced(i) // In a loop's header the result would rarely end.
	case among(s, "+ += % *") && !nextToNumber && (l.hasLiteral() || l.is(i+1, literal)),
		l.is(i-1, literal), isTypeName(l.at(i-1)) && !nextToNumber, isTypeName(l.at(i+1)) && l.at(i+2) != "." && !nextToNumber,
		among(l.at(i+1), "' ? [ , ) >"), among(s, "* *=") && l.at(i-1) == "]" && !nextToNumber:
		return false
	default:
		return l.isSpaced(i) || among(s, "+ -") && !isSpace(l.text[l.tokens[i].start-1]) && !l.startsLine(i+1)
	}
}

// isTypeName guesses from its spelling whether a word names a type.
func isTypeName(s string) bool {
	return s != "" && isUpper(s[0]) && (len(s) == 1 || strings.ToUpper(s) != s) || strings.HasSuffix(s, "_t") ||
		among(s, "char int long short float double void unsigned const FILE function")
}

func (d *document) isSpaced(i int) bool {
	t := d.tokens[i]
	return t.start > 0 && isSpace(d.text[t.start-1]) && t.end < len(d.text) && isSpace(d.text[t.end])
}

// endsOperand reports whether a binary operator may follow token i.
func (d *document) endsOperand(i int) bool {
	return d.is(i, number) || d.is(i, literal) || among(d.at(i), ") ] ?") || d.is(i, word) && !among(d.at(i), operandKeywords)
}

// otherNumber returns a decimal number that differs by one, or "" where a number is part of a name, a type or a pattern.
func (l codeLine) otherNumber(i int) string {
	s := l.at(i)
	suffix := strings.TrimLeft(s, "0123456789")
	digits := s[:len(s)-len(suffix)]
	value, err := strconv.ParseUint(digits, 10, 64)
	isLength := l.at(i+1) == "]" && (l.at(i-1) == ";" || l.lang.name == golang && l.at(i-1) == "[" && l.startsType(i+2))
	switch {
	case err != nil, digits != "0" && digits[0] == '0', digits == "0" && suffix != "" && isOneOf(suffix[0], "xXoObB"), isLength,
		l.at(l.first) == "case", l.lang.name == rust && l.at(i+1) == "=>",
		l.lang.name == shell && (!l.has("[ test exit return") || among(l.at(i+1), "> >> <") || l.at(i-1) == "&"):
		return ""
	case value < 100:
		return strconv.FormatUint(value+1, 10) + suffix
	default: // It may be the largest that its type holds.
		return strconv.FormatUint(value-1, 10) + suffix
	}
}

// startsType reports whether token i directly follows the one before it, as the type does in Go's [4]byte and [4]*T.
func (d *document) startsType(i int) bool {
	return (d.is(i, word) || d.at(i) == "*") && d.tokens[i].start == d.tokens[i-1].end
}

// negation negates the condition of the if at token i, if all of that is on the line.
func (l codeLine) negation(i int) (_ edit, ok bool) {
	form := l.lang.grammar.condition
	if form == commandStatus {
		return edit{replacement{l.tokens[i].span, l.at(i) + " !"}, negateCondition}, i == l.first && i < l.last && l.at(i+1) != "!"
	}
	first, last := l.condition(i)
	if first > last || last > l.last {
		return edit{}, false
	}
	for j := first; j <= last; j++ {
		// These bind a name that the body needs.
		if among(l.at(j), "let var instanceof case") || l.at(j) == ";" && l.lang.name != golang || l.at(j) == "is" && form == inParentheses {
			return edit{}, false
		}
	}
	not := "!"
	if form == beforeColon || form == beforeThen {
		not = "not "
	}
	s := span{l.tokens[first].start, l.tokens[last].end}
	return edit{replacement{s, not + "(" + l.textOf(s) + ")"}, negateCondition}, true
}

// condition returns the first and last tokens of the condition of the if at token i. If it finds none, first is the greater.
func (l codeLine) condition(i int) (first, last int) {
	first = i + 1
	var end string
	switch l.lang.grammar.condition {
	case inParentheses:
		if l.at(first) == "(" {
			return first + 1, l.partner[first] - 1
		}
	case toLineEnd:
		if !l.has("then do ; end") && l.endsOperand(l.last) && l.isBalanced(first, l.last) && !among(l.at(l.last+1), ". &") {
			return first, l.last
		}
	case beforeBrace:
		end = "{"
	case beforeColon:
		if i == l.first {
			end = ":"
		}
	case beforeThen:
		end = "then"
	}
	for j := first; j <= l.last && end != "" && (l.partner[j] < 0 || l.partner[j] > j); j = l.next(j) {
		switch s := l.at(j); {
		case s == end && (end != "{" || !among(l.at(l.next(j)), "{ ; . == !=") || l.lang.name == rust):
			return first, j - 1
		case s == ";": // Go's if a := b; c {
			first = j + 1
		case s == "=>", s == "," && l.lang.name != golang:
			return 1, 0
		}
	}
	return 1, 0
}

// isBalanced reports whether the brackets among some tokens all match each other.
func (d *document) isBalanced(first, last int) bool {
	for i := first; i <= last; i++ {
		if among(d.at(i), "( ) [ ] { }") && (d.partner[i] < first || d.partner[i] > last) {
			return false
		}
	}
	return true
}

// deletion removes a line that is one call or one assignment.
func (l codeLine) deletion() (_ edit, ok bool) {
	if !l.isWholeStatement() || !l.isCallOrAssignment() {
		return edit{}, false
	}
	s := span{l.tokens[l.first].start, l.tokens[l.last].end}
	var text string
	switch l.lang.name {
	case python:
		text = "pass"
	case golang: // Go does not build if a variable or an import loses its only use.
		text = "if false { " + l.textOf(s) + " }"
	case cLang: // A label needs a statement.
		text = ";"
	}
	return edit{replacement{s, text}, deleteStatement}, true
}

func (l codeLine) isWholeStatement() bool {
	before, after := l.at(l.first-1), l.at(l.last+1)
	if !l.startsLine(l.first) || !l.isBalanced(l.first, l.last) ||
		l.enclosing >= 0 && (l.at(l.enclosing) != "{" || l.lang.name == python || l.at(l.enclosing-1) == "interface" || l.at(l.enclosing-2) == "enum") {
		return false
	}
	switch l.lang.grammar.statement {
	case endsWithSemicolon:
		return l.at(l.last) == ";" && among(before, "; { }")
	case endsWithLine:
		isBody := l.lang.grammar.condition == inParentheses && (before == "else" || before == ")" && among(l.at(l.previous), "if else for while }"))
		starts := l.first == 0 || !l.is(l.first-1, symbol) && !among(before, "and or") || among(before, "; { } ) ] ++ --") ||
			before == ":" && (l.lang.name == python || among(l.at(l.previous), "case default"))
		isContinued := l.lang.name != golang && l.is(l.last+1, symbol) && !among(after, "} @")
		ends := l.at(l.last) == ";" || (l.endsOperand(l.last) || among(l.at(l.last), "} ++ --")) && !isContinued
		return starts && ends && !isBody
	default:
		return false
	}
}

// neededWords start a statement that a program needs in order to build, or one that is not a call or an assignment.
const neededWords = "return yield throw raise panic unreachable unimplemented todo super if elif else for foreach while switch match when " +
	"case catch except with assert del func function var const let module exports _"

func (l codeLine) isCallOrAssignment() bool {
	i, last := l.first, l.last
	if l.at(last) == ";" {
		last--
	}
	if among(l.at(i), "await * @ defer") {
		i++
	}
	if i >= last || !l.is(i, word) || among(l.at(i), neededWords) || l.has(":= ;") && l.lang.name == golang {
		return false
	}
	name := i
	for i++; i <= last; i = l.next(i) {
		switch s := l.at(i); {
		case among(s, ". ?. -> ::") && l.is(i+1, word):
			i++
		case among(s, "( [ ? !"):
		case s == "=":
			return i > l.first+1 || i != name+1 || !l.lang.grammar.assignmentDeclares
		default:
			return among(s, "+= -= *= /= %= |= &= ^= ||= ??= ++ --")
		}
	}
	return among(l.at(last), ") ?")
}
