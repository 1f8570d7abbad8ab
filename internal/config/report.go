package config

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/cockroachdb/errors"
	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// maxProblems bounds how many problems one error lists.
const maxProblems = 10

// A report collects what is wrong with a file, so that one run shows all of it.
type report struct {
	lines    lines
	problems []problem
}

type problem struct {
	// line is zero where the cause is something that the file lacks.
	line       int
	cause, fix string
}

// add records that the setting at key is wrong. The cause completes a sentence that starts with the key.
func (r *report) add(key, cause, fix string) {
	r.problems = append(r.problems, problem{r.lines.of(key), key + " " + cause, fix})
}

func (r *report) failed() bool { return len(r.problems) > 0 }

func (r *report) err() error {
	slices.SortStableFunc(r.problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var causes, fixes []string
	for _, p := range r.problems[:min(len(r.problems), maxProblems)] {
		place := Name
		if p.line > 0 {
			place = fmt.Sprintf("%s:%d", Name, p.line)
		}
		causes = append(causes, place+": "+p.cause)
		if !slices.Contains(fixes, p.fix) {
			fixes = append(fixes, p.fix)
		}
	}
	if more := len(r.problems) - maxProblems; more > 0 {
		causes = append(causes, fmt.Sprintf("and %d more", more))
	}
	return invalid(errors.Newf("%s", strings.Join(causes, "\n")), strings.Join(fixes, "\n"))
}

// syntaxError explains text that is not TOML. It never quotes the line, which may hold a secret.
func syntaxError(text []byte, err error) error {
	p := problem{
		cause: strings.TrimPrefix(err.Error(), "toml: "),
		fix:   `write each setting once, as key = "text", key = 3, key = true or key = ["a", "b"]`,
	}
	var at *toml.DecodeError
	if errors.As(err, &at) {
		p.line, _ = at.Position()
		all := bytes.Split(text, []byte("\n"))
		switch line := all[min(p.line, len(all))-1]; {
		case bytes.ContainsAny(line, "\uFFFD"):
			p.fix = "save the file as UTF-8"
		case bytes.ContainsRune(line, '\r'):
			p.fix = "save the file with LF or CRLF line endings"
		case bytes.ContainsAny(line, "“”‘’\u00a0"):
			p.fix = "replace curly quotes and no-break spaces with plain ones"
		case strings.Contains(p.cause, "escape"):
			p.fix = `put text that holds a backslash in single quotes, as in '\d+'`
		}
	}
	return (&report{problems: []problem{p}}).err()
}

// nearest returns the known word that takes the fewest edits to reach, and their number.
func nearest[S ~string](word string, known []S) (best S, edits int) {
	const longest = 64 // Keeps the comparison quick whatever was typed.
	word = strings.ToLower(word[:min(len(word), longest)])
	for i, candidate := range known {
		if d := levenshtein.ComputeDistance(word, string(candidate)); i == 0 || d < edits {
			best, edits = candidate, d
		}
	}
	return best, edits
}

// lines maps each key that a file writes, such as done[1].command, to its line.
type lines map[string]int

func (l lines) has(key string) bool { return l[key] > 0 }

// of returns the line of key, or else of the closest thing that holds it.
func (l lines) of(key string) int {
	for key != "" && !l.has(key) {
		key = key[:max(strings.LastIndexAny(key, ".["), 0)]
	}
	return l[key]
}

// An indexer finds the line of every key of a valid document.
type indexer struct {
	lines    lines
	newlines []int
}

func indexLines(text []byte) lines {
	x := indexer{lines: lines{}}
	for offset, c := range text {
		if c == '\n' {
			x.newlines = append(x.newlines, offset)
		}
	}
	var parser unstable.Parser
	parser.Reset(text)
	table, elements := "", map[string]int{}
	for parser.NextExpression() {
		switch node := parser.Expression(); node.Kind {
		case unstable.KeyValue:
			key, _ := x.key(table, node)
			x.value(key, node.Value(), 0)
		case unstable.ArrayTable:
			array, line := x.key("", node)
			table = element(array, elements[array])
			elements[array]++
			x.lines[table] = line
		default:
			table, _ = x.key("", node)
		}
	}
	return x.lines
}

// maxDepth is deeper than any setting. Below it nothing is indexed, because the
// cost of naming a key grows with its depth.
const maxDepth = 6

func (x *indexer) key(table string, node *unstable.Node) (key string, line int) {
	key = table
	for parts, depth := node.Key(), 0; depth < maxDepth && parts.Next(); depth++ {
		key, line = join(key, string(parts.Node().Data)), x.line(parts.Node())
		if !x.lines.has(key) {
			x.lines[key] = line
		}
	}
	return key, line
}

func (x *indexer) value(key string, node *unstable.Node, depth int) {
	if depth > maxDepth {
		return
	}
	for children, i := node.Children(), 0; children.Next(); i++ {
		child := children.Node()
		if node.Kind == unstable.InlineTable {
			inner, _ := x.key(key, child)
			x.value(inner, child.Value(), depth+1)
			continue
		}
		if child.Raw.Length > 0 {
			x.lines[element(key, i)] = x.line(child)
		}
		x.value(element(key, i), child, depth+1)
	}
}

func (x *indexer) line(node *unstable.Node) int {
	before, _ := slices.BinarySearch(x.newlines, int(node.Raw.Offset))
	return before + 1
}

// join names a key of a table. No setting has a long name, so one is cut short.
func join(table, key string) string {
	key = fmt.Sprintf("%.64s", key)
	if table == "" {
		return key
	}
	return table + "." + key
}

func element(array string, i int) string { return fmt.Sprintf("%s[%d]", array, i) }
