package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
)

func TestProtected(t *testing.T) {
	globs := ProtectedGlobs(&events.Policy{
		Gate: events.TestGate{Command: "./a", Validate: "./b", Build: "./c", Setup: "./d", Protected: []string{"db/**"}},
		Done: []events.DoneCheck{{Command: "./e"}},
	})
	for _, name := range strings.Fields(`landfall.toml .landfall/agents/x.md .github/workflows/ci.yml .gitlab-ci.yml .ci/run CLAUDE.md a/AGENTS.md
		.claude/settings.json Makefile lib/rules.mk justfile Taskfile.yml .gitmodules a/.gitattributes
		web/.husky/pre-push lefthook-local.toml .lefthook/pre-commit/a.sh .lintstagedrc.json .overcommit.yml
		pnpm-workspace.yaml .pnpmfile.cjs .yarn/releases/yarn.cjs a b c d e db/schema.sql
		pytest.ini a/.pytest.ini pytest.toml .coveragerc .flake8 ruff.toml mypy.ini .pylintrc jest.config.js web/vitest.e2e.config.ts
		vitest.workspace.json .mocharc.yml test/mocha.opts .eslintrc eslint.config.mjs biome.json .nycrc .c8rc.json .golangci.yml
		clippy.toml .config/nextest.toml .rspec .rubocop_todo.yml phpunit.xml.dist`) {
		assert.True(t, matches(globs, name), name)
	}
	for _, name := range strings.Fields("main.go README.md package.json go.mod .gitignore .github/FUNDING.yml conftest.py tsconfig.json pyproject.toml vite.config.ts") {
		assert.False(t, matches(globs, name), name)
	}
}

// These commands run with the operator's credentials, so an agent's edit to one of their scripts must wait for a person.
func TestScriptsOfReleaseAndNotificationsAreProtected(t *testing.T) {
	file := mustParse(t, minimal+`
[release]
deploy = "./ops/deploy.sh"
smoke = "python3 ops/smoke.py"
rollback = 'cd ops && sh rollback.sh "$LANDFALL_PREVIOUS_SHA"'
[notifications]
command = 'node ops/notify.js "$LANDFALL_SUMMARY"'
`)
	globs := ProtectedGlobs(&file.Policy)
	for _, name := range strings.Fields("ops/deploy.sh ops/smoke.py ops/rollback.sh ops/notify.js") {
		assert.True(t, matches(globs, name), name)
	}
	assert.False(t, matches(globs, "ops/notes.txt"))
}

func TestScriptsOfACommand(t *testing.T) {
	for command, want := range map[string]string{
		"go test ./... && /usr/bin/true":                  "",
		"CI=1 ./scripts/test.sh unit | tee out/log":       "scripts/test.sh",
		"bash -eo pipefail 'my tests.sh' tests/a.sh":      "my tests.sh",
		`sh -ec "python3.12 -W error tools/check.py"`:     "tools/check.py",
		". ./env.sh; timeout 60 env A=b node run.mjs":     "env.sh|run.mjs",
		"uv run --with rich python check.py":              "check.py",
		"cd web && ./check":                               "check|web/check",
		`"$PWD/ci/run" $(./list)`:                         "ci/run|list",
		"make -f ci.make test":                            "ci.make",
		"go run ./cmd/check ./...":                        "cmd/check/*.go",
		"python -m pytest tests/test_a.py":                "",
		"uv run pytest tests/test_a.py":                   "",
		"node --test test/a.test.js; bun test a.test.ts":  "",
		`for t in tests/*.sh; do sh "$t" || exit 1; done`: "",
		"sh tests/*.sh; sh $LANDFALL_TESTS; ../outside":   "",
	} {
		var s scripts
		s.scan(command, ".")
		assert.Equal(t, want, strings.Join(s.globs, "|"), command)
	}
}

