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
		pnpm-workspace.yaml .pnpmfile.cjs .yarn/releases/yarn.cjs a b c d e db/schema.sql`) {
		assert.True(t, matches(globs, name), name)
	}
	for _, name := range strings.Fields("main.go README.md package.json go.mod .gitignore .github/FUNDING.yml") {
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

func TestScriptsChanged(t *testing.T) {
	const manifest = `{"scripts": {"test": "jest", "lint": "x"}, "version": "1"}`
	for after, want := range map[string]bool{
		`{"version": "2", "scripts": {"lint": "x", "test": "jest"}}`:              false,
		`{"scripts": {"test": "true", "lint": "x"}}`:                              true,
		`{"scripts": {"test": "true"}, "Scripts": {"test": "jest", "lint": "x"}}`: true,
		`{}`: true, `{`: true, ``: true,
	} {
		assert.Equal(t, want, ScriptsChanged("web/package.json", []byte(manifest), []byte(after)), after)
	}
	assert.False(t, ScriptsChanged("package.json", nil, []byte(`{"scripts": {}}`)))
	assert.False(t, ScriptsChanged("other.json", []byte(manifest), nil))
}
