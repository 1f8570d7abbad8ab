package config

import (
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAPathSetFollowsLinks(t *testing.T) {
	set := NewPathSet([]string{"**/{CLAUDE,AGENTS}.md", "{.github/workflows,ops}/**", "**/.cargo/config", "src/**/*.sql", "ci/run.sh"})
	set.FollowSymlinks([]Symlink{
		{Path: "meta/workflows", Target: "flows [v2]"},
		{Path: ".github", Target: "meta"},
		{Path: "pkg/CLAUDE.md", Target: "docs/v2/agents.md", Via: []string{"docs", "docs/current", "docs/v2"}},
		{Path: "src/shared", Target: "lib"},
		{Path: "src/logo.png", Target: "assets/logo.png"},
		{Path: "README.md", Target: "docs/intro.md", Via: []string{"docs/old"}},
		{Path: "tests/self", Target: "."},
		{Path: "ops/again", Target: "ops"},
	})
	for _, name := range []string{"flows [v2]/ci.yml", "meta/workflows", "docs/v2/agents.md", "lib/a/b.sql"} {
		assert.True(t, set.Has(name, false), name)
	}
	for _, name := range strings.Fields("meta/FUNDING.yml lib/a.go assets/logo.png docs/intro.md main.go ci a/.cargo") {
		assert.False(t, set.Has(name, false), name)
	}
	for name, want := range map[string]bool{
		".github": true, "meta": true, "docs/current": true, "ci": true, "a/.cargo": true, "docs/old": false, "tests/self": false, "vendor/lib": false,
	} {
		assert.Equal(t, want, set.Has(name, true), "a link at %s", name)
	}
}

func TestWithoutLinksAPathSetMatchesLikeItsGlobs(t *testing.T) {
	segments := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "*", "**", "{a,b/c}", "{,.}a", "[a,]", `\{`}), 1, 4)
	names := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", ".a", "{"}), 1, 4)
	rapid.Check(t, func(t *rapid.T) {
		glob, name := strings.Join(segments.Draw(t, "glob"), "/"), strings.Join(names.Draw(t, "name"), "/")
		// The two differ only on whether a/** holds for a itself.
		if has := NewPathSet([]string{glob}).Has(name, false); !has || !strings.HasSuffix(glob, "**") {
			require.Equal(t, doublestar.MatchUnvalidated(glob, name), has)
		}
	})
}

func TestHookScripts(t *testing.T) {
	for text, want := range map[string]string{
		"#!/bin/sh\nnpx lint-staged\nexec ./tools/check \"$@\"": "tools/check",
		`"$(git rev-parse --show-toplevel)/tools/check"`:        "/r/hooks/tools/check tools/check",
		`. "$(dirname "$0")/../lib.sh"`:                         "../lib.sh /r/lib.sh",
		`cd "$ROOT/web" && node lint.js`:                        "/r/hooks/web/lint.js lint.js web/lint.js",
		`python3 /r/clean.py %f; sh ~/r/a; "$HOME/r/b"`:         "/r/clean.py ~/r/a ~/r/b",
	} {
		assert.Equal(t, want, strings.Join(HookScripts(text, []string{"/r/hooks"}), " "), text)
	}
}

func TestHookManagers(t *testing.T) {
	const lefthook = "pre-commit:\n  commands:\n    a:\n      run: ./a {staged_files}\n    b:\n      glob: '*.go'\n      run: |\n        sh b\n"
	assert.Equal(t, []string{"./a {staged_files}", "sh b\n"}, HookManagerCommands([]byte(lefthook)))
	for _, odd := range []string{"", "# comment", "run:", "---\n---\n", "? \n: a", "{", "- \n- &a\n- !!str"} {
		assert.Empty(t, HookManagerCommands([]byte(odd)), odd)
	}
	assert.True(t, SettingsChanged("package.json", []byte(`{}`), []byte(`{"simple-git-hooks": {"pre-commit": "sh x"}}`)))
}
