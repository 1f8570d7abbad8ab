package runner

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// maxRustModules bounds the files of one target, which #[path] can make circular.
const maxRustModules = 10_000

// A cargoTarget is a library, a program or a test, as cargo describes it.
type cargoTarget struct {
	Name    string   `json:"name"`
	Kind    []string `json:"kind"`
	Source  string   `json:"src_path"`
	Test    bool     `json:"test"`
	Doctest bool     `json:"doctest"`

	// modules holds the file of each module that has its own, by its path. The root module's path is "".
	modules  map[string]string
	included []string
}

func (t *cargoTarget) root() string { return resolve(t.Source) }

func (t *cargoTarget) kind() string {
	for _, kind := range []string{"bin", "test", "bench", "example", "custom-build"} {
		if slices.Contains(t.Kind, kind) {
			return kind
		}
	}
	return "lib"
}

// flag returns the flag with which cargo tests this target.
func (t *cargoTarget) flag() string {
	if t.kind() == "lib" {
		return "--lib"
	}
	return "--" + t.kind() + "=" + t.Name
}

func (t *cargoTarget) files() []string {
	t.load()
	return slices.Sorted(maps.Values(t.modules))
}

// documents returns the files that the target includes as documentation.
func (t *cargoTarget) documents() []string {
	t.load()
	return t.included
}

// onlyFile returns the root file if the target has no other, and otherwise "".
func (t *cargoTarget) onlyFile() string {
	if files := t.files(); len(files) == 1 {
		return files[0]
	}
	return ""
}

// file returns the file of the innermost module of a test such as foo::tests::x.
func (t *cargoTarget) file(test string) string {
	t.load()
	for module := strings.ReplaceAll(test, "r#", ""); ; {
		module = module[:max(0, strings.LastIndex(module, "::"))]
		if file, ok := t.modules[module]; ok {
			return file
		}
	}
}

func (t *cargoTarget) load() {
	if t.modules == nil {
		t.modules = map[string]string{}
		t.loadModule("", t.root(), filepath.Dir(t.root()))
	}
}

var (
	// rustToken matches, in this order: a comment or the start of one, the start of a raw string, a string, a character,
	// a path attribute, a module's declaration, and a brace.
	rustToken = regexp.MustCompile(`//.*|/\*|\b[bc]?r#*"|"(?s:[^"\\]|\\.)*"|'(?:[^'\\]|\\.[^']*)'|` +
		`#\[\s*path\s*=\s*"([^"]*)"|\bmod\s+(?:r#)?([\pL\pN_]+)\s*[;{]|[{}]`)
	rustCommentEdge = regexp.MustCompile(`/\*|\*/`)
	rustDocument    = regexp.MustCompile(`\bdoc\s*=\s*include_str!\(\s*"([^"]+)"`)
	// rustDoctest matches a source that may hold a doctest.
	rustDoctest = regexp.MustCompile("```|~~~|//[/!]( {5}| ?\t)|\\bdoc\\s*=")
)

// loadModule follows the declarations in a module's file. Its submodules' files are in the folder.
func (t *cargoTarget) loadModule(module, file, folder string) {
	t.modules[module] = file
	content, err := os.ReadFile(file)
	if err != nil || len(t.modules) > maxRustModules {
		return
	}
	source := string(content)
	for _, match := range rustDocument.FindAllStringSubmatch(source, -1) {
		t.included = append(t.included, resolve(filepath.Join(filepath.Dir(file), match[1])))
	}
	type scope struct{ module, folder, pathBase string }
	scopes, pathAttribute := []scope{{module, folder, filepath.Dir(file)}}, ""
	for {
		at := rustToken.FindStringSubmatchIndex(source)
		if at == nil {
			return
		}
		token, rest, outer := source[at[0]:at[1]], source[at[1]:], scopes[len(scopes)-1]
		switch {
		case at[2] >= 0:
			pathAttribute = source[at[2]:at[3]]
		case at[4] >= 0:
			name := source[at[4]:at[5]]
			inner := scope{module: strings.TrimPrefix(outer.module+"::"+name, "::"), folder: filepath.Join(outer.folder, name)}
			if pathAttribute != "" {
				inner.folder = filepath.Join(outer.pathBase, pathAttribute)
			}
			if inner.pathBase = inner.folder; strings.HasSuffix(token, "{") {
				scopes = append(scopes, inner)
			} else {
				t.loadSubmodule(inner.module, inner.folder, pathAttribute != "")
			}
			pathAttribute = ""
		case token == "{":
			scopes = append(scopes, outer)
		case token == "}":
			scopes = scopes[:max(1, len(scopes)-1)]
		case token == "/*":
			rest = afterRustComment(rest)
		case strings.ContainsAny(token[:1], "bcr"):
			_, rest, _ = strings.Cut(rest, `"`+strings.Repeat("#", strings.Count(token, "#")))
		}
		source = rest
	}
}

// loadSubmodule loads PATH.rs or PATH/mod.rs or, for a module with a path attribute, PATH itself.
func (t *cargoTarget) loadSubmodule(module, path string, isExact bool) {
	candidates, folder := []string{path + ".rs", filepath.Join(path, "mod.rs")}, path
	if isExact {
		candidates, folder = []string{path}, filepath.Dir(path)
	}
	for _, file := range candidates {
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			t.loadModule(module, resolve(file), folder)
			return
		}
	}
}

// afterRustComment returns what follows the block comment that has just begun. Block comments nest.
func afterRustComment(source string) string {
	for depth := 1; depth > 0; {
		at := rustCommentEdge.FindStringIndex(source)
		if at == nil {
			return ""
		}
		if depth--; source[at[0]] == '/' {
			depth += 2
		}
		source = source[at[1]:]
	}
	return source
}
