package config

import (
	"bytes"
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2"

	"landfall/internal/source"
)

// toolSettingsGlobs match the files that hold only the settings of a test runner, a coverage tool or a linter.
var toolSettingsGlobs = []string{
	"**/{,.}pytest.{ini,toml}", "**/{tox.toml,.coveragerc,.coveragerc.toml,.flake8,.bandit,pyrightconfig.json,ty.toml}",
	"**/{,.}{ruff.toml,mypy.ini,pylintrc,pylintrc.toml}",

	"**/{jest,vitest}{,.*}.config.*", "**/{ava,nyc,c8,playwright,cypress,eslint,stylelint,prettier,xo}.config.*",
	"**/vitest.{workspace,projects}.*", "**/{karma.conf.*,mocha.opts,node.config.json,bunfig.toml}", "**/spec/support/jasmine.*",
	"**/.{mocha,tap,nyc,c8,eslint,oxlint,stylelint,prettier,jshint}rc{,.*}", "**/.{eslint,stylelint,prettier}ignore",
	"**/{,.}biome.{json,jsonc}", "**/tslint.json",

	"**/{.golangci.*,.testcoverage.*,staticcheck.conf,revive.toml}",
	"**/{,.}{clippy,rustfmt,tarpaulin}.toml", "**/.config/nextest.toml",

	"**/{.rspec,.simplecov,.rubocop*.yml,.standard.yml}",
	"**/{phpunit,phpcs,.phpcs,psalm}{.xml,.xml.dist,.dist.xml}", "**/phpstan{,-baseline,.dist}.neon{,.dist}",
	"**/{junit-platform.properties,checkstyle.xml,detekt.yml,.swiftlint.yml,.clang-tidy,.credo.exs,analysis_options.yaml,*.runsettings}",
	"**/{.shellcheckrc,.yamllint,.yamllint.yml,.yamllint.yaml}", "{,.,.github/}codecov.{yml,yaml}",
}

// sections holds the protected parts of a file by name, each in a form that does not depend on the file's layout.
type sections map[string]string

// A sectionReader returns the protected sections of a file. It fails if it cannot parse the file.
type sectionReader func(content []byte) (_ sections, ok bool)

const viteConfig = "vite.config.*"

// sectionReaders are listed by the name of their file.
var sectionReaders = map[string]sectionReader{
	"package.json": packageSections, "pyproject.toml": pyprojectSections, "setup.cfg": setupSections, "Cargo.toml": cargoSections,
}

// SettingsFiles returns globs of the files in which only some sections are protected.
func SettingsFiles() (globs []string) {
	for _, name := range append(slices.Sorted(maps.Keys(sectionReaders)), viteConfig) {
		globs = append(globs, "**/"+name)
	}
	return globs
}

// SettingsChanged reports whether a protected section of such a file differs. Name is the file's base name or path, or
// its glob in SettingsFiles. Content is nil where the file does not exist. What cannot be read counts as changed.
func SettingsChanged(name string, before, after []byte) bool {
	name = path.Base(name)
	if bytes.Equal(before, after) {
		return false
	}
	if doublestar.MatchUnvalidated(viteConfig, name) {
		return viteTestsChanged(before, after)
	}
	read := sectionReaders[name]
	if read == nil {
		return false
	}
	a, okA := read(bytes.TrimPrefix(before, []byte("\uFEFF")))
	b, okB := read(bytes.TrimPrefix(after, []byte("\uFEFF")))
	return !okA || !okB || !maps.Equal(a, b)
}

// viteTestsChanged protects the whole of a Vite config that mentions tests, since any of its code can affect them.
func viteTestsChanged(before, after []byte) bool {
	a, okA := source.Tokens("vite.config.ts", before)
	b, okB := source.Tokens("vite.config.ts", after)
	mentionsTests := func(token string) bool {
		return token == "test" || token == `"test"` || strings.HasPrefix(token, `"vitest`)
	}
	a, b = withoutLayout(a), withoutLayout(b)
	return !okA || !okB || slices.ContainsFunc(slices.Concat(a, b), mentionsTests) && !slices.Equal(a, b)
}

// withoutLayout removes from JavaScript what formatters differ on: semicolons, trailing commas and the kind of quotes.
func withoutLayout(tokens []string) (kept []string) {
	for i, token := range tokens {
		isTrailing := token == "," && i+1 < len(tokens) && strings.Contains(")]}", tokens[i+1])
		if strings.HasPrefix(token, "'") {
			token = `"` + token[1:len(token)-1] + `"`
		}
		if token != ";" && !isTrailing {
			kept = append(kept, token)
		}
	}
	return kept
}

// A table is an object of JSON or a table of TOML, whose values may be of any type.
type table = map[string]any

