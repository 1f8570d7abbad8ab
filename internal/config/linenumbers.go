package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// lines maps each key that a file writes, such as done[1].command, to its line.
type lines map[string]int

func (l lines) has(key string) bool { return l[key] > 0 }

// of returns the line of key or, if the file does not set it, of the nearest table or list around it.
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
