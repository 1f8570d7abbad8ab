package gitexec

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnUnfinishedOperationIsNamedByTheCommandThatContinuesIt(t *testing.T) {
	t.Parallel()
	const diverged = `git switch -qc rival; echo rival >a; git commit -qam rival; git switch -q -; echo ours >a; git commit -qam ours; `
	for script, want := range map[string]string{
		"":                           "",
		"git merge rival":            "merge",
		"git rebase rival":           "rebase",
		"git rebase --apply rival":   "rebase",
		"git cherry-pick rival":      "cherry-pick",
		"git revert --no-edit rival": "revert",
		"git bisect start":           "bisect",
		"git format-patch -1 --stdout rival | git am":                  "am",
		"GIT_SEQUENCE_EDITOR='echo merge rival >' git rebase -qi HEAD": "rebase",
	} {
		f := newFixture(t, files{"a": "a\n"})
		f.sh(diverged + "{ :; " + script + "\n} || :")
		assert.Equal(t, want, unfinishedOperation(f.worktrees()[0].has), "the operator's checkout after %q", script)
	}
}
