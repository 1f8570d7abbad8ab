package gitexec

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"landfall/events"
)

const listing = "find . -name .git -prune -o ! -name . -print | LC_ALL=C sort | tr '\\n' ' '"

func TestCollectWorkTakesCommitsAndUncommittedFilesAndDropsTheBoard(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a", "gone": "g", "swap/x": "x", "board/s.md": "open", ".gitignore": "*.log\n"})
	f.sh("echo secret >.env")
	c := f.newCopy(PoolOptions{Keep: []string{"deps"}, CopyIn: []string{".env", "absent"}})
	shell(t, c.Dir, `grep -q secret .env; echo done >board/s.md; mkdir deps; touch deps/d; printf b >b; git add -A; git commit -qm work; git gc -q
		rm -r gone swap; printf s >swap; printf c >':c "é'; ln -s a link; chmod +x a; touch x.log board/new.md`)
	work := must(c.CollectWork(t.Context(), CollectOptions{Base: f.first, Drop: Scope{"board", []string{".md"}}, Message: "rest"}))
	assert.Equal(t, files{"a": "a", "b": "b", `:c "é`: "c", "link": "a", "swap": "s", "board/s.md": "open", ".gitignore": "*.log\n"}, f.content(work.Head))
	assert.Len(t, work.Commits, 2)
	assert.Contains(t, f.sh("git fsck --strict; git ls-tree "+string(work.Head)+" a"), "100755")
}

func TestATurnStartsFewProcesses(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	c, next := f.newCopy(PoolOptions{}), f.commit(f.first, files{"a": "b"})
	assert.Zero(t, f.countProcesses(func() { assert.Empty(t, must(c.CollectWork(t.Context(), CollectOptions{})).Commits) }))
	assert.EqualValues(t, 1, f.countProcesses(func() { f.reset(c, next) }))
	shell(t, c.Dir, "echo c >a; git commit -qam c; echo d >d")
	assert.EqualValues(t, 5, f.countProcesses(func() { must(c.CollectWork(t.Context(), CollectOptions{})) }))
}

func TestCopiesShareNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	pool := must(f.OpenPool(t.TempDir(), PoolOptions{}))
	var group errgroup.Group
	for i := range 7 {
		group.Go(func() error {
			c := must(pool.Get(t.Context()))
			f.reset(c, f.first)
			return shellCommand(c.Dir, fmt.Sprintf(`git config --add my.id %[1]d; echo %[1]d >a; git stash -q
				test "$(git stash list | wc -l)" -eq 1; test "$(git config --get-all my.id)" = %[1]d
				git checkout -q %[2]s; git stash pop -q; git commit -qam base; test -z "$(git remote)"`, i, trunk)).Run()
		})
	}
	require.NoError(t, group.Wait())
	assert.Len(t, pool.All(), 7)
	assert.Equal(t, f.first, f.trunkTip())
}

func TestLendTakesAReturnedCopyWhileOthersAreBeingMade(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	pool := must(f.OpenPool(t.TempDir(), PoolOptions{}))
	first := must(pool.Lend(t.Context(), Checkout{Head: f.first}))
	for range cap(pool.making) {
		pool.making <- struct{}{}
	}
	lent := make(chan *Copy)
	go func() { lent <- must(pool.Lend(t.Context(), Checkout{Head: f.first})) }()

	pool.Put(first)

	assert.Same(t, first, <-lent)
	assert.Equal(t, "a", shell(t, first.Dir, "cat a"))
}

func TestLendWaitsForACopyAsLongAsANewOneTakesToWrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	pool := must(f.OpenPool(t.TempDir(), PoolOptions{}))
	to := Checkout{Head: f.first}
	pool.Put(must(pool.Lend(t.Context(), to)))
	assert.Positive(t, pool.writeTime.Swap(int64(time.Hour)))
	first := must(pool.Lend(t.Context(), to))

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := pool.Lend(ctx, to)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Len(t, pool.All(), 1, "the reset of an old copy does not count as a write")

	pool.writeTime.Store(int64(time.Millisecond))
	assert.NotSame(t, first, must(pool.Lend(t.Context(), to)))
}

