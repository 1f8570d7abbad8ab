//go:build outside

// `make test-other-machine` runs these, with the newest git and the defaults of git 3.0.

package gitexec

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

func TestNewGitRunsNoHookThatConfigDefines(t *testing.T) {
	// A hook that is named after an event keeps git from disabling that event as a whole.
	for name, extra := range (files{"by event": "", "by name": "parallel = true\n"}) {
		t.Run(name, func(t *testing.T) {
			ctx, dir := t.Context(), t.TempDir()
			ran := filepath.Join(dir, "ran")
			define := func(file, name string) {
				text := readOptional(file) + fmt.Sprintf("[hook %q]\ncommand = \"echo %[1]s >>%s; :\"\n", name, ran)
				for _, event := range hookEvents {
					text += fmt.Sprintf("[hook %q]\nevent = %s\n[hook %[2]q]\n%s", name, event, extra)
				}
				require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
			}
			inner, library := newFixture(t, files{"i": "i"}), newFixture(t, files{"l": "l"})
			f := newFixture(t, files{"a": "a"})
			const git = "git -c protocol.file.allow=always "
			library.sh(fmt.Sprintf(git+"submodule -q add %q inner; git commit -qm sub", inner.Root))
			f.sh(fmt.Sprintf(git+"submodule -q add %q lib; "+git+"submodule -q update --init --recursive; git commit -qm sub", library.Root))
			library.sh("git -C inner commit -q --allow-empty -m two; git commit -qam two; git -C inner push -q origin HEAD:refs/heads/two")
			f.sh(`git -C lib/inner fetch -q; git config extensions.worktreeConfig true; git config 'includeIf.onbranch:landfall/**.path' aside`)

			t.Setenv("GIT_CONFIG_NOSYSTEM", "0")
			t.Setenv("GIT_CONFIG_SYSTEM", dir+"/system")
			t.Setenv("GIT_CONFIG_GLOBAL", dir+"/global")
			for name, value := range (files{"COUNT": "2", "KEY_0": "hook.env.event", "VALUE_0": "reference-transaction", "KEY_1": "hook.env.command", "VALUE_1": "echo env >>" + ran}) {
				t.Setenv("GIT_CONFIG_"+name, value)
			}
			f = openFixture(t, f.Root)
			for i, file := range []string{
				dir + "/system", dir + "/global", f.gitDir + "/config", f.gitDir + "/config.worktree", f.gitDir + "/aside",
				f.gitDir + "/modules/lib/config", f.gitDir + "/modules/lib/modules/inner/config",
			} {
				define(file, fmt.Sprint("a=", i))
				f.land(files{"a": file})
			}
			from := f.trunkTip()
			bump := must(f.EditTree(ctx, from, map[string]Entry{"lib": {ModeSubmodule, library.trunkTip()}}))
			require.NoError(t, f.SwapBranch(ctx, trunk, from, must(f.CommitTree(ctx, bump, "bump", from))))
			assert.Empty(t, f.behind())
			must(f.CommitAll(ctx, "all"))
			must(Init(ctx, filepath.Join(dir, "new"), trunk)).Close()
			assert.Empty(t, readOptional(ran))

			assert.Equal(t, "two", f.sh("git commit -q --allow-empty -m mine; git -C lib/inner log -1 --format=%s"))
			assert.Contains(t, readOptional(ran), "a=3")
		})
	}
}

func TestNewGitRunsNoHookWhenItFetchesAMissingObject(t *testing.T) {
	t.Parallel()
	origin := newFixture(t, files{"a": "old"})
	origin.sh(`echo new >a; git commit -qam new; git config uploadpack.allowFilter true; git clone -q --filter=blob:none "file://$PWD" ../partial`)
	f := openFixture(t, filepath.Join(origin.Root, "../partial"))
	f.sh(`git config hook.late.event reference-transaction; git config hook.late.command "touch '$PWD/ran'; :"`)
	assert.Equal(t, files{"a": "old"}, f.content(origin.first))
	assert.NoFileExists(t, f.Root+"/ran")
}

