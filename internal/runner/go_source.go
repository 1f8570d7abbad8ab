package runner

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A goPackage is what `go list` says of a package, and what its test files declare.
type goPackage struct {
	ImportPath   string
	Dir          string
	TestGoFiles  []string
	XTestGoFiles []string

	functions map[string]goFunction
	methods   map[string][]goMethod
	// mentioned holds every identifier in the functions that run a suite.
	mentioned map[string]bool
}

// A goFunction is a top-level Test, Example or Fuzz function.
type goFunction struct {
	file string
	// mentions holds the identifiers in a function that runs a suite, as testify's suite.Run(t, s) does. For any other
	// function it is nil.
	mentions map[string]bool
}

// A goMethod is a test of a suite.
type goMethod struct{ receiver, file string }

func (p *goPackage) files() []string {
	files := slices.Concat(p.TestGoFiles, p.XTestGoFiles)
	for i, name := range files {
		files[i] = filepath.Join(p.Dir, name)
	}
	return files
}

var goTestName = regexp.MustCompile(`^(Test|Example|Fuzz|Benchmark)($|\P{Ll})`)

// load parses the test files, once. A file with a syntax error gives what could be parsed.
func (p *goPackage) load() {
	if p.functions != nil {
		return
	}
	p.functions, p.methods, p.mentioned = map[string]goFunction{}, map[string][]goMethod{}, map[string]bool{}
	for _, file := range p.files() {
		source, err := os.ReadFile(file)
		if err != nil {
			continue
		}
		tree, _ := parser.ParseFile(token.NewFileSet(), file, source, parser.SkipObjectResolution)
		for _, declaration := range tree.Decls {
			f, ok := declaration.(*ast.FuncDecl)
			switch {
			case !ok || f.Body == nil:
			case f.Recv == nil && goTestName.MatchString(f.Name.Name):
				function := goFunction{file: file, mentions: suiteMentions(f)}
				p.functions[f.Name.Name] = function
				maps.Copy(p.mentioned, function.mentions)
			case f.Recv != nil && len(f.Recv.List) == 1 && strings.HasPrefix(f.Name.Name, "Test"):
				p.methods[f.Name.Name] = append(p.methods[f.Name.Name], goMethod{firstIdentifier(f.Recv.List[0].Type), file})
			}
		}
	}
}

func firstIdentifier(root ast.Node) string {
	for node := range ast.Preorder(root) {
		if identifier, ok := node.(*ast.Ident); ok {
			return identifier.Name
		}
	}
	return ""
}

// suiteMentions returns the identifiers in a function that calls X.Run(t, …), and otherwise nil.
func suiteMentions(f *ast.FuncDecl) map[string]bool {
	parameters := f.Type.Params.List
	if len(parameters) != 1 || len(parameters[0].Names) != 1 {
		return nil
	}
	mentions, runsSuite := map[string]bool{}, false
	for node := range ast.Preorder(f.Body) {
		switch node := node.(type) {
		case *ast.Ident:
			mentions[node.Name] = true
		case *ast.CallExpr:
			if callee, ok := node.Fun.(*ast.SelectorExpr); ok && callee.Sel.Name == "Run" && len(node.Args) == 2 {
				first, ok := node.Args[0].(*ast.Ident)
				runsSuite = runsSuite || ok && first.Name == parameters[0].Names[0].Name
			}
		}
	}
	if !runsSuite {
		return nil
	}
	return mentions
}

// methodFile returns the file of a method of the suite that a function runs, or "". A suite that no function names,
// such as an embedded one, may belong to any.
func (p *goPackage) methodFile(f goFunction, name string) string {
	file := ""
	for _, method := range p.methods[name] {
		if f.mentions[method.receiver] {
			return method.file
		}
		if f.mentions != nil && !p.mentioned[method.receiver] {
			file = method.file
		}
	}
	return file
}

// file returns the file that defines a test or a subtest, or "".
func (p *goPackage) file(test string) string {
	p.load()
	parts := strings.SplitN(test, "/", 3)
	f := p.functions[parts[0]]
	if len(parts) > 1 {
		if file := p.methodFile(f, parts[1]); file != "" {
			return file
		}
	}
	return f.file
}

// A goBatch is one run of `go test` for a selection.
type goBatch struct {
	packages []string
	pattern  string
}