func TestNothingThatAnAgentLeavesIsRunFollowedOrInherited(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "aaa", "hidden": "h", "d/x": "x", "ro/y": "y"})
	outside := t.TempDir()
	require.NoError(t, writeFiles(outside, files{"x": "outside"}))
	c := f.newCopy(PoolOptions{})
	f.sh(fmt.Sprintf("git config filter.f.clean 'touch %[1]s/ran'; git config filter.f.smudge 'touch %[1]s/ran'", outside))
	shell(t, c.Dir, fmt.Sprintf(`git update-index --skip-worktree hidden; printf edit >hidden
		cp -p a ../tmp/a; printf bbb >a; touch -r ../tmp/a a; rm -r d; ln -s %[1]s d
		git init -q nested; printf n >nested/n; mkfifo nested/.gitignore; rm nested/.git/HEAD; mkfifo nested/.git/HEAD
		printf '* filter=f' >.gitattributes; git config filter.f.clean 'touch %[1]s/ran'; git config core.fsmonitor 'touch %[1]s/ran'
		printf z >ro/z; chmod 0 ro/z ro; chmod 500 nested; rm -r ../tmp; ln -s %[1]s ../tmp`, outside))
	work := must(c.CollectWork(t.Context(), CollectOptions{}))
	assert.Equal(t, files{"a": "bbb", "hidden": "edit", "d": outside, "nested/n": "n", "ro/y": "y", "ro/z": "z", ".gitattributes": "* filter=f"}, f.content(work.Head))
	f.reset(c, f.first)
	assert.Equal(t, "./a ./d ./d/x ./hidden ./ro ./ro/y aaahx", shell(t, c.Dir, listing+"; cat a hidden d/x; git status --porcelain; ls ../tmp"))
	f.reset(c, work.Head)
	assert.Equal(t, "./x outside", shell(t, outside, listing+"; cat x"))
}

// Git's own stat cache fails both cases. It compares change times in whole seconds, and it opens the .git of a folder
// that has replaced a tracked file.
func TestResetRestoresAFileThatWasMadeReadOnlyOrReplacedByARepository(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	for _, script := range []string{"chmod 400 a", "rm a; git init -q a; rm a/.git/config; mkfifo a/.git/config"} {
		c := f.newCopy(PoolOptions{})
		shell(t, c.Dir, script)
		must(c.CollectWork(t.Context(), CollectOptions{}))
		f.reset(c, f.first)
		assert.Equal(t, "a", readOptional(c.path("a")), script)
		assert.EqualValues(t, 0o600, lstat(c.path("a")).Mode&0o600, script)
	}
}

func TestCollectWorkSurvivesABrokenGitFolder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	c := f.newCopy(PoolOptions{})
	for _, damage := range []string{
		"rm -rf .git", "rm .git/HEAD; mkfifo .git/HEAD", "rm -rf .git/objects/??", "echo 'ref: refs/../../x' >.git/HEAD",
		"mv .git ../tmp/git; ln -s ../tmp/git .git", "git checkout -q --orphan unborn",
	} {
		f.reset(c, f.first)
		shell(t, c.Dir, fmt.Sprintf("printf b >b; git add b; git commit -qm %q; %s", damage, damage))
		work := must(c.CollectWork(t.Context(), CollectOptions{Message: "saved"}))
		assert.Equal(t, files{"a": "a", "b": "b"}, f.content(work.Head), damage)
		assert.Equal(t, []events.SHA{f.first}, must(f.Commit(t.Context(), work.Head)).Parents, damage)
	}
}

