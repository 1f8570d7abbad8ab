package gitexec

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

// killGitOnce returns the repository opened anew, with a git that, when first asked for verb, runs script and is killed.
func (f *fixture) killGitOnce(verb, script string) *fixture {
	bin := f.t.TempDir()
	wrapper := fmt.Sprintf("#!/bin/sh\ncase \"$*\" in *%q*) if mkdir %q 2>/dev/null; then %s\nkill -9 $$; fi;; esac\nexec %q \"$@\"\n",
		verb, bin+"/killed", script, f.program)
	require.NoError(f.t, os.WriteFile(filepath.Join(bin, "git"), []byte(wrapper), 0o700))
	f.t.Cleanup(func() { assert.DirExists(f.t, bin+"/killed") })
	f.t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	return openFixture(f.t, f.Root)
}

func TestAKilledGitLosesNoWorkAndLeavesNoLock(t *testing.T) {
	for verb, script := range map[string]string{
		"cat-file": ":", "pack-objects": "echo PACK", "unpack-objects": "cat >/dev/null", "check-ignore": "cat >/dev/null",
		"hash-object -w --stdin-paths": "cat >/dev/null", "hash-object -w -t tree": ":", "read-tree": ":", "checkout-index": ": >a",
		"update-ref -z": "head -c 1 >/dev/null; : >LOCK",
	} {
		t.Run(verb, func(t *testing.T) {
			f := newFixture(t, files{"a": "a"})
			f = f.killGitOnce(verb, strings.ReplaceAll(script, "LOCK", f.refLock(Branch("kept"))))
			c := f.newCopy(PoolOptions{})
			shell(t, c.Dir, "printf b >b; git add b; git commit -qm b; printf c >c")
			work, err := c.CollectWork(t.Context(), CollectOptions{})
			require.NoError(t, err)
			require.NoError(t, f.SetRefs(t.Context(), map[Ref]events.SHA{Branch("kept"): work.Head}))
			require.NoError(t, f.SwapBranch(t.Context(), trunk, f.first, work.Head))
			assert.Equal(t, files{"a": "a", "b": "b", "c": "c"}, f.content(f.trunkTip()))
			assert.Equal(t, onTrunk, f.sh(status+"; find .git -name '*.lock'"))
		})
	}
}
