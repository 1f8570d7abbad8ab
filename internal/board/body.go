package board

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// maxNesting bounds the columns of indentation, quote marks and bullets that start a line. The Markdown parser's time
// is quadratic in that depth.
const maxNesting = 200

// blockParser leaves out inline markup: a story's text is kept as it was typed.
var blockParser = sync.OnceValue(func() parser.Parser {
	return parser.NewParser(parser.WithBlockParsers(parser.DefaultBlockParsers()...))
})

// A body is the parsed Markdown of a story.
type body struct {
	title, goal, notes string
	criteria           []string
	// goalLine and criteriaLine are where the headings are, from 1, or else zero.
	goalLine, criteriaLine int
	// statesGoal is set if the goal's heading is "Goal" itself, and not one such as "Summary" that any page might have.
	statesGoal bool
}

// A part is the part of a story that a line belongs to.
type part uint8

const (
	inNotes part = iota
	inGoal
	inCriteria
	// omitted lines are structure: headings of parts, markers and comments.
	omitted
)

// An outline assigns the lines of a body to its parts.
type outline struct {
	body
	lines  []string
	parts  []part
	source []byte
	starts []int
	// verbatim lines stand between markers: they are text, whatever they look like.
	verbatim []bool
	numbered bool
}

// parseBody reads the lines after the front matter. Numbered says that criteria start with #1, #2 and so on.
func parseBody(lines []string, numbered bool) body {
	o := outline{lines: slices.Clone(lines), parts: make([]part, len(lines)), verbatim: make([]bool, len(lines)), numbered: numbered}
	o.findMarkers()
	o.source, o.starts = joinForParser(lines, o.verbatim)
	o.walk(blockParser().Parse(text.NewReader(o.source)))
	o.goal = o.textOf(inGoal)
	o.dropNotesHeading()
	o.notes = o.textOf(inNotes)
	return o.body
}

var emptyItem = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:[ \t>]+(?:[-*+]|\d+[.)]))+[ \t]*$`)
})

// joinForParser returns the text to parse, with the hidden lines blanked, and the offset of each line in it. It
// collapses runs of blank lines, because the parser revisits every open list for each one.
func joinForParser(lines []string, hidden []bool) (source []byte, starts []int) {
	starts = make([]int, len(lines))
	source = make([]byte, 0, 32*len(lines))
	const hasText = -1
	previous := hasText
	for i, line := range lines {
		starts[i] = len(source)
		if hidden[i] {
			line = ""
		}
		// Give an empty list item some text. Otherwise a blank line after it makes the parser close the enclosing lists too.
		if strings.HasPrefix(line, "  ") && emptyItem().MatchString(line) {
			line += " ."
		}
		// A line inside a quotation is blank too if it has only its quote marks.
		quotes := hasText
		if strings.TrimLeft(line, " \t>") == "" {
			quotes = strings.Count(line, ">")
		}
		if quotes == hasText || quotes != previous {
			source = append(append(source, line...), '\n')
		}
		previous = quotes
	}
	return source, starts
}

// Backlog.md puts free text between a pair of markers. Write does the same for text that would otherwise be parsed as structure.
const (
	markerStart   = "<!-- SECTION:"
	markerBegin   = ":BEGIN -->"
	markerEnd     = ":END -->"
	goalMarker    = markerStart + "DESCRIPTION"
	notesMarker   = markerStart + "NOTES"
	markerEscaper = `\`
)

// looksLikeMarker reports whether a line must be escaped with one more backslash when it stands between markers.
func looksLikeMarker(line string) bool {
	return strings.HasPrefix(strings.TrimLeft(line, markerEscaper), markerStart)
}

func (o *outline) findMarkers() {
	begins := map[string]int{}
	for i, line := range o.lines {
		if !strings.HasPrefix(line, markerStart) {
			continue
		}
		line = strings.TrimSpace(line)
		if name, ok := strings.CutSuffix(line, markerBegin); ok && begins[name] == 0 {
			begins[name] = i + 1
		} else if name, ok := strings.CutSuffix(line, markerEnd); ok && begins[name] > 0 {
			o.markVerbatim(begins[name], i, name == goalMarker)
			clear(begins)
		}
	}
}

func (o *outline) markVerbatim(from, to int, isGoal bool) {
	for i := from; i < to; i++ {
		o.verbatim[i] = true
		if strings.HasPrefix(o.lines[i], markerStart) {
			// Backlog.md files sometimes have a repeated marker inside a section, which is not part of the text.
			o.parts[i] = omitted
			continue
		}
		if looksLikeMarker(o.lines[i]) {
			o.lines[i] = strings.TrimPrefix(o.lines[i], markerEscaper)
		}
		if isGoal {
			o.parts[i] = inGoal
		}
	}
}

// walk visits the top-level blocks. A part runs from its heading to the next
// heading of the same rank, or of another part.
func (o *outline) walk(document ast.Node) {
	goalHeading := o.goalHeading(document)
	current, rank := inNotes, 0
	for block := document.FirstChild(); block != nil; block = block.NextSibling() {
		from, to := o.span(block, len(o.lines))
		heading, _ := block.(*ast.Heading)
		list, _ := block.(*ast.List)
		name := o.headingName(block)
		switch {
		case heading != nil && name == goalHeading:
			current, rank, o.goalLine = inGoal, heading.Level, from+1
			o.statesGoal = name == "goal"
			o.assign(from, to, omitted)
		case slices.Contains([]string{"acceptancecriteria", "acceptancecriterion", "acceptance", "criteria"}, name):
			current, rank, o.criteriaLine = inCriteria, heading.Level, from+1
			o.assign(from, to, omitted)
		case heading != nil && heading.Level == 1 && o.title == "" && current == inNotes:
			o.title = o.headingText(heading)
			o.assign(from, to, omitted)
		case heading != nil && heading.Level <= rank:
			current = inNotes
		case o.isComment(block, from, to):
			o.assign(from, to, omitted)
		case current == inGoal:
			o.assign(from, to, inGoal)
		case current == inCriteria && list != nil:
			o.readCriteria(list, to)
			o.assign(from, to, inCriteria)
		}
	}
}

// goalHeading returns the folded name of the heading that states the goal.
func (o *outline) goalHeading(document ast.Node) string {
	candidates := []string{"goal", "goals", "description", "objective", "userstory", "summary"}
	best := len(candidates)
	for block := document.FirstChild(); block != nil; block = block.NextSibling() {
		if i := slices.Index(candidates, o.headingName(block)); i >= 0 {
			best = min(best, i)
		}
	}
	return candidates[best%len(candidates)]
}

func (o *outline) headingText(heading *ast.Heading) string {
	return oneLine(string(heading.Lines().Value(o.source)))
}

// headingName folds a heading, without a remark such as "(optional)". Other blocks have no name.
func (o *outline) headingName(block ast.Node) string {
	heading, ok := block.(*ast.Heading)
	if !ok {
		return ""
	}
	name, _, _ := strings.Cut(o.headingText(heading), "(")
	return fold(name)
}

// span returns a block's lines, up to its next sibling or else to end.
func (o *outline) span(block ast.Node, end int) (from, to int) {
	if next := block.NextSibling(); next != nil {
		end = o.lineOf(next)
	}
	return min(o.lineOf(block), end), end
}

func (o *outline) lineOf(block ast.Node) int {
	after, _ := slices.BinarySearch(o.starts, block.Pos()+1)
	return max(after-1, 0)
}

func (o *outline) assign(from, to int, p part) {
	for i := from; i < to; i++ {
		if !o.verbatim[i] {
			o.parts[i] = p
		}
	}
}

// isComment reports whether a block is one comment and nothing else.
func (o *outline) isComment(block ast.Node, from, to int) bool {
	if html, ok := block.(*ast.HTMLBlock); !ok || html.HTMLBlockType != ast.HTMLBlockType2 {
		return false
	}
	end := len(o.source)
	if to < len(o.starts) {
		end = o.starts[to]
	}
	_, after, closed := strings.Cut(string(o.source[o.starts[from]:end]), "-->")
	return closed && isBlank(after)
}

var criterionStart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\s*(?:[-*+]|\d+[.)])\s*(?:\[[ xX]?\](?:\s+|$))?(#\d+(?:\s+|$))?`)
})

