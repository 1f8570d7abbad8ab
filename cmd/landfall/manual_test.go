package main

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/bmatcuk/doublestar/v4"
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

// moduleRoot is the path to the top of the repository from the folder in which the tests run.
const moduleRoot = "../../"

// A manualPage is the parts of one Markdown file that the tests check.
type manualPage struct {
	// path starts at the top of the repository.
	path           string
	spans          []codeSpan
	blocks         []codeBlock
	links, anchors []string
}

// A codeSpan is text between backticks.
type codeSpan struct {
	text string
	// column is the heading of a table's first column, if the span is in that column.
	column string
}

// A codeBlock is a fenced block.
type codeBlock struct{ language, text string }

// readManual returns every page under docs and at the top of the repository, by its path.
func readManual(t *testing.T) map[string]*manualPage {
	root := os.DirFS(moduleRoot)
	paths, err := doublestar.Glob(root, "{README.md,CHANGELOG.md,CONTRIBUTING.md,docs/**/*.md}")
	require.NoError(t, err)
	pages := map[string]*manualPage{}
	for _, name := range paths {
		source, err := fs.ReadFile(root, name)
		require.NoError(t, err)
		pages[name] = readManualPage(name, source)
	}
	return pages
}

// blocksIn returns the text of the page's blocks in any of the languages.
func (p *manualPage) blocksIn(languages ...string) (texts []string) {
	for _, block := range p.blocks {
		if slices.Contains(languages, block.language) {
			texts = append(texts, block.text)
		}
	}
	return texts
}

// firstColumn returns the code spans in the first column of each table in which that column has the heading.
func (p *manualPage) firstColumn(heading string) (texts []string) {
	for _, span := range p.spans {
		if span.column == heading {
			texts = append(texts, span.text)
		}
	}
	return texts
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)

func readManualPage(name string, source []byte) *manualPage {
	page, column := &manualPage{path: name}, ""
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := node.(type) {
		case *ast.Heading:
			heading := string(n.Lines().Value(source))
			page.anchors = append(page.anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
		case *table.TableHeader:
			column = string(n.FirstChild().Lines().Value(source))
		case *ast.CodeSpan:
			var span codeSpan
			if _, inCell := n.Parent().(*table.TableCell); inCell && n.Parent().PreviousSibling() == nil {
				span.column = column
			}
			for part := n.FirstChild(); part != nil; part = part.NextSibling() {
				span.text += strings.ReplaceAll(string(part.(*ast.Text).Value(source)), "\n", " ")
			}
			page.spans = append(page.spans, span)
		case *ast.FencedCodeBlock:
			page.blocks = append(page.blocks, codeBlock{string(n.Language(source)), string(n.Lines().Value(source))})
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
		if page.path != "README.md" {
			assert.Contains(t, pages["README.md"].links, page.path, "the README lists every page")
		}
		for _, link := range page.links {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := page.path
			if file != "" {
				target = path.Join(path.Dir(page.path), file)
			}
			if assert.FileExists(t, moduleRoot+target, page.path) && anchor != "" {
				assert.Contains(t, pages[target].anchors, anchor, "%s links to %s", page.path, link)
			}
		}
	}
}

var sourcePath = regexp.MustCompile(`^(cmd|deploy|events|gitexec|internal|lanes|projections|schemas|\.ci)/\S+$`)

func TestManualNamesRealSourcePaths(t *testing.T) {
	t.Parallel()
	for _, page := range readManual(t) {
		for _, span := range page.spans {
			if sourcePath.MatchString(span.text) {
				found, err := fs.Glob(os.DirFS(moduleRoot), path.Clean(span.text))
				require.NoError(t, err)
				assert.NotEmpty(t, found, "%s names %s", page.path, span.text)
			}
		}
	}
}

var (
	goTestLine   = regexp.MustCompile(`go test .*`)
	testSelector = regexp.MustCompile(` -(?:run|bench|fuzz) '?([^\s'/]+)`)
	testPackage  = regexp.MustCompile(` \./(\S+)`)
	testFunction = regexp.MustCompile(`(?m)^func ((?:Test|Benchmark|Fuzz)\w+)`)
)

// testsOf returns the names of the tests, benchmarks and fuzz targets in the packages that a `go test` command names.
func testsOf(t *testing.T, command string) (names []string) {
	root := os.DirFS(moduleRoot)
	for _, folder := range testPackage.FindAllStringSubmatch(command, -1) {
		files, err := doublestar.Glob(root, strings.Replace(folder[1], "...", "**", 1)+"/*_test.go")
		require.NoError(t, err)
		for _, file := range files {
			source, err := fs.ReadFile(root, file)
			require.NoError(t, err)
			for _, function := range testFunction.FindAllStringSubmatch(string(source), -1) {
				names = append(names, function[1])
			}
		}
	}
	return names
}

// `go test` passes when its pattern matches nothing, so a reader would not notice a name that is out of date.
func TestManualNamesRealTests(t *testing.T) {
	t.Parallel()
	for _, page := range readManual(t) {
		shell := page.blocksIn("sh")
		for _, span := range page.spans {
			shell = append(shell, span.text)
		}
		for _, command := range goTestLine.FindAllString(strings.Join(shell, "\n"), -1) {
			for _, selector := range testSelector.FindAllStringSubmatch(command, -1) {
				names := testsOf(t, command)
				for pattern := range strings.SplitSeq(selector[1], "|") {
					found := pattern == "^$" || slices.ContainsFunc(names, regexp.MustCompile(pattern).MatchString)
					assert.True(t, found, "%s: no test matches %s in %s", page.path, pattern, command)
				}
			}
		}
	}
}

var mentionedPage = regexp.MustCompile(`\bdocs/[a-z/-]+\.md`)

// Hints, comments and deployment files send their readers to pages too. Tests are left out, since they invent such paths.
func TestManualHasThePagesThatTheCodeMentions(t *testing.T) {
	t.Parallel()
	root := os.DirFS(moduleRoot)
	files, err := doublestar.Glob(root, "{{cmd,events,gitexec,internal,lanes,projections,schemas}/**/*.go,deploy/**,.golangci.yml,Makefile}", doublestar.WithFilesOnly())
	require.NoError(t, err)
	mentions := 0
	for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		source, err := fs.ReadFile(root, name)
		require.NoError(t, err)
		for _, page := range mentionedPage.FindAllString(string(source), -1) {
			mentions++
			assert.FileExists(t, moduleRoot+page, name)
		}
	}
	assert.Positive(t, mentions)
}