func TestCollectWorkRefusesBadWork(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	c := f.newCopy(PoolOptions{})
	for _, script := range []string{
		`git update-ref HEAD $(git commit-tree -p HEAD -m x $(printf '100644 blob %s\t.git\n' $(git rev-parse HEAD:a) | git mktree))`,
		`git rev-parse HEAD:a >.git/HEAD.new; mv .git/HEAD.new .git/HEAD`,
		fmt.Sprintf("dd if=/dev/zero of=huge bs=1 count=1 seek=%d", maxWorkBytes),
	} {
		f.reset(c, f.first)
		shell(t, c.Dir, script)
		_, err := c.CollectWork(t.Context(), CollectOptions{})
		require.ErrorIs(t, err, ErrBadWork, script)
	}
	f.sh("git fsck --strict")
}

func TestANewProcessReusesCopies(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, files{"a": "a\n", ".gitattributes": "a eol=crlf\n"}), t.Context()
	c := f.newCopy(PoolOptions{})
	shell(t, c.Dir, `test "$(cat a)" = "$(printf 'a\r')"; printf b >b; touch ../private/note ../host/index.lock`)
	again := openFixture(t, f.Root)
	adopted := must(again.OpenPool(filepath.Dir(c.home), PoolOptions{})).All()[0]
	assert.Equal(t, files{"a": "a\n", "b": "b", ".gitattributes": "a eol=crlf\n"}, f.content(must(adopted.CollectWork(ctx, CollectOptions{})).Head))
	again.reset(adopted, f.commit(f.first, files{".gitattributes": ""}))
	assert.Equal(t, "a\n", readOptional(adopted.path("a")))
	assert.FileExists(t, filepath.Join(c.NotesDir, "note"))

	require.NoError(t, os.RemoveAll(c.Dir))
	_, err := adopted.CollectWork(ctx, CollectOptions{})
	require.ErrorIs(t, err, ErrNotFound)
	again.reset(adopted, f.first)
	assert.FileExists(t, adopted.path("a"))
	assert.NoFileExists(t, filepath.Join(c.NotesDir, "note"))
}

func TestResetKeepsOnlyWhatKeepNames(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{".gitignore": "web/deps/\n", "web/a": "a", "cache/.keep": "k"})
	f.sh("mkdir -p conf/d; touch conf/d/x")
	options := PoolOptions{Keep: []string{"deps/", "cache"}, CopyIn: []string{"conf"}}
	c := f.newCopy(options)
	f.reset(c, f.commit(f.first, files{"deps/tracked": "t"}))
	shell(t, c.Dir, "mkdir -p web/deps src/deps junk/x; touch deps/1 web/deps/2 src/deps/3 cache/4")
	c = must(f.OpenPool(filepath.Dir(c.home), options)).All()[0]
	f.reset(c, f.first)
	assert.Equal(t, "./.gitignore ./cache ./cache/.keep ./cache/4 ./conf ./conf/d ./conf/d/x ./deps ./deps/1 ./web ./web/a ./web/deps ./web/deps/2 ",
		shell(t, c.Dir, listing+"; git status --porcelain"))
	_, err := f.OpenPool(t.TempDir(), PoolOptions{CopyIn: []string{"../secret"}})
	require.ErrorContains(t, err, "inside the checkout")
}

func TestResetShowsAnotherTreeAsEdits(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a", "b": "b", ".gitignore": "*.log"})
	c := f.newCopy(PoolOptions{})
	tree := must(f.Commit(t.Context(), f.commit(f.first, files{"a": "x", "b": "", "c": "c", "golden.log": "g"}))).Tree
	require.NoError(t, c.Reset(t.Context(), Checkout{Head: f.first, Tree: tree}))
	assert.Equal(t, " M a\n D b\n?? c", shell(t, c.Dir, "git status --porcelain"))
	assert.Equal(t, tree, must(c.CollectWork(t.Context(), CollectOptions{})).Tree)
}

