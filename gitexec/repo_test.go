package gitexec

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"landfall/events"
)

func TestOpenNamesWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, `git init -q --bare bare; mkdir plain old; printf '#!/bin/sh\necho version 2.30.1 >&2\n' >old/git; chmod +x old/git`)
	for _, c := range []struct{ folder, path, want string }{
		{"plain", os.Getenv("PATH"), "not in a git repository"},
		{"bare", os.Getenv("PATH"), "bare repository"},
		{"plain", filepath.Join(dir, "old"), "git 2.30 is too old"},
		{"plain", dir, "git is not on PATH"},
	} {
		t.Setenv("PATH", c.path)
		_, err := Open(t.Context(), filepath.Join(dir, c.folder))
		require.ErrorContains(t, err, c.want)
		assert.NotEmpty(t, errors.GetAllHints(err))
	}
}

func TestOpenFromASubfolderOfALinkedWorktree(t *testing.T) {
	f := newFixture(t, files{"sub/a": "a"})
	f.sh("git worktree add -q ../linked -b topic")
	t.Setenv("GIT_DIR", t.TempDir())
	t.Setenv("GIT_INDEX_FILE", filepath.Join(t.TempDir(), "index"))
	linked := must(Open(t.Context(), filepath.Join(f.Root, "../linked/sub")))
	defer linked.Close()
	assert.EqualValues(t, 1, linked.ProcessCount())
	assert.Equal(t, filepath.Join(f.Root, "../linked"), linked.Root)
	assert.Equal(t, f.CommonDir, linked.CommonDir)
	assert.Equal(t, "topic", must(linked.CurrentBranch(t.Context())))
	assert.Empty(t, must(linked.Uncommitted(t.Context(), "")))
}

func TestHostNeverSignsOrRunsHooks(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	repo := must(Init(ctx, filepath.Join(t.TempDir(), "new"), trunk))
	defer repo.Close()
	f := &fixture{Repo: repo, t: t}
	f.sh(`git config commit.gpgsign true; git config gpg.program false; git config user.name 'Op "O"'; git config user.email op@example.com
		mkdir .git/hooks; for h in pre-commit reference-transaction post-checkout post-index-change; do
		printf '#!/bin/sh\ntouch "%s/.git/ran"; exit 1\n' "$PWD" >.git/hooks/$h; chmod +x .git/hooks/$h; done; echo a >a`)
	f.first = must(repo.CommitAll(ctx, "first"))
	f.land(files{"a": "b"})
	shell(t, f.newCopy(PoolOptions{}).Dir, "git commit --allow-empty -qm agent")
	assert.NoFileExists(t, filepath.Join(f.CommonDir, "ran"))
	assert.Equal(t, `Op "O" <op@example.com>`, repo.User(ctx))
}

func TestReadsFollowRefsAndSurviveGCAndKills(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, files{"d/é f": "one"}), t.Context()
	f.sh("git commit --allow-empty -qm second; git tag -am tag v1; git gc -q --prune=now")
	assert.Equal(t, events.SHA(f.sh("git rev-parse HEAD")), must(f.Resolve(ctx, "v1")))
	require.NoError(t, f.reader.cmd.Process.Kill())
	assert.Equal(t, "one", string(must(f.ReadFile(ctx, f.trunkTip(), "d/é f", 3))))
	_, err := f.ReadFile(ctx, f.first, "d/é f", 2)
	require.ErrorIs(t, err, ErrTooLarge)
	for _, name := range []string{"d", "nope", "d/é f/x"} {
		_, err = f.ReadFile(ctx, f.first, name, 9)
		require.ErrorIs(t, err, ErrNotFound, name)
	}
	for _, rev := range []string{"", "nope", "HEAD\ninfo HEAD", "--all", "HEAD^{tree}", "HEAD@{upstream}"} {
		_, err = f.Resolve(ctx, rev)
		require.ErrorIs(t, err, ErrNotFound, rev)
	}
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	_, err = f.Resolve(cancelled, "HEAD")
	require.ErrorIs(t, err, context.Canceled)
}