// selectGoTests returns the runs for the tests of the selected files that the user's -run pattern also matches. One
// -run applies to all packages, so each has its own run if a selected name also belongs to a test that is not selected.
func selectGoTests(packages []*goPackage, selected selection, only nameFilter, userPattern string) []goBatch {
	var (
		batches  []goBatch
		merged   goBatch
		patterns []string
		wanted   = map[string]bool{}
		declared = map[string]int{}
		narrowed []string
	)
	only = topLevelTests(only)
	for _, p := range packages {
		if !slices.ContainsFunc(p.files(), selected.includes) {
			continue
		}
		whole, partial := p.selectTests(selected, only)
		for name := range p.functions {
			isWhole := inSorted(whole, name)
			if _, isPartial := partial[name]; isWhole || isPartial {
				wanted[name] = true
			}
			if declared[name]++; !isWhole {
				narrowed = append(narrowed, name)
			}
		}
		// A package is built even if nothing in it matches, since a file that does not parse may hide its tests.
		pattern := goPattern(whole, partial, userPattern)
		batches = append(batches, goBatch{[]string{p.ImportPath}, pattern})
		merged.packages, patterns = append(merged.packages, p.ImportPath), append(patterns, pattern)
	}
	clash := slices.ContainsFunc(narrowed, func(name string) bool { return wanted[name] && declared[name] > 1 })
	// Linux allows 128 KiB in one argument.
	merged.pattern = strings.Join(patterns, "|")
	if len(batches) < 2 || len(merged.pattern) > 100<<10 || clash {
		return batches
	}
	return []goBatch{merged}
}

// topLevelTests replaces the name of each subtest by that of its function.
func topLevelTests(only nameFilter) nameFilter {
	names := make([]string, len(only.Names))
	for i, name := range only.Names {
		names[i], _, _ = strings.Cut(name, "/")
	}
	slices.Sort(names)
	return nameFilter{only.Files, names}
}

// selectTests returns the functions to run whole, and the methods to run of each suite that is selected in part.
func (p *goPackage) selectTests(selected selection, only nameFilter) (whole []string, partial map[string][]string) {
	p.load()
	partial = map[string][]string{}
	methods := slices.Sorted(maps.Keys(p.methods))
	for _, name := range slices.Sorted(maps.Keys(p.functions)) {
		f := p.functions[name]
		var in []string
		isWanted := func(file string) bool { return selected[file] && only.allows(file, name) }
		all := isWanted(f.file)
		if f.mentions != nil {
			for _, method := range methods {
				if file := p.methodFile(f, method); isWanted(file) {
					in = append(in, method)
				} else if file != "" {
					all = false
				}
			}
		}
		if all {
			whole = append(whole, name)
		} else if isWanted(f.file) || len(in) > 0 {
			partial[name] = in
		}
	}
	return whole, partial
}

// goPattern returns a value for -run that matches the given tests, as far as the user's pattern does.
func goPattern(whole []string, partial map[string][]string, userPattern string) string {
	var alternatives []string
	add := func(levels ...string) { alternatives = append(alternatives, strings.Join(levels, "/")) }
	for _, levels := range splitGoPattern(userPattern) {
		if names := matching(whole, levels[0]); len(names) > 0 {
			add(append([]string{exactly(names)}, levels[1:]...)...)
		}
		if len(levels) == 1 {
			levels = append(levels, "")
		}
		for _, name := range matching(slices.Sorted(maps.Keys(partial)), levels[0]) {
			add(append([]string{exactly([]string{name}), exactly(matching(partial[name], levels[1]))}, levels[2:]...)...)
		}
	}
	if len(alternatives) == 0 {
		return "^$"
	}
	return strings.Join(alternatives, "|")
}

func exactly(names []string) string { return "^(" + strings.Join(names, "|") + ")$" }

func matching(names []string, pattern string) []string {
	expression, err := regexp.Compile(pattern)
	if err != nil {
		return names
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !expression.MatchString(name) })
}

// splitGoPattern splits a value of -run as package testing does: into alternatives, and each of those into levels.
func splitGoPattern(pattern string) [][]string {
	var (
		alternatives          [][]string
		levels                []string
		from, brackets, depth int
	)
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case c == '[':
			brackets++
		case c == ']':
			brackets = max(0, brackets-1)
		case brackets > 0:
		case c == '(':
			depth++
		case c == ')':
			depth--
		case depth == 0 && (c == '/' || c == '|'):
			levels, from = append(levels, pattern[from:i]), i+1
			if c == '|' {
				alternatives, levels = append(alternatives, levels), nil
			}
		}
	}
	return append(alternatives, append(levels, pattern[from:]))
}