func TestCopiesHaveSubmodules(t *testing.T) {
	t.Parallel()
	library, f := newFixture(t, files{"lib.c": "one"}), newFixture(t, files{"a": "a"})
	f.sh(fmt.Sprintf("git -c protocol.file.allow=always submodule -q add %q third/lib; git commit -qm sub", library.Root))
	c := f.newCopy(PoolOptions{})
	f.reset(c, f.trunkTip())
	assert.Equal(t, "one", shell(t, c.Dir, "git status --porcelain; cat third/lib/lib.c; echo edit >third/lib/lib.c"))
	assert.Empty(t, must(c.CollectWork(t.Context(), CollectOptions{})).Commits)

	newer := Entry{ModeSubmodule, library.land(files{"lib.c": "two"})}
	tree := must(f.EditTree(t.Context(), f.trunkTip(), map[string]Entry{"third/lib": newer}))
	require.NoError(t, c.Reset(t.Context(), Checkout{Head: f.trunkTip(), Tree: tree}))
	assert.Equal(t, "two", readOptional(c.path("third/lib/lib.c")))
	assert.Equal(t, tree, must(c.CollectWork(t.Context(), CollectOptions{})).Tree)
}

func TestANestedRepositoryIsCollectedAsFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	c := f.newCopy(PoolOptions{})
	shell(t, c.Dir, "git init -q tool; cd tool; printf t >t; git add t; git commit -qm t; cd ..; git add -A; git commit -qm tool")
	assert.Equal(t, files{"a": "a", "tool/t": "t"}, f.content(must(c.CollectWork(t.Context(), CollectOptions{})).Head))
}

func TestACopyOfASparsePartialCloneIsWhole(t *testing.T) {
	t.Parallel()
	origin := newFixture(t, files{"a": "a", "far/b": "b"})
	origin.sh(`git config uploadpack.allowFilter true; git clone -q --sparse --filter=blob:none "file://$PWD" ../partial`)
	f := openFixture(t, filepath.Join(origin.Root, "../partial"))
	c := f.newCopy(PoolOptions{})
	assert.Equal(t, "b", shell(t, c.Dir, "cat far/b; printf c >far/b; git commit -qam c"))
	require.NoError(t, f.SwapBranch(t.Context(), trunk, f.first, must(c.CollectWork(t.Context(), CollectOptions{})).Head))
	assert.Empty(t, f.behind())
	assert.Equal(t, "a", f.sh("git status --porcelain; ls"))
}

// The stat cache saves a Reset from reading files, also in a later process. It must never hide an edit.
func TestTheStatCacheHidesNoEdit(t *testing.T) {
	t.Parallel()
	tree := files{}
	for i := range minStatsToSave {
		tree[fmt.Sprintf("d%d/e/f%d", i%5, i)] = "same"
	}
	f, root := newFixture(t, tree), t.TempDir()
	open := func() *Copy { return must(must(f.OpenPool(root, PoolOptions{})).Get(t.Context())) }
	c := open()
	for _, next := range []func() *Copy{func() *Copy { return c }, open} {
		// Only the second Reset caches the stats of the folders, and of the files that were racily clean after the
		// first.
		f.reset(c, f.first)
		f.reset(c, f.first)
		c.saveStatCache()
		shell(t, c.Dir, `cp -p d0/e/f0 ../was; printf SAME >d0/e/f0; touch -r ../was d0/e/f0
			rm d1/e/f1; echo new >d2/e/new; chmod +x d3/e/f3; rm -r d4/e; ln -s ../d0/e d4/e`)
		c = next()
		work := must(c.CollectWork(t.Context(), CollectOptions{}))
		assert.Len(t, must(f.Changes(t.Context(), f.first, work.Head)), 5+minStatsToSave/5)
		f.reset(c, f.first)
		shell(t, c.Dir, `rm .git/index; git reset -q; test -z "$(git status --porcelain)"`)
	}
}

func TestTheIndexOfACopyGivesTheRightTrees(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a/b/c": "1", "a.b": "2", "a0/d": "3", "zz/e": "4"})
	c := f.newCopy(PoolOptions{})
	shell(t, c.Dir, `test "$(git write-tree)" = "$(git rev-parse HEAD^{tree})"
		echo 5 >a/b/c; git commit -qam edit; test "$(git diff --name-only HEAD^)" = a/b/c; git fsck`)
}
