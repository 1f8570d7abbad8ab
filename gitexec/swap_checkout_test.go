package gitexec

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withBump returns a repository with a submodule, and a function that lands a newer commit of the submodule.
func withBump(t *testing.T) (*fixture, func()) {
	t.Helper()
	library, f := newFixture(t, files{"lib.c": "one", "other": "x"}), newFixture(t, files{"a": "a"})
	f.sh(fmt.Sprintf("git -c protocol.file.allow=always submodule -q add %q lib; git commit -qm sub", library.Root))
	newer := Entry{ModeSubmodule, library.land(files{"lib.c": "two"})}
	return f, func() {
		from := f.trunkTip()
		tree := must(f.EditTree(t.Context(), f.commit(from, files{"a": "b"}), map[string]Entry{"lib": newer}))
		require.NoError(t, f.SwapBranch(t.Context(), trunk, from, must(f.CommitTree(t.Context(), tree, "bump", from))))
	}
}

func TestASubmoduleFollowsItsBump(t *testing.T) {
	t.Parallel()
	f, bump := withBump(t)
	f.sh("printf mine >lib/other")
	bump()
	assert.Empty(t, f.behind())
	assert.Equal(t, "btwomine", f.sh("git status --porcelain --ignore-submodules=dirty; cat a lib/lib.c lib/other"))
}

func TestWorkInABumpedSubmoduleKeepsTheCheckoutOnItsSideBranch(t *testing.T) {
	t.Parallel()
	for name, work := range (files{"edit": "true", "commit": "git -C lib commit -qam mine"}) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, bump := withBump(t)
			f.sh("printf mine >lib/lib.c; " + work)
			bump()
			assert.Len(t, f.behind(), 1)
			assert.Equal(t, "amine", f.sh("git status --porcelain --ignore-submodules; cat a lib/lib.c"))

			f.sh("git -C lib reset -q --hard; git submodule -q update")
			must(f.Sync(t.Context(), trunk))
			assert.Empty(t, f.behind())
			assert.Equal(t, "btwo", f.sh("git status --porcelain; cat a lib/lib.c"))
		})
	}
}

// finishSwitch is the last step of a `git switch` that had read the branch before it moved.
const finishSwitch = "git symbolic-ref HEAD refs/heads/" + trunk

func TestAStaleIndexFromASwitchDuringASwapIsFixed(t *testing.T) {
	t.Parallel()
	for name, next := range map[string]func(*fixture){
		"poll":    func(f *fixture) { assert.Empty(f.t, must(f.CheckoutStatus(f.t.Context(), trunk)).Behind) },
		"landing": func(f *fixture) { f.land(files{"c": "c"}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, files{"a": "a", "b": "b"})
			f.sh("git switch -qc feature; printf mine >b")
			f.land(files{"a": "landed", "new/file": "new"})
			f.sh(finishSwitch)
			next(f)
			assert.Equal(t, "## "+trunk+"\n M b\nlandednewmine", f.sh("git status --short --branch; cat a new/file b"))
		})
	}
}

func TestAStagedUndoIsNotMistakenForAStaleIndex(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	f.sh("git switch -qc feature")
	f.land(files{"a": "landed"})
	f.sh("git switch -q " + trunk + "; git checkout -q feature -- a")
	later := time.Now().Add(time.Second) // the file system's clock may not have ticked
	require.NoError(t, os.Chtimes(filepath.Join(f.Root, "a"), later, later))
	require.NoError(t, f.Recover(t.Context(), trunk))
	assert.Equal(t, "M  a\na", f.sh("git status --short; cat a"))
}
