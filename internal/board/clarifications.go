package board

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"landfall/events"
)

var (
	codeParser = sync.OnceValue(func() parser.Parser {
		return parser.NewParser(
			parser.WithBlockParsers(parser.DefaultBlockParsers()...),
			parser.WithInlineParsers(util.Prioritized(parser.NewCodeSpanParser(), 1)),
		)
	})
	// A question may hold one level of brackets, and counts even if it is never closed.
	questionMarker = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)\[NEEDS[\s_-]+CLARIFICATION\b:?((?:[^\[\]\n]|\n[^\[\]\n]|\[[^\[\]\n]*\])*)`)
	})
)

// questionsOf returns the open [NEEDS CLARIFICATION: …] markers of a story. One
// in code or in a comment is an example, not a question.
func questionsOf(c events.Contract) []string {
	var found []string
	for _, markdown := range slices.Concat([]string{c.Title, c.Goal}, c.Criteria, []string{c.Notes}) {
		if !strings.Contains(markdown, "[") || !strings.Contains(strings.ToLower(markdown), "clarification") {
			continue
		}
		lines := splitLines(markdown)
		source, _ := joinForParser(lines, make([]bool, len(lines)))
		prose := withoutCode(source)
		for _, at := range questionMarker().FindAllSubmatchIndex(prose, -1) {
			found = append(found, cmp.Or(oneLine(string(source[at[2]:at[3]])), "a marker does not say what needs clarifying"))
		}
	}
	return slices.Compact(found)
}

// withoutCode returns the text with its code and comments overwritten by spaces.
func withoutCode(markdown []byte) []byte {
	prose := slices.Clone(markdown)
	erase := func(s text.Segment) {
		for i := s.Start; i < min(s.Stop, len(prose)); i++ {
			prose[i] = ' '
		}
	}
	// The visitor returns no error.
	_ = ast.Walk(codeParser().Parse(text.NewReader(prose)), func(node ast.Node, _ bool) (ast.WalkStatus, error) {
		html, _ := node.(*ast.HTMLBlock)
		if span, ok := node.(*ast.Text); ok && node.Parent().Kind() == ast.KindCodeSpan {
			erase(span.Segment)
		} else if node.Kind() == ast.KindCodeBlock || node.Kind() == ast.KindFencedCodeBlock || html != nil && html.HTMLBlockType == ast.HTMLBlockType2 {
			for i := range node.Lines().Len() {
				erase(node.Lines().At(i))
			}
		}
		return ast.WalkContinue, nil
	})
	return prose
}