func TestNewGitInitFollowsTheUsersDefaults(t *testing.T) {
	repo := must(Init(t.Context(), t.TempDir(), trunk))
	defer repo.Close()
	assert.Equal(t, "reftable\nsha256", shell(t, repo.Root, "git rev-parse --show-ref-format --show-object-format"))
}

func TestNewGitReftableIsReadAsGitReadsIt(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"sha1", "sha256"} {
		f := newFixture(t, files{"a": "a"}, "--object-format="+format)
		w, long := f.worktrees()[0], strings.Repeat("long", 40)
		// Many names before HEAD push it out of the first block.
		f.sh(`git config reftable.blockSize 400; for c in A B C D E F G; do for d in A B C D; do git update-ref $c${d}_HEAD HEAD; done; done`)
		for _, step := range []string{
			"git switch -qc " + long, "git pack-refs", "git update-ref REVERT_HEAD HEAD", "git switch -q --detach || :",
			"git update-ref -d REVERT_HEAD", "git switch -q --detach", "git tag -am v1 v1; git pack-refs", "git switch -q " + trunk,
		} {
			f.sh(step)
			assert.Equal(t, Ref(f.sh("git symbolic-ref -q HEAD || :")), must(w.readHead()), step)
			assert.Equal(t, f.sh("git rev-parse -q --verify REVERT_HEAD || :") != "", w.has("REVERT_HEAD"), step)
		}
		tables := lines(readOptional(w.file("reftable/tables.list")))
		last := w.file("reftable/" + tables[len(tables)-1])
		for whole, size := readOptional(last), 0; size < len(whole); size++ {
			damaged := filepath.Join(t.TempDir(), "table")
			require.NoError(t, os.WriteFile(damaged, []byte(whole[:size]+"\xff\xff"+whole[size:]), 0o600))
			assert.NotPanics(t, func() { _, _, _ = readTable(damaged, "HEAD") })
		}
	}
}

func TestNewGitRefsMayChangeFormatUnderUs(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	for _, format := range []string{"files", "reftable"} {
		f.land(files{"a": "before " + format})
		f.sh("git refs migrate --ref-format=" + format)
		f.land(files{"a": format})
		assert.Equal(t, onTrunk+"\n"+format, f.sh(status+"; cat a"))
	}
}

func TestNewGitRecoverLeavesTheLockOfALiveGit(t *testing.T) {
	f := newFixture(t, files{"a": "a"})
	f.crashSwap(f.commit(f.first, files{"a": "b"}), "update-ref -m", ":")
	operator := shellCommand(f.Root, "git update-ref --stdin")
	in, out := must(operator.StdinPipe()), bufio.NewReader(must(operator.StdoutPipe()))
	require.NoError(t, operator.Start())
	must(fmt.Fprintf(in, "start\ncreate refs/heads/mine %s\nprepare\n", f.first))
	must(out.ReadString('\n'))
	must(out.ReadString('\n'))
	require.NoError(t, f.Recover(t.Context(), trunk))
	require.ErrorContains(t, f.SetRefs(t.Context(), map[Ref]events.SHA{Branch("ours"): f.first}), "holds "+f.Root+"/"+f.refLock(""))
	must(fmt.Fprintln(in, "commit"))
	require.NoError(t, in.Close())
	require.NoError(t, operator.Wait())
	assert.Equal(t, f.first, must(f.Resolve(t.Context(), "mine")))
}

func TestNewGitRecoverClearsTheLocksOfAHeadSwitchInALinkedWorktree(t *testing.T) {
	f := newFixture(t, files{"a": "a"})
	f.sh("git switch -q --detach; git worktree add -q ../linked " + trunk)
	const locks = `case $GIT_DIR in */linked) : >"$GIT_DIR/reftable/tables.list.lock"; : >"$GIT_DIR/reftable/0.ref.lock";; *) exec "$real" "$@";; esac`
	f.crashSwap(f.commit(f.first, files{"a": "b"}), "update-ref -z", locks)
	f.land(files{"a": "c"})
	assert.Equal(t, onTrunk+"\nc", f.sh("find .git -name '*.lock'; cd ../linked; "+status+"; cat a"))
}
