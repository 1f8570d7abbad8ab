package main

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/cockroachdb/errors"
	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	table "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"

	"landfall/internal/config"
)

// A manualPage is what one Markdown file names.
type manualPage struct {
	path           string
	spans          []codeSpan
	links, anchors []string
	// blocks are the fenced blocks, by language.
	blocks map[string][]string
}

type codeSpan struct {
	text, heading string
	// isKey is set in the first column of a table whose heading is "Key".
	isKey bool
}

func readManual(t *testing.T) map[string]*manualPage {
	paths, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	pages := map[string]*manualPage{}
	for _, path := range append(paths, "../../README.md") {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		pages[path] = readManualPage(path, source)
	}
	return pages
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)

func readManualPage(path string, source []byte) *manualPage {
	page, heading, column := &manualPage{path: path, blocks: map[string][]string{}}, "", ""
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := node.(type) {
		case *ast.Heading:
			heading = string(n.Lines().Value(source))
			page.anchors = append(page.anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
		case *table.TableHeader:
			column = string(n.FirstChild().Lines().Value(source))
		case *ast.CodeSpan:
			_, inCell := n.Parent().(*table.TableCell)
			span := codeSpan{heading: heading, isKey: inCell && column == "Key" && n.Parent().PreviousSibling() == nil}
			for part := n.FirstChild(); part != nil; part = part.NextSibling() {
				span.text += strings.ReplaceAll(string(part.(*ast.Text).Value(source)), "\n", " ")
			}
			page.spans = append(page.spans, span)
		case *ast.FencedCodeBlock:
			language := string(n.Language(source))
			page.blocks[language] = append(page.blocks[language], string(n.Lines().Value(source)))
		case *ast.Link:
			page.links = append(page.links, string(n.Destination))
		case *ast.Image:
			page.links = append(page.links, string(n.Destination))
		}
		return ast.WalkContinue, nil
	})
	return page
}

func TestManualLinksResolve(t *testing.T) {
	t.Parallel()
	pages := readManual(t)
	for _, page := range pages {
		if name, inDocs := strings.CutPrefix(page.path, "../../docs/"); inDocs {
			assert.Contains(t, pages["../../README.md"].links, "docs/"+name, "the README lists every page")
		}
		for _, link := range page.links {
			file, anchor, _ := strings.Cut(link, "#")
			target := page.path
			if file != "" {
				target = filepath.Join(filepath.Dir(page.path), file)
			}
			if strings.Contains(link, "://") {
				continue
			}
			if _, err := os.Stat(target); assert.NoError(t, err, page.path) && anchor != "" && pages[target] != nil {
				assert.Contains(t, pages[target].anchors, anchor, "%s links to %s", page.path, link)
			}
		}
	}
}

