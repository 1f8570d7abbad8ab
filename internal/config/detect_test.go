package config

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

type files map[string]string

func (f files) fs() fstest.MapFS {
	root := fstest.MapFS{}
	for name, content := range f {
		root[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return root
}

func installed(programs ...string) func(string) (string, error) {
	return func(name string) (string, error) {
		if slices.Contains(programs, name) {
			return name, nil
		}
		return "", exec.ErrNotFound
	}
}

func TestDetect(t *testing.T) {
	const manifest, pytest = `{"scripts": {"test": "vitest"}}`, ". .venv/bin/activate && python -m pytest -q"
	for _, c := range []struct {
		files                files
		project, gate, setup string
	}{
		{files{"go.mod": "", "package.json": manifest, "Makefile": "test:"}, "Go", "go test ./...", ""},
		{files{"Cargo.toml": ""}, "Rust", "cargo test --workspace", ""},
		{files{"package.json": manifest, "package-lock.json": ""}, "Node (npm)", "CI=true npm test", "npm ci"},
		{files{"package.json": manifest}, "Node (npm)", "CI=true npm test", "--no-package-lock"},
		{files{"package.json": manifest, "pnpm-lock.yaml": ""}, "Node (pnpm)", "CI=true pnpm test", "--frozen-lockfile"},
		{files{"package.json": manifest, "yarn.lock": "__metadata:"}, "Node (yarn)", "CI=true yarn test", "--immutable"},
		{files{"package.json": manifest, "yarn.lock": ""}, "Node (yarn)", "CI=true yarn test", "--frozen-lockfile --mutex"},
		{files{"package.json": "{}", "pyproject.toml": "", "uv.lock": ""}, "Python (uv)", pytest, "uv sync"},
		{files{"pyproject.toml": "", "uv.lock": "version = 1\nconflicts = [[]]"}, "Python (uv)", pytest, "--all-packages &&"},
		{files{"setup.py": ""}, "Python", pytest, "-e . && find . -type d -name '*.egg-info'"},
		{files{"pyproject.toml": "[tool.poetry]"}, "Python (Poetry)", pytest, "poetry install"},
		{files{"pyproject.toml": "[project]\n[project.optional-dependencies]\ndocs = []\ntest = []"}, "Python", pytest, "-e '.[test]'"},
		{files{"Makefile": "test := 1\nall check: lib\n"}, "Make", "make check", ""},
	} {
		d := Detect(c.files.fs(), installed("gemini", "codex"), "trunk")
		assert.Equal(t, c.project, d.Project)
		assert.Empty(t, d.Missing())
		f := mustParse(t, string(d.Render()))
		assert.Equal(t, []string{"trunk", c.gate, "codex"}, []string{f.Base, f.Gate.Command, string(f.Worker.Bridge)})
		assert.Contains(t, f.Gate.Setup, c.setup)
		assert.True(t, f.Gate.Setup == "" || len(f.Gate.Keep) == 0, "an install that is kept goes stale")
	}
}

func TestOverrides(t *testing.T) {
	d := Detect(files{".backlog/config.yml": ""}.fs(), installed("claude"), "")
	d.Gate, d.Command = "a \"b\" \\ 'c'\n<d> \x7f\x1b é", "./agent"
	f := mustParse(t, string(d.Render()))
	assert.Equal(t, d.Gate, f.Gate.Command)
	assert.Equal(t, events.BridgeCommand, f.Worker.Bridge)
	assert.Equal(t, events.Board{Kind: events.BoardBacklog, Path: ".backlog"}, f.Board)
}

func TestARenderedFileFailsOnlyOnTheMissingKeys(t *testing.T) {
	placeholder := files{"package.json": `{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}`}
	for want, d := range map[string]Detected{
		"gate.command worker.bridge": Detect(placeholder.fs(), installed(), "main"),
		"worker.command":             {Gate: "x", Bridge: events.BridgeCommand},
	} {
		assert.Equal(t, strings.Fields(want), d.Missing())
		_, err := Parse(d.Render())
		require.Error(t, err)
		causes := strings.Split(err.Error(), "\n")
		require.Len(t, causes, len(d.Missing()))
		for i, key := range d.Missing() {
			assert.Regexp(t, `^landfall.toml:\d+: `+key+" is not set$", causes[i])
		}
	}
}

func TestGoBuildTellsAFailureFromABrokenBuild(t *testing.T) {
	const header = "package a\nimport \"testing\"\n"
	for test, builds := range map[string]bool{"func TestA(t *testing.T) { t.Fail() }": true, "func TestA(t *testing.T) { missing() }": false} {
		project, dir := files{"go.mod": "module a\ngo 1.21\n", "a_test.go": header + test}.fs(), t.TempDir()
		require.NoError(t, os.CopyFS(dir, project))
		passes := func(command string) bool {
			cmd := exec.CommandContext(t.Context(), "sh", "-c", command)
			cmd.Dir = dir
			return cmd.Run() == nil
		}
		d := Detect(project, installed(), "")
		assert.False(t, passes(d.Gate))
		assert.Equal(t, builds, passes(d.Build))
	}
}