func TestScriptsOfAPackageAreProtected(t *testing.T) {
	const manifest = `{"scripts": {"test": "jest", "lint": "x"}, "version": "1"}`
	for after, want := range map[string]bool{
		`{"version": "2", "scripts": {"lint": "x", "test": "jest"}}`:              false,
		`{"scripts": {"test": "true", "lint": "x"}}`:                              true,
		`{"scripts": {"test": "true"}, "Scripts": {"test": "jest", "lint": "x"}}`: true,
		`{}`: true, `{`: true, ``: true,
	} {
		assert.Equal(t, want, SettingsChanged("web/package.json", []byte(manifest), []byte(after)), after)
	}
	assert.False(t, SettingsChanged("package.json", nil, []byte(`{"scripts": {}}`)))
	assert.False(t, SettingsChanged("other.json", []byte(manifest), nil))
}

func TestSettingsChanged(t *testing.T) {
	const (
		pyproject = "[project]\nversion = '1'\n[tool.pytest.ini_options]\naddopts = '-q'\n"
		setup     = "[metadata]\nversion = 1\n[tool:pytest]\naddopts = -q\n  -x\n"
		cargo     = "[package]\nversion = '1'\n[dependencies]\na = '1'\n"
		vite      = "export default { test: { include: ['a'] } }"
	)
	for _, c := range []struct {
		name, before, after string
		changed             bool
	}{
		{"package.json", `{"devDependencies": {"jest": "1"}}`, `{"devDependencies": {"jest": "2"}}`, false},
		{"package.json", `{}`, `{"jest": {"testPathIgnorePatterns": ["a"]}}`, true},
		{"package.json", `{"eslintConfig": {"root": true}}`, `{}`, true},

		{"pyproject.toml", pyproject, "\uFEFF[tool]\r\npytest.ini_options = {addopts = \"-q\"} # quiet\r\n[project]\r\nversion = '2'", false},
		{"pyproject.toml", "", "[tool.poetry.dependencies]\npytest = '8'\n[tool.hatch.envs.a]\ndependencies = ['b']", false},
		{"pyproject.toml", pyproject, strings.Replace(pyproject, "-q", "-k a", 1), true},
		{"pyproject.toml", pyproject, pyproject + "[tool.ruff.lint]\nignore = ['E']", true},
		{"pyproject.toml", "", "[tool.hatch.envs.a.scripts]\ntest = 'true'", true},
		{"pyproject.toml", pyproject, "", true},
		{"pyproject.toml", "", "[", true},

		{"setup.cfg", setup, "[tool:pytest]\r\n# quiet\r\naddopts=-q -x\r\n\r\n[metadata]\r\nversion = 2", false},
		{"setup.cfg", setup, setup + "[options]\ninstall_requires =\n  pytest", false},
		{"setup.cfg", setup, setup + "  -k a", true},
		{"setup.cfg", setup, setup + "  [a]\nnorecursedirs = tests", true},
		{"setup.cfg", setup, setup + "[mypy-a.*]\nignore_errors = true", true},
		{"setup.cfg", setup, setup + "[coverage:run]\nomit = *", true},
		{"setup.cfg", "", "garbage", true},

		{"Cargo.toml", cargo, strings.ReplaceAll(cargo, "1", "2") + "[[bench]]\nname = 'a'\nharness = false\n[[bin]]\nname = 'b'", false},
		{"Cargo.toml", cargo, cargo + "[lib]\ndoctest = false", true},
		{"Cargo.toml", cargo, cargo + "[[bin]]\nname = 'b'\ntest = false", true},
		{"Cargo.toml", cargo, cargo + "[[test]]\nname = 'a'", true},
		{"Cargo.toml", cargo, cargo + "[workspace.lints.clippy]\nall = 'allow'", true},
		{"Cargo.toml", "", "[package]\nautotests = false", true},

		{"vite.config.ts", "export default {}", "// Not for a test.\nexport default { base: '/latest' }", false},
		{"vite.config.ts", vite, "export default {\n  test: {\n    include: [\"a\"],\n  },\n};\n", false},
		{"vite.config.ts", vite, strings.Replace(vite, "'a'", "'b'", 1), true},
		{"vite.config.mjs", "", vite, true},
		{"vite.config.js", "", "'", true},
	} {
		assert.True(t, matches(SettingsFiles(), "a/"+c.name), c.name)
		assert.Equal(t, c.changed, SettingsChanged("a/"+c.name, []byte(c.before), []byte(c.after)), "%s: %s", c.name, c.after)
	}
}