// add records the values of some keys of a table. An empty table counts as absent.
func (s sections) add(prefix string, t table, keys ...string) (ok bool) {
	for _, key := range keys {
		if value := t[key]; value != nil && !reflect.DeepEqual(value, table{}) {
			text, err := json.Marshal(value) // This sorts the keys.
			if err != nil {
				return false
			}
			s[prefix+key] = string(text)
		}
	}
	return true
}

func subtable(t table, key string) table {
	sub, _ := t[key].(table)
	return sub
}

// packageKeys are the keys of package.json that name commands, or hold the settings of a test runner or a linter.
var packageKeys = []string{
	"scripts", "husky", "simple-git-hooks", "lint-staged", "nano-staged", "pre-commit", "gitHooks", "commitlint", "wireit",
	"jest", "jest-junit", "mocha", "vitest", "ava", "tap", "jasmine", "nyc", "c8", "tsd",
	"eslintConfig", "eslintIgnore", "xo", "standard", "ts-standard", "stylelint", "prettier", "jshintConfig",
}

func packageSections(content []byte) (_ sections, ok bool) {
	// Decode into a map, because a struct field would also match "Scripts", which npm does not read.
	var manifest table
	if len(content) > 0 && json.Unmarshal(content, &manifest) != nil {
		return nil, false
	}
	s := sections{}
	return s, s.add("", manifest, packageKeys...)
}

// pythonTools are the test runners, linters and task runners that read pyproject.toml or setup.cfg.
var pythonTools = []string{
	"pytest", "pytest_env", "coverage", "tox", "testenv", "nosetests", "poe", "taskipy",
	"ruff", "flake8", "pylint", "pycodestyle", "pydocstyle", "bandit", "black", "isort",
	"mypy", "pyright", "basedpyright", "ty", "pyrefly",
}

func pyprojectSections(content []byte) (_ sections, ok bool) {
	var project table
	if toml.Unmarshal(content, &project) != nil {
		return nil, false
	}
	s, tools := sections{}, subtable(project, "tool")
	ok = s.add("", tools, pythonTools...) && s.add("pdm.", subtable(tools, "pdm"), "scripts")
	environments := subtable(subtable(tools, "hatch"), "envs")
	for name := range environments {
		ok = ok && s.add("hatch."+name+".", subtable(environments, name), "scripts", "extra-scripts", "default-args", "extra-args")
	}
	return s, ok
}

// setupSections reads sections such as [tool:pytest], [coverage:run] and [mypy-a.b], with one entry for each key.
func setupSections(content []byte) (_ sections, ok bool) {
	s := sections{}
	values := map[string][]string{}
	section, key, keyIndent := "", "", 0
	for line := range strings.Lines(strings.ReplaceAll(string(content), "\r", "\n")) {
		text := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		switch separator := strings.IndexAny(text, "=:"); {
		case text == "" || text[0] == '#' || text[0] == ';':
		case key != "" && indent > keyIndent:
			values[key] = append(values[key], text)
		case text[0] == '[' && strings.Contains(text, "]"):
			section, key = strings.TrimSpace(text[1:strings.LastIndex(text, "]")]), ""
		case section == "" || separator < 0:
			return nil, false
		default:
			key, keyIndent = section+"\n"+strings.TrimSpace(text[:separator]), indent
			values[key] = append(values[key], text[separator+1:])
		}
	}
	for key, lines := range values {
		tool := strings.TrimPrefix(key, "tool:")
		if tool = tool[:strings.IndexAny(tool, ":.-\n")]; tool == "DEFAULT" || slices.Contains(pythonTools, tool) {
			s[key] = strings.Join(strings.Fields(strings.Join(lines, " ")), " ")
		}
	}
	return s, true
}

// cargoSections reads the lints, and the keys that decide which tests are built and run.
func cargoSections(content []byte) (_ sections, ok bool) {
	var manifest table
	if toml.Unmarshal(content, &manifest) != nil {
		return nil, false
	}
	s := sections{}
	targetKeys := []string{"test", "doctest", "harness"}
	ok = s.add("", manifest, "lints", "test") &&
		s.add("workspace.", subtable(manifest, "workspace"), "lints", "default-members") &&
		s.add("package.", subtable(manifest, "package"), "autotests") &&
		s.add("profile.", subtable(manifest, "profile"), "test") &&
		s.add("lib.", subtable(manifest, "lib"), targetKeys...)
	for _, kind := range []string{"bin", "example", "bench"} {
		targets, _ := manifest[kind].([]any)
		for _, entry := range targets {
			// A benchmark or an example is no test unless it says so, and most benchmarks have no harness.
			if target, _ := entry.(table); kind == "bin" || target["test"] == true {
				name, _ := target["name"].(string)
				ok = ok && s.add(kind+"."+name+".", target, targetKeys...)
			}
		}
	}
	return s, ok
}