// readCriteria takes each item of a list, with all that is nested in it, as one criterion.
func (o *outline) readCriteria(list *ast.List, end int) {
	for node := list.FirstChild(); node != nil; node = node.NextSibling() {
		item, ok := node.(*ast.ListItem)
		from, to := o.span(node, end)
		if !ok || from == to {
			continue
		}
		lines := slices.Clone(o.lines[from:to])
		if at := criterionStart().FindStringSubmatchIndex(lines[0]); at != nil {
			if at[2] >= 0 && !o.numbered {
				at[1] = at[2]
			}
			lines[0] = lines[0][at[1]:]
		}
		for i, line := range lines[1:] {
			lines[i+1] = line[min(item.Offset, len(line)-len(strings.TrimLeft(line, " "))):]
		}
		if criterion := normalise(lines); criterion != "" {
			o.criteria = append(o.criteria, criterion)
		}
	}
}

// dropNotesHeading omits a "Notes" heading at the start of the notes.
func (o *outline) dropNotesHeading() {
	for i, line := range o.lines {
		if o.parts[i] != inNotes || isBlank(line) {
			continue
		}
		if name := fold(line); !o.verbatim[i] && line[0] == '#' && (name == "notes" || name == "implementationnotes") {
			o.parts[i] = omitted
		}
		return
	}
}

func (o *outline) textOf(p part) string {
	var lines []string
	for i, line := range o.lines {
		if o.parts[i] == p {
			lines = append(lines, line)
		} else if o.parts[i] == omitted && len(lines) > 0 && !isBlank(lines[len(lines)-1]) {
			lines = append(lines, "")
		}
	}
	return normalise(lines)
}

// tooNested returns the index of the first line that passes maxNesting, or -1.
func tooNested(lines []string) int {
	return slices.IndexFunc(lines, func(line string) bool {
		if len(line) <= maxNesting {
			return false
		}
		start := line[:len(line)-len(strings.TrimLeft(line, " \t>-*+.)0123456789"))]
		return len(start) > maxNesting && strings.ContainsAny(start, " \t>")
	})
}
