package config

import (
	"slices"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
)

// HookScripts returns the files that a hook or a command in git's config runs: absolute, from ~, or relative to
// the top of the checkout. A path that begins with a variable is tried from the top and from each of dirs.
func HookScripts(text string, dirs []string) []string {
	s := scripts{guesses: append([]string{"."}, dirs...)}
	s.scan(text, ".")
	slices.Sort(s.globs)
	return slices.Compact(s.globs)
}

// HookManagerFiles are the files in which pre-commit and lefthook name commands.
func HookManagerFiles() []string {
	return []string{".pre-commit-config.yaml", ".pre-commit-config.yml", "lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml", ".config/lefthook.yml"}
}

// HookManagerCommands returns the commands in one of the HookManagerFiles.
func HookManagerCommands(content []byte) []string {
	file, err := parser.ParseBytes(content, 0)
	if err != nil {
		return nil // The hook manager cannot read it either.
	}
	var found hookCommands
	for _, document := range file.Docs {
		ast.Walk(&found, document)
	}
	return found
}

type hookCommands []string

func (c *hookCommands) Visit(node ast.Node) ast.Visitor {
	if pair, ok := node.(*ast.MappingValueNode); ok && slices.Contains([]string{"entry", "run"}, pair.Key.GetToken().Value) {
		switch value := pair.Value.(type) {
		case *ast.StringNode:
			*c = append(*c, value.Value)
		case *ast.LiteralNode:
			*c = append(*c, value.Value.Value)
		}
	}
	return c
}
