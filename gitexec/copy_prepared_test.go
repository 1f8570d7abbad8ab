package gitexec

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSwitchKeepsTheSetUpAndDropsWhatRunsHaveLeft(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"src/a.py": "old", "patched": "p"})
	next := f.commit(f.first, files{"src/a.py": "new", "added/deep/b": "b"})
	c := f.newCopy(PoolOptions{Keep: []string{"target"}})
	require.NoError(t, c.Reset(t.Context(), Checkout{Head: next, Branch: "work", BaseBranch: trunk, Base: f.first}))
	shell(t, c.Dir, "mkdir deps src/__pycache__; touch deps/d src/__pycache__/a.pyc ../tmp/browser; echo edited >patched; git config my.hook on")
	prepared := must(c.Prepared())
	shell(t, c.Dir, "mkdir target; touch deps/cache left target/built ../tmp/socket; git tag left; git status")

	require.True(t, must(prepared.Switch(t.Context(), Checkout{Head: f.first, Branch: trunk})))

	assert.Equal(t, "./deps ./deps/d ./patched ./src ./src/a.py ./target ./target/built ", shell(t, c.Dir, listing))
	assert.Equal(t, "old edited on browser", shell(t, c.Dir, "echo $(cat src/a.py) $(cat patched) $(git config my.hook) $(ls ../tmp)"))
	assert.Equal(t, "refs/heads/"+trunk+" M patched", shell(t, c.Dir, "echo $(git for-each-ref --format='%(refname)') $(git status -s -uno)"))

	require.True(t, must(prepared.Switch(t.Context(), Checkout{Head: next, Branch: "work"})))
	assert.Equal(t, "new b work", shell(t, c.Dir, "echo $(cat src/a.py) $(cat added/deep/b) $(git branch --show-current)"))
	f.reset(c, f.first)
	assert.Equal(t, "./patched ./src ./src/a.py ./target ./target/built ", shell(t, c.Dir, listing))
}

func TestSwitchDeclinesWhereItWouldNotBeExact(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"src/a": "old", "other": "o"})
	next, outside := f.commit(f.first, files{"src/a": "new", "src/b": "b"}), t.TempDir()
	require.NoError(t, writeFiles(outside, files{"a": "old"}))
	for name, c := range map[string]struct{ setup, run string }{
		"a run edits a tracked file":           {run: "echo edit >other"},
		"a run edits what was installed":       {setup: "echo 1 >dep", run: "echo 22 >dep"},
		"a run deletes what was installed":     {setup: "touch dep", run: "rm dep"},
		"the set-up edits a file that differs": {setup: "echo patched >src/a"},
		"the set-up makes a file that comes":   {setup: "touch src/b"},
		"a folder leads outside":               {setup: "rm -r src; ln -s " + outside + " src"},
		"a folder of .git leads outside":       {setup: "rm -rf .git/refs; ln -s " + outside + " .git/refs"},
		"the copy is deleted":                  {run: `rm -r "$PWD"`},
	} {
		t.Run(name, func(t *testing.T) {
			work := f.newCopy(PoolOptions{})
			shell(t, work.Dir, c.setup)
			prepared := must(work.Prepared())
			shell(t, work.Dir, c.run)

			assert.False(t, must(prepared.Switch(t.Context(), Checkout{Head: next, Branch: "work"})))

			f.reset(work, next)
			assert.Equal(t, "new", shell(t, work.Dir, "cat src/a"))
			assert.Equal(t, "./a old", shell(t, outside, listing+"; cat a"))
		})
	}
}
