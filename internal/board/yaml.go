package board

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/errors"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// The limits on front matter. An alias is followed one step and never expanded.
const (
	maxYAMLSize    = 32 << 10
	maxYAMLKeys    = 500
	maxYAMLDepth   = 20
	maxYAMLAliases = 20
)

// An entry is one top-level key of a YAML mapping. Its values are as they were
// typed, so that the id 1.10 is not the number 1.1.
type entry struct {
	key    string
	line   int
	values []string
	isList bool
	// nested is set where the value is neither text nor a list of texts.
	nested bool
}

// parseYAML returns the entries whose folded key is wanted. The lines start at line number first.
func parseYAML(lines []string, first int, wanted func(key string) bool) ([]entry, *defect) {
	source := withoutForeign(lines, wanted)
	if len(source) > maxYAMLSize {
		return nil, defectAt(first, "the YAML is larger than %d KiB: shorten it", maxYAMLSize>>10)
	}
	entries, ok := plainEntries(source, first)
	if !ok {
		var problem *defect
		if entries, problem = parsedEntries(source, first); problem != nil {
			return nil, problem
		}
	}
	return slices.DeleteFunc(entries, func(e entry) bool { return !wanted(fold(e.key)) }), nil
}

func parsedEntries(source string, first int) ([]entry, *defect) {
	lines := max(strings.Count(source, "\n"), 1)
	lineOf := func(t *token.Token) int { return first + min(max(t.Position.Line, 1), lines) - 1 }
	tokens := lexer.Tokenize(source)
	if at := pastLimits(tokens); at != nil {
		return nil, defectAt(lineOf(at), "the YAML has more than %d levels, %d aliases or %d keys: simplify it", maxYAMLDepth, maxYAMLAliases, maxYAMLKeys)
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		line, cause := first, err.Error()
		if syntax := yaml.Error(nil); errors.As(err, &syntax) && syntax.GetToken() != nil {
			line, cause = lineOf(syntax.GetToken()), syntax.GetMessage()
		}
		// The parser's own line numbers do not count what precedes the YAML.
		cause, _, _ = strings.Cut(cause, " at [")
		return nil, defectAt(line, "this is not valid YAML (%s): write each key once, as `key: value`, and put text that has punctuation in quotes", cause)
	}
	var entries []entry
	for _, doc := range file.Docs {
		if doc.Body == nil {
			continue
		}
		mapping, ok := doc.Body.(*ast.MappingNode)
		if !ok {
			return nil, defectAt(first, "the YAML is not a set of keys: write `key: value`, with a space after the colon")
		}
		r := resolver{mapping}
		for _, pair := range mapping.Values {
			key, _ := r.text(pair.Key)
			entries = append(entries, r.entry(key, lineOf(pair.Key.GetToken()), pair.Value))
		}
	}
	return entries, nil
}

// withoutForeign blanks each one-line entry that is not wanted. Other tools' entries are often invalid YAML, as in
// `assignee: @name`, and must not make a story defective.
func withoutForeign(lines []string, wanted func(key string) bool) string {
	var source strings.Builder
	for i, line := range lines {
		key, _, isEntry := strings.Cut(line, ": ")
		foreign := isEntry && startsKey(line) && !strings.ContainsAny(key, ":#") && !strings.Contains(line, ": &") && !wanted(fold(key))
		if !foreign || continues(lines[i+1:]) {
			source.WriteString(line)
		}
		source.WriteByte('\n')
	}
	return source.String()
}

func startsKey(line string) bool { return line != "" && 'a' <= line[0]|0x20 && line[0]|0x20 <= 'z' }

// continues reports whether the lines that follow an entry belong to it.
func continues(rest []string) bool {
	next := slices.IndexFunc(rest, func(line string) bool { return !isBlank(line) && line[0] != '#' })
	return next >= 0 && !startsKey(rest[next])
}

// pastLimits returns the first token that exceeds a limit. It runs before the parser, whose time is quadratic in the depth.
func pastLimits(tokens token.Tokens) *token.Token {
	var columns []int
	brackets, aliases, keys := 0, 0, 0
	nest := func(at *token.Token) {
		if brackets == 0 && at != nil {
			outer, _ := slices.BinarySearch(columns, at.Position.Column)
			columns = append(columns[:outer], at.Position.Column)
		}
	}
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			nest(t)
		case token.MappingValueType:
			keys++
			nest(t.Prev)
		case token.AliasType:
			aliases++
		default:
		}
		if len(columns)+brackets > maxYAMLDepth || aliases > maxYAMLAliases || keys > maxYAMLKeys {
			return t
		}
	}
	return nil
}

// A resolver reads the values of one document.
type resolver struct{ root ast.Node }

func (r resolver) entry(key string, line int, value ast.Node) entry {
	e := entry{key: key, line: line}
	items := []ast.Node{value}
	if list, ok := r.resolve(value).(*ast.SequenceNode); ok {
		items, e.isList = list.Values, true
	}
	for _, item := range items {
		text, ok := r.text(item)
		e.nested = e.nested || !ok
		text = strings.TrimSpace(text)
		if text != "" {
			e.values = append(e.values, text)
		}
	}
	return e
}

func (r resolver) text(node ast.Node) (text string, ok bool) {
	switch n := r.resolve(node).(type) {
	case *ast.NullNode:
		return "", true
	case *ast.StringNode:
		return n.Value, true
	case *ast.LiteralNode:
		return n.Value.Value, true
	case *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode, *ast.MergeKeyNode:
		return n.GetToken().Value, true
	}
	return "", false
}

// resolve returns the value behind an anchor or an alias. It returns nil for an alias without an anchor.
func (r resolver) resolve(node ast.Node) ast.Node {
	switch n := node.(type) {
	case *ast.AnchorNode:
		return n.Value
	case *ast.MappingKeyNode:
		return n.Value
	case *ast.AliasNode:
		for _, found := range ast.Filter(ast.AnchorType, r.root) {
			if anchor, ok := found.(*ast.AnchorNode); ok && anchor.Name.GetToken().Value == n.Value.GetToken().Value {
				return anchor.Value
			}
		}
		return nil
	}
	return node
}

var plainText = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\pL[\pL\d ._/*-]*$`) })

// scalar writes one line of text so that every YAML reader takes it as that text, also inside a list.
func scalar(text string) string {
	if plainText().MatchString(text) && !token.IsNeedQuoted(text) && !strings.Contains(text, " -") {
		return text
	}
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	// A string always encodes, and a JSON string is a YAML string.
	_ = encoder.Encode(text)
	return strings.TrimSpace(quoted.String())
}