var (
	// invocation finds the program's arguments in a line of shell, up to whatever ends the command.
	invocation = regexp.MustCompile(`(?m)(?:^(?:\$ |\w+=\S+ )*|\$\(|[|&;] )landfall ((?:"[^"]*"|'[^']*'|\\\n|[^\n"'|&;#)>])*)`)
	shellWord  = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^\s\\\[\]])+`)
)

// commandLines returns the arguments of each command on a page. In a sentence, the program's name may be left out.
func (p *manualPage) commandLines(root *kong.Node) (lines [][]string) {
	shell := p.blocksIn("sh", "")
	for _, span := range p.spans {
		first, rest, _ := strings.Cut(span.text, " ")
		if span.column == "Key" || span.column == "Script command" {
			continue // Some of these have the name of a command.
		}
		if !strings.HasPrefix(rest, "=") && subcommand(root, first) != nil {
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

// checkCommandLine returns an error unless the words name a real command and its flags. It is more
// lenient than the parser, since a manual leaves arguments out and writes N for a number.
func checkCommandLine(root *kong.Node, words []string) error {
	line := commandLine{node: root}
	for _, word := range words {
		node := line.node
		switch {
		case line.pendingFlag != nil:
		case strings.HasPrefix(word, "-"):
			if !slices.ContainsFunc(line.flags(), func(flag *kong.Flag) bool { return spells(word, flag) }) {
				return errors.Newf("%s has no flag %s", node.FullPath(), word)
			}
		case subcommand(node, word) != nil:
		case line.arguments >= len(node.Positional) && !slices.ContainsFunc(node.Positional, (*kong.Value).IsSlice):
			return errors.Newf("%s does not take %s", node.FullPath(), word)
		}
		line.addWord(word)
	}
	return nil
}

func TestManualNamesTheRealCommands(t *testing.T) {
	t.Parallel()
	root := commandModel()
	for _, wrong := range []string{"driv", "drive --lop", "drive now", "story old", "status --loop"} {
		require.Error(t, checkCommandLine(root, strings.Fields(wrong)), wrong)
	}
	var flags []*kong.Flag
	for _, command := range root.Leaves(true) {
		flags = append(flags, slices.Concat(command.AllFlags(true)...)...)
	}
	for _, page := range readManual(t) {
		if moduleRoot+page.path == commandsPage {
			continue // It is generated from the same model.
		}
		for _, words := range page.commandLines(root) {
			assert.NoError(t, checkCommandLine(root, words), "%s: landfall %s", page.path, strings.Join(words, " "))
		}
		for _, span := range page.spans {
			if word, _, _ := strings.Cut(span.text, " "); strings.HasPrefix(word, "--") {
				assert.True(t, slices.ContainsFunc(flags, func(flag *kong.Flag) bool { return spells(word, flag) }), "%s: no command has the flag %s", page.path, word)
			}
		}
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

var dottedKey = regexp.MustCompile(`^(\w+)\.[a-z_.]+`)

func TestManualNamesTheRealConfigKeys(t *testing.T) {
	t.Parallel()
	keys := configKeys("", reflect.TypeFor[config.File]())
	for _, page := range readManual(t) {
		for _, block := range page.blocksIn("toml") {
			assert.NoError(t, toml.NewDecoder(strings.NewReader(block)).DisallowUnknownFields().Decode(&config.File{}), "%s:\n%s", page.path, block)
		}
		for _, span := range page.spans {
			if match := dottedKey.FindStringSubmatch(span.text); match != nil && slices.Contains(keys, match[1]) {
				assert.True(t, slices.Contains(keys, match[0]), "%s: there is no key %s", page.path, match[0])
			}
		}
	}
}

func TestManualListsEveryScriptCommand(t *testing.T) {
	t.Parallel()
	var listed []string
	for _, usage := range readManual(t)["CONTRIBUTING.md"].firstColumn("Script command") {
		listed = append(listed, strings.Fields(usage)[0])
	}
	all := scriptCommands()
	maps.Copy(all, gitHubCommands(nil))
	assert.ElementsMatch(t, slices.Collect(maps.Keys(all)), slices.Compact(listed))
}
