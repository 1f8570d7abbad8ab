package gitexec

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheCommitHookRunsInACopyAsGitWouldRunIt(t *testing.T) {
	const script = `hook() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\n%s\n' "${2:-cat \"\$1\"}" >"$1"; chmod +x "$1"; }; `
	const commit = "; git add -A; git commit -qm hook --no-verify"
	for name, c := range map[string]struct{ setUp, name string }{
		"none":                  {"hook .git/hooks/commit-msg.sample; hook .git/hooks/pre-commit", ""},
		"not executable":        {"hook .git/hooks/commit-msg; chmod -x .git/hooks/commit-msg", ""},
		"turned off":            {"hook .githooks/commit-msg" + commit + "; git config core.hooksPath /dev/null", ""},
		"Husky without one":     {"hook .husky/_/commit-msg; git config core.hooksPath .husky/_", ""},
		"in the git folder":     {`hook .git/hooks/commit-msg '. "$(dirname "$0")/lib.sh"'; hook .git/hooks/lib.sh`, ".git/hooks/commit-msg"},
		"a link to a script":    {`hook tools/lint '"$(dirname "$(readlink "$0")")/more" "$1"'; hook tools/more` + commit + "; mkdir -p .git/hooks; ln -s ../../tools/lint .git/hooks/commit-msg", ".git/hooks/commit-msg"},
		"a folder with a space": {`hook "my hooks/commit-msg"; git config core.hooksPath "my hooks"`, "my hooks/commit-msg"},
		"Husky":                 {"hook .husky/commit-msg" + commit + `; hook .husky/_/commit-msg '. "$(dirname "$0")/h"'; hook .husky/_/h 'sh .husky/commit-msg "$1"'; git config core.hooksPath .husky/_`, ".husky/_/commit-msg"},
		"Husky, not installed":  {`hook .husky/commit-msg '. "$(dirname "$0")/_/husky.sh"; cat "$1"'` + commit, ".husky/commit-msg"},
		"committed, not set up": {"hook .githooks/commit-msg" + commit, ".githooks/commit-msg"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, files{"a": "1"})
			f.sh(script + c.setUp + "; mkdir -p .git/hooks; echo token | tee .git/hooks/pre-push >.git/hooks/token.env")
			hook := must(f.CommitHook(t.Context(), f.trunkTip()))
			require.Equal(t, c.name, hook.Name)
			require.Equal(t, c.name != "", hook.Exists())
			if hook.Exists() {
				copied := f.newCopy(PoolOptions{})
				f.reset(copied, f.trunkTip())
				require.NoError(t, copied.InstallHook(hook, "the message"))
				assert.Equal(t, "the message", shell(t, copied.Dir, hook.Command()))
				assert.NoFileExists(t, copied.Dir+"/.git/hooks/pre-push")
				assert.NoFileExists(t, copied.Dir+"/.git/hooks/token.env")
			}
		})
	}
}
