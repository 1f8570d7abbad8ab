package gitexec

import (
	"bufio"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

const (
	onTrunk = "## " + trunk
	side    = "landfall/aside-1/" + trunk
	status  = "git status --porcelain --branch"
)

func (f *fixture) behind() []SideCheckout { return must(f.CheckoutStatus(f.t.Context(), trunk)).Behind }

func TestSwapLeavesUnrelatedWorkAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a", "staged": "s", "edited": "e", "dir/x": "x", "file": "f"})
	f.sh("echo 1 >staged; git add staged; echo 2 >edited; echo 3 >untracked; touch -t 202001010000 a")
	before := lstat(filepath.Join(f.Root, "edited"))
	f.land(files{"a": "b", "dir": "d", "file/y": "y"})
	assert.Equal(t, onTrunk+"\n M edited\nM  staged\n?? untracked\nbdy", f.sh(status+"; git stash list; git branch --list 'landfall/*'; cat a dir file/y"))
	assert.Equal(t, before, lstat(filepath.Join(f.Root, "edited")))
	assert.EqualValues(t, 2, f.countProcesses(func() { f.land(files{"new": "n"}) }))
	assert.Empty(t, f.sh("find .git -name '*.lock' -o -name 'landfall-*' -type f"))
}

func TestSwapIsLostToAnOperatorsCommit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	f.sh("git commit -q --allow-empty -m mine")
	require.ErrorIs(t, f.SwapBranch(t.Context(), trunk, f.first, f.commit(f.first, files{"a": "b"})), ErrRefMoved)
	assert.Equal(t, onTrunk+"\nmine", f.sh(status+"; git log -1 --format=%s"))
}

func TestACheckoutStaysOnItsSideBranchUntilItCanBeUpdatedSafely(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ do, check, undo string }{
		"edit":             {"echo mine >a", "grep mine a", "git checkout -q a"},
		"staged edit":      {"echo mine >a; git add a", "grep mine a", "git reset -q --hard"},
		"hidden edit":      {"git update-index --assume-unchanged a; echo mine >a", "grep mine a", "printf a >a; git update-index --no-assume-unchanged a"},
		"deletion":         {"rm a", "test ! -e a", "git checkout -q a"},
		"ignored file":     {"mkdir out; echo mine >out/new", "grep mine out/new", "rm -r out"},
		"ignored parent":   {"echo mine >out", "grep mine out", "rm out"},
		"ignored children": {"mkdir -p out/new; echo mine >out/new/x", "grep mine out/new/x", "rm -r out"},
		"index.lock":       {"touch .git/index.lock", "test -e .git/index.lock", "rm .git/index.lock"},
		"merge":            {"git merge -q --no-ff --no-commit topic", "test -e t", "git merge --abort"},
		"revert":           {"git revert -n HEAD; git read-tree -u --reset HEAD", "git rev-parse REVERT_HEAD", "git revert --abort"},
		"bisect":           {"git bisect start", "git bisect log", "git bisect reset HEAD"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, files{"a": "a", ".gitignore": "out\n"})
			require.NoError(t, f.SetRefs(t.Context(), map[Ref]events.SHA{Branch("topic"): f.commit(f.first, files{"t": "t"})}))
			f.sh(c.do)
			landed := f.land(files{"a": "landed", "out/new": "new"})
			require.NoError(t, f.Recover(t.Context(), trunk))
			assert.Equal(t, landed, f.trunkTip())
			assert.Equal(t, []SideCheckout{{f.Root, side}}, f.behind())
			assert.Equal(t, trunk, must(f.CurrentBranch(t.Context())))
			assert.Equal(t, string(f.first), f.sh(c.check+" >/dev/null; git rev-parse HEAD"))
			f.sh(c.undo)
			f.land(files{"b": "b"})
			assert.Equal(t, onTrunk+"\nlandednewb", f.sh(status+"; cat a out/new b"))
		})
	}
}

func TestARebaseOfTheBranchBlocksTheSwap(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	f.sh("git switch -q --detach; git worktree add -q ../linked " + trunk)
	linked := filepath.Join(f.Root, "../linked")
	shell(t, linked, "GIT_SEQUENCE_EDITOR='echo break >' git rebase -i HEAD")
	assert.Equal(t, linked, must(f.CheckoutStatus(t.Context(), trunk)).Rebasing)
	require.ErrorIs(t, f.SwapBranch(t.Context(), trunk, f.first, f.commit(f.first, files{"a": "b"})), ErrRebasing)
	shell(t, linked, "git rebase --abort")
	f.land(files{"a": "b"})
	assert.Equal(t, onTrunk+"\nb", shell(t, linked, status+"; cat a"))
	assert.Equal(t, "a", f.sh("cat a"))
}

func TestACommitUnderWayNeverUndoesALanding(t *testing.T) {
	t.Parallel()
	for _, commit := range []string{"git commit -a", "git add b; git commit"} {
		f := newFixture(t, files{"a": "a", "b": "b"})
		cmd := shellCommand(f.Root, `echo mine >b; export GIT_EDITOR='echo editing; read go; echo message >'; `+commit)
		in, out := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
		require.NoError(t, cmd.Start())
		must(bufio.NewReader(out).ReadString('\n'))
		f.land(files{"a": "landed"})
		must(in.Write([]byte("\n")))
		_ = cmd.Wait() // git either commits on the side branch or notices that HEAD has moved
		must(f.Sync(t.Context(), trunk))
		assert.Equal(t, "landed", f.content(f.trunkTip())["a"], commit)
		assert.Equal(t, trunk+"\nlandedmine", f.sh("git branch --show-current; cat a b"), commit)
	}
}