var (
	// invocation finds the program's arguments in a line of shell, up to whatever ends the command.
	invocation = regexp.MustCompile(`(?m)(?:^(?:\$ |\w+=\S+ )*|\$\(|[|&;] )landfall ((?:"[^"]*"|'[^']*'|\\\n|[^\n"'|&;#)>])*)`)
	shellWord  = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^\s\\\[\]])+`)
)

// commandLines returns the arguments of each command on a page. In a sentence, the program's name may be left out.
func (p *manualPage) commandLines(root *kong.Node) (lines [][]string) {
	shell := slices.Concat(p.blocks["sh"], p.blocks[""])
	for _, span := range p.spans {
		first, rest, _ := strings.Cut(span.text, " ")
		if !span.isKey && !strings.HasPrefix(rest, "=") && subcommand(root, first) != nil {
			span.text = "landfall " + span.text
		}
		shell = append(shell, span.text)
	}
	for _, match := range invocation.FindAllStringSubmatch(strings.Join(shell, "\n"), -1) {
		lines = append(lines, shellWord.FindAllString(match[1], -1))
	}
	return lines
}

func subcommand(node *kong.Node, name string) *kong.Node {
	if i := slices.IndexFunc(node.Children, func(n *kong.Node) bool { return n.Name == name }); i >= 0 {
		return node.Children[i]
	}
	return nil
}

func spells(word string, flag *kong.Flag) bool {
	name, _, _ := strings.Cut(word, "=")
	return name == "--"+flag.Name || name == "-"+string(flag.Short) || flag.Tag.Negatable != "" && name == "--no-"+flag.Name
}

// commandOf returns the command that the words lead to. It takes less than the parser
// needs, and any value, since a manual leaves arguments out and writes N for a number.
func commandOf(root *kong.Node, words []string) (*kong.Node, error) {
	line := commandLine{node: root}
	for _, word := range words {
		node := line.node
		switch {
		case line.open != nil:
		case strings.HasPrefix(word, "-"):
			if !slices.ContainsFunc(line.flags(), func(flag *kong.Flag) bool { return spells(word, flag) }) {
				return nil, errors.Newf("%s has no flag %s", node.FullPath(), word)
			}
		case subcommand(node, word) != nil:
		case line.arguments >= len(node.Positional) && !slices.ContainsFunc(node.Positional, (*kong.Value).IsSlice):
			return nil, errors.Newf("%s does not take %s", node.FullPath(), word)
		}
		line.take(word)
	}
	return line.node, nil
}

func TestManualNamesTheRealCommands(t *testing.T) {
	t.Parallel()
	root := kong.Must(&cli{}, kong.Name("landfall"), kong.Vars{"programs": agentPrograms()}).Model.Node
	for _, wrong := range []string{"driv", "drive --lop", "drive now", "story old", "status --loop"} {
		_, err := commandOf(root, strings.Fields(wrong))
		require.Error(t, err, wrong)
	}
	var flags []*kong.Flag
	for _, command := range root.Leaves(true) {
		flags = append(flags, slices.Concat(command.AllFlags(true)...)...)
	}
	named := map[*kong.Node]bool{}
	for _, page := range readManual(t) {
		for _, words := range page.commandLines(root) {
			command, err := commandOf(root, words)
			assert.NoError(t, err, "%s: landfall %s", page.path, strings.Join(words, " "))
			named[command] = true
		}
		for _, span := range page.spans {
			if word, _, _ := strings.Cut(span.text, " "); strings.HasPrefix(word, "--") {
				assert.True(t, slices.ContainsFunc(flags, func(flag *kong.Flag) bool { return spells(word, flag) }), "%s: no command has the flag %s", page.path, word)
			}
		}
	}
	for _, command := range root.Leaves(true) {
		assert.True(t, named[command], "no page names %s", command.FullPath())
	}
}

// configKeys returns the dotted name of every key and table below a type.
func configKeys(prefix string, kind reflect.Type) (keys []string) {
	if kind.Kind() == reflect.Slice {
		kind = kind.Elem()
	}
	if kind.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(kind) {
		if name := field.Tag.Get("toml"); name != "" {
			keys = append(append(keys, prefix+name), configKeys(prefix+name+".", field.Type)...)
		}
	}
	return keys
}

var (
	dottedKey = regexp.MustCompile(`^(\w+)\.[a-z_.]+`)
	tableName = regexp.MustCompile(`\[([a-z_.]+)\]`)
)

// meanings returns the keys that a bare name may stand for under its heading.
func (s codeSpan) meanings() (keys []string) {
	for _, match := range tableName.FindAllStringSubmatch(s.heading, -1) {
		keys = append(keys, match[1], match[1]+"."+s.text)
	}
	return append(keys, s.text)
}

func TestManualNamesTheRealConfigKeys(t *testing.T) {
	t.Parallel()
	keys, pages := configKeys("", reflect.TypeFor[config.File]()), readManual(t)
	for _, page := range pages {
		for _, block := range page.blocks["toml"] {
			assert.NoError(t, toml.NewDecoder(strings.NewReader(block)).DisallowUnknownFields().Decode(&config.File{}), "%s:\n%s", page.path, block)
		}
		for _, span := range page.spans {
			if match := dottedKey.FindStringSubmatch(span.text); match != nil && slices.Contains(keys, match[1]) {
				assert.True(t, slices.Contains(keys, match[0]), "%s: there is no key %s", page.path, match[0])
			}
		}
	}
	var documented []string
	for _, span := range pages["../../docs/configuration.md"].spans {
		if span.isKey {
			meanings := span.meanings()
			documented = append(documented, meanings...)
			assert.True(t, slices.ContainsFunc(meanings, func(key string) bool { return strings.HasSuffix(key, span.text) && slices.Contains(keys, key) }),
				"there is no key %s under %q", span.text, span.heading)
		}
	}
	for _, key := range keys {
		// A voter has the planner's keys.
		assert.True(t, slices.Contains(documented, strings.Replace(key, ".voters.", ".", 1)), "docs/configuration.md has no row for %s", key)
	}
}
