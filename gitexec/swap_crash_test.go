package gitexec

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

// The test binary is also the process that gets killed in the middle of a swap.
func init() {
	if to := os.Getenv("GITEXEC_TEST_SWAP_TO"); to != "" {
		ctx := context.Background()
		repo := must(Open(ctx, "."))
		fmt.Println(repo.SwapBranch(ctx, trunk, must(repo.Resolve(ctx, trunk)), events.SHA(to)))
		os.Exit(0)
	}
}

// crashSwap swaps in a process whose git, when first asked for verb, runs script and kills that process.
func (f *fixture) crashSwap(to events.SHA, verb, script string) {
	bin := f.t.TempDir()
	wrapper := fmt.Sprintf("#!/bin/sh\nreal=%q\ncase \"$*\" in *%q*) %s\nkill -9 $PPID; exit 1;; esac\nexec \"$real\" \"$@\"\n", f.program, verb, script)
	require.NoError(f.t, os.WriteFile(filepath.Join(bin, "git"), []byte(wrapper), 0o700))
	cmd := exec.Command(must(os.Executable()))
	cmd.Dir, cmd.Env = f.Root, append(os.Environ(), "GITEXEC_TEST_SWAP_TO="+string(to), "PATH="+bin+":"+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	require.ErrorContains(f.t, err, "killed", "%s", out)
}

func TestRecoverFinishesAKilledSwap(t *testing.T) {
	const finish = `"$real" "$@"`
	for name, c := range map[string]struct {
		verb, script string
		landed       bool
	}{
		"before stepping aside": {"update-ref -z", ":", false},
		"before the swap":       {"update-ref -m", ":", false},
		"holding the ref":       {"update-ref -m", `for a; do to=$from; from=$a; done; echo $to >$lock`, false},
		"after the swap":        {"update-ref -m", finish, true},
		"before the files":      {"read-tree", ":", true},
		"amid the files":        {"read-tree", `touch "$GIT_INDEX_FILE.lock"; rm gone dir/x; rmdir dir; printf land >a; printf d >dir; mkdir new; : >new/n`, true},
		"after the files":       {"read-tree", finish, true},
		"after the index":       {"read-tree", finish + `; mv "$GIT_INDEX_FILE" .git/index`, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, files{"a": "a", "gone": "g", "dir/x": "x", "mine": "m"})
			f.sh("echo edit >mine")
			to := f.commit(f.first, files{"a": "landed", "gone": "", "dir": "d", "new/n": "n"})
			f.crashSwap(to, c.verb, "lock="+f.refLock(Branch(trunk))+"; "+c.script)
			if f.sh("git branch --show-current") == trunk {
				assert.Empty(t, f.sh("git diff --cached"), "on the branch with an index behind it")
			}
			require.NoError(t, f.Recover(t.Context(), trunk))
			assert.Equal(t, c.landed, f.trunkTip() == to)
			assert.Equal(t, onTrunk+"\n M mine", f.sh(status+"; find .git -name '*.lock'"))
			f.land(files{"later": "l"})
		})
	}
}

func TestRecoverKeepsWhatTheOperatorDidAfterACrash(t *testing.T) {
	f := newFixture(t, files{"a": "a", "b": "b"})
	f.crashSwap(f.commit(f.first, files{"a": "landed", "b": "landed"}), "read-tree", `"$real" "$@"`)
	f.sh("echo mine >a; rm .git/index.lock; touch .git/index.lock")
	require.NoError(t, f.Recover(t.Context(), trunk))
	f.sh("rm .git/index.lock")
	require.NoError(t, f.Recover(t.Context(), trunk))
	assert.Equal(t, "## "+side+"\n M a\nmine\nb", f.sh(status+"; cat a b"))
}

func TestRecoverLeavesTheOperatorsRefLock(t *testing.T) {
	f := newFixture(t, files{"a": "a"})
	f.crashSwap(f.commit(f.first, files{"a": "b"}), "update-ref -m", ":")
	lock := filepath.Join(f.Root, f.refLock(Branch(trunk)))
	require.NoError(t, os.WriteFile(lock, []byte(f.commit(f.first, files{"a": "theirs"})), 0o600))
	if _, ok := f.worktrees()[0].reftable(); ok { // its lock does not say what it is for
		later := time.Now().Add(reftableUpdateTime)
		require.NoError(t, os.Chtimes(lock, later, later))
	}
	require.NoError(t, f.Recover(t.Context(), trunk))
	assert.FileExists(t, lock)
}

func TestARefUpdateFinishesAfterTheHostIsKilled(t *testing.T) {
	f := newFixture(t, files{"a": "a"})
	to := f.commit(f.first, files{"a": "b"})
	// The sleep gives a signal time to arrive, if one were wrongly sent. Recover waits for this git, which has
	// inherited the branch's lock.
	f.crashSwap(to, "update-ref -m", `kill -9 $PPID; sleep 0.3; exec "$real" "$@"`)
	require.NoError(t, f.Recover(t.Context(), trunk))
	assert.Equal(t, to, f.trunkTip())
}