func TestASideBranchWithCommitsIsNeverReused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	f.sh("echo mine >a")
	f.land(files{"a": "landed"})
	f.sh("git commit -qam mine; git switch -q " + trunk)
	f.land(files{"b": "b"})
	assert.Equal(t, onTrunk+"\nmine", f.sh(status+"; git show "+side+":a"))
}

func TestSyncMergesEditsAndReplaysCommits(t *testing.T) {
	t.Parallel()
	const text = "1\n2\n3\n4\n5\n"
	f := newFixture(t, files{"clean": text, "staged": text, "clash": "0\n", "other": "o", ".gitignore": "*.bin\n"})
	f.sh(`echo mine >>clean; echo mine >>staged; git add staged; echo mine >clash; printf '\0mine' >x.bin; echo u >untracked`)
	f.land(files{"clean": "0\n" + text, "staged": "0\n" + text, "clash": "landed\n", "x.bin": "\x00landed"})
	f.sh("echo mine >other; git commit -qm mine other")
	done := must(f.Sync(t.Context(), trunk)).Checkouts[0]
	assert.Equal(t, Synced{f.Root, f.trunkTip(), 1, []string{"clash", "x.bin"}, done.Saved}, done)
	assert.Equal(t, onTrunk+"\n M clash\n M clean\nM  staged\n M x.bin\n?? untracked\nmine\nchange", f.sh(status+"; git log -2 --format=%s"))
	assert.Equal(t, strings.Repeat("0\n"+text+"mine\n", 2)+"<<<<<<< yours\nmine\n=======\nlanded\n>>>>>>> landed\n\x00mine", f.sh("cat clean staged clash x.bin"))
	assert.Equal(t, "mine", f.sh("git show "+string(done.Saved)+":clash"))
	assert.Empty(t, must(f.Sync(t.Context(), trunk)).Checkouts)
}

func TestSyncChangesNothingWhenCommitsConflict(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a\n"})
	f.sh("echo mine >a")
	landed := f.land(files{"a": "landed\n"})
	f.sh("git commit -qam mine")
	_, err := f.Sync(t.Context(), trunk)
	require.ErrorContains(t, err, "conflict with "+trunk+" in a")
	assert.Equal(t, landed, f.trunkTip())
	assert.Equal(t, "## "+side+"\nmine", f.sh(status+"; cat a"))

	f.sh(strings.Split(errors.FlattenHints(err), "`")[1] + " || { echo both >a; git add a; GIT_EDITOR=true git rebase --continue; }")
	must(f.Sync(t.Context(), trunk))
	assert.Equal(t, onTrunk+"\nboth", f.sh(status+"; cat a"))
}

func TestAnOperatorWhoCommitsAllTheTimeLosesAndUndoesNothing(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, files{"mine": "0\n"}), t.Context()
	operator := shellCommand(f.Root, "for i in $(seq 25); do echo $i >mine; git commit -qam $i || :; done")
	require.NoError(t, operator.Start())
	want := files{}
	for len(want) < 15 {
		name, from := strings.Repeat("n", len(want)+1), f.trunkTip()
		if err := f.SwapBranch(ctx, trunk, from, f.commit(from, files{name: "landed"})); err != nil {
			require.ErrorIs(t, err, ErrRefMoved)
			continue
		}
		want[name] = "landed"
	}
	require.NoError(t, operator.Wait())
	must(f.Sync(ctx, trunk))
	assert.Subset(t, f.content(f.trunkTip()), want)
	assert.Equal(t, trunk+"\n25", f.sh("git branch --show-current; cat mine; git diff --name-only HEAD -- 'n*'"))
}

func TestCheckoutStatusDoesNotReportASwapInProgress(t *testing.T) {
	t.Parallel()
	f, done := newFixture(t, files{"a": "a"}), make(chan error)
	to := f.commit(f.first, files{"a": "b"})
	go func() { done <- f.SwapBranch(t.Context(), trunk, f.first, to) }()
	for {
		select {
		case err := <-done:
			require.NoError(t, err)
			return
		default:
			assert.Empty(t, f.behind())
		}
	}
}

func TestAnOperatorsCommitOrSwitchDuringTheUpdateWins(t *testing.T) {
	for name, c := range map[string]struct{ do, want string }{
		"commit": {`git update-ref HEAD $(git -c user.name=A -c user.email=a@b commit-tree -p HEAD -m mine HEAD:)`, "## " + side + "\namine"},
		"switch": {"git branch topic; git symbolic-ref HEAD refs/heads/topic", "## topic\nafirst"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, files{"a": "a"})
			f = f.killGitOnce("read-tree", c.do+`; exec git "$@"`)
			f.land(files{"a": "landed", "new/n": "n"})
			assert.Equal(t, c.want, f.sh(status+"; cat a; git log -1 --format=%s"))
		})
	}
}