func TestHistory(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, files{"a": "a"}), t.Context()
	left, right := f.commit(f.first, files{"l": "l"}), f.commit(f.first, files{"r": "r"})
	tree := must(f.Merge(ctx, left, right, nil)).Tree
	merge := must(f.CommitTree(ctx, tree, "Story: no\n\nBody [x].\n\nStory: S-1\nstory: S-2\n more\nOther: x", left, right))
	assert.Equal(t, []string{"S-1", "S-2 more"}, must(f.Commit(ctx, merge)).Trailers("Story"))
	assert.True(t, must(f.IsAncestor(ctx, right, merge)))
	assert.False(t, must(f.IsAncestor(ctx, right, left)))
	assert.False(t, must(f.IsAncestor(ctx, merge, left)))
	assert.Equal(t, []events.SHA{right, merge}, must(f.Commits(ctx, left, merge)))
	assert.Len(t, must(f.Log(ctx, LogOptions{To: merge})), 4)
	assert.Len(t, must(f.Log(ctx, LogOptions{To: merge, Grep: "[x]"})), 1)
	assert.Zero(t, f.countProcesses(func() {
		assert.Len(t, must(f.Log(ctx, LogOptions{To: merge, FirstParent: true, Grep: "change"})), 1)
		assert.Len(t, must(f.Log(ctx, LogOptions{To: merge, FirstParent: true, Limit: 2})), 2)
		assert.True(t, must(f.IsAncestor(ctx, f.first, merge)))
	}))
}

func TestRefs(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, files{"a": "a"}), t.Context()
	var group errgroup.Group
	for i := range 7 {
		group.Go(func() error {
			return f.SetRefs(ctx, map[Ref]events.SHA{Branch(fmt.Sprint("impl/w-", i)): f.commit(f.first, files{"a": fmt.Sprint(i)})})
		})
	}
	require.NoError(t, group.Wait())
	f.sh("git pack-refs --all")
	for _, bad := range []Ref{"HEAD", "refs/../config", "refs/heads/a b", "refs/heads/impl"} {
		require.Error(t, f.SetRefs(ctx, map[Ref]events.SHA{bad: f.first, Branch("impl/w-9"): f.first}), bad)
	}
	require.NoError(t, f.SetRefs(ctx, map[Ref]events.SHA{Branch("impl/w-0"): "", Branch("never"): ""}))
	assert.Len(t, must(f.Refs(ctx, "refs/heads/impl/w")), 6)
	f.sh("git fsck --strict")
}

func TestTreeEditsAgreeWithAModelAndWithGit(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, files{"a": "a"}), t.Context()
	scope := Scope{Dir: "a/", Suffixes: []string{".md"}}
	blob := Entry{ModeFile, must(f.WriteBlob(ctx, []byte("x")))}
	paths := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a.b", "a0", "a.MD"}), 1, 3)
	rapid.Check(t, func(rt *rapid.T) {
		model, tree := files{}, must(f.EditTree(ctx, "", nil))
		for _, parts := range rapid.SliceOfN(paths, 1, 4).Draw(rt, "paths") {
			name := strings.Join(parts, "/")
			maps.DeleteFunc(model, func(old, _ string) bool { return strings.HasPrefix(old, name+"/") || strings.HasPrefix(name, old+"/") })
			model[name], tree = "x", must(f.EditTree(ctx, tree, map[string]Entry{name: blob}))
		}
		require.Equal(rt, model, f.content(tree))
		board := map[string]Entry{}
		for _, change := range must(f.ChangesIn(ctx, "", tree, scope)) {
			board[change.Path] = Entry{}
		}
		for name := range model {
			_, listed := board[name]
			require.Equal(rt, scope.Contains(name), listed)
		}
		require.Equal(rt, must(f.EditTree(ctx, tree, board)), must(f.TreeWithout(ctx, tree, scope)))
	})
	f.sh("git fsck --strict --no-dangling")
	for _, bad := range []string{"", "../x", ".GIT/config", "a//b"} {
		_, err := f.EditTree(ctx, f.first, map[string]Entry{bad: blob})
		require.Error(t, err, bad)
	}
	assert.False(t, Scope{}.Contains("a.md"))
}

func TestDiffCannotBeHiddenAndIsCompleteWhenCut(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, files{"a": "-- one\ntwo\n", "link": "x\n", "mode": "m"}), t.Context()
	f.sh(`echo '* -diff' >.gitattributes; printf '++ b/x\ntwo\n' >a; printf '\0' >bin; rm link; ln -s a link; chmod +x mode
		echo 'diff --git a b' >'é "z'; git add -A; git commit -qm second`)
	patch := must(f.Diff(ctx, f.first, f.trunkTip(), 100))
	assert.True(t, patch.Truncated)
	assert.LessOrEqual(t, len(patch.Text), 100)
	assert.Equal(t, []FileDiff{
		{Path: ".gitattributes", Added: []string{"* -diff"}},
		{Path: "a", Added: []string{"++ b/x"}, Deleted: 1},
		{Path: "bin", Binary: true},
		{Path: "link", Added: []string{"a"}, Deleted: 1},
		{Path: "mode"},
		{Path: `é "z`, Added: []string{"diff --git a b"}},
	}, patch.Files)
	assert.Contains(t, string(must(f.Diff(ctx, "", f.first, 1<<20)).Text), "\n+two\n")
}

func TestUncommitted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"board/a.md": "a", "b": "b"})
	f.sh("echo x >>board/a.md; echo x >>b; mkdir board/new; echo x >'board/new/é c.md'; touch .git/index.lock")
	for _, dir := range []string{"board", filepath.Join(f.Root, "board")} {
		assert.Equal(t, []string{"board/a.md", "board/new/é c.md"}, must(f.Uncommitted(t.Context(), dir)))
	}
}

func TestAStoryLandsInUnusualRepositories(t *testing.T) {
	t.Parallel()
	origin := newFixture(t, files{"a": "a"})
	origin.sh(`git commit --allow-empty -qm second; git clone -q --depth 1 "file://$PWD" ../shallow; git clone -q --shared . ../shared`)
	for name, f := range map[string]*fixture{
		"sha256":  newFixture(t, files{"a": "a"}, "--object-format=sha256"),
		"shallow": openFixture(t, filepath.Join(origin.Root, "../shallow")),
		"shared":  openFixture(t, filepath.Join(origin.Root, "../shared")),
	} {
		ctx, c := t.Context(), f.newCopy(PoolOptions{})
		shell(t, c.Dir, "git log >/dev/null; echo b >b; git add b; git commit -qm b")
		f.sh("git gc -q --prune=now")
		work := must(c.CollectWork(ctx, CollectOptions{}))
		tip := f.land(files{"c": "c"})
		merge := must(f.CommitTree(ctx, must(f.Merge(ctx, tip, work.Head, nil)).Tree, "merge", tip, work.Head))
		require.NoError(t, f.SwapBranch(ctx, trunk, tip, merge), name)
		assert.Equal(t, "## "+trunk, strings.Split(f.sh("git fsck --strict; cat b c >/dev/null; git status -sb"), "...")[0], name)
		assert.NotEmpty(t, must(f.Log(ctx, LogOptions{To: merge, FirstParent: true})), name)
		assert.Equal(t, name == "shared", len(f.ReadableDirs()) == 2)
	}
}

// It is not parallel, since it counts what the whole process allocates.
func TestALongLineCostsADiffLittleMemory(t *testing.T) {
	const size = 8 << 20
	f := newFixture(t, files{"a": "a"})
	long := f.commit(f.first, files{"long": strings.Repeat("x", size)})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	patch := must(f.Diff(t.Context(), f.first, long, size))
	runtime.ReadMemStats(&after)
	assert.Len(t, patch.Files[0].Added[0], size)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(6*size))
}
