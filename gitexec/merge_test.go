package gitexec

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMergeConflictsAndUnion(t *testing.T) {
	t.Parallel()
	const log = `docs/é [1] "x".md`
	f, ctx := newFixture(t, files{log: "old\n", "a": "a\n"}), t.Context()
	ours := f.commit(f.first, files{log: "ours\nold\n", "a": "ours\n"})
	theirs := f.commit(f.first, files{log: "theirs\nold\n", "a": "theirs\n"})
	assert.Equal(t, []string{"a", log}, must(f.Merge(ctx, ours, theirs, nil)).Conflicts)
	assert.EqualValues(t, 1, f.cost(func() {
		merged := must(f.Merge(ctx, ours, theirs, []string{"**/*.{md,txt}"}))
		assert.Equal(t, []string{"a"}, merged.Conflicts)
		assert.Equal(t, files{log: "ours\ntheirs\nold\n", "a": "<<<<<<< base\nours\n=======\ntheirs\n>>>>>>> story\n"}, f.content(merged.Tree))
	}))
}

func TestMergeUsesCommittedAttributesButRunsNoProgram(t *testing.T) {
	t.Parallel()
	all := func(text string) files { return files{"d/union": text, "d/keep": text, "d/tool": text, "plain": text} }
	start := all("0\n")
	start["d/.gitattributes"] = "union merge=union\nkeep merge=ours\ntool merge=tool\n"
	f := newFixture(t, start)
	f.sh(`git config merge.ours.driver true; git config merge.tool.driver "touch '$PWD/ran'"`)
	theirs := all("2\n")
	theirs[".gitattributes"] = "plain merge=union\n"
	merged := must(f.Merge(t.Context(), f.commit(f.first, all("1\n")), f.commit(f.first, theirs), nil))
	assert.Equal(t, []string{"d/tool", "plain"}, merged.Conflicts)
	assert.Subset(t, f.content(merged.Tree), files{"d/union": "1\n2\n", "d/keep": "1\n"})
	assert.NoFileExists(t, filepath.Join(f.Root, "ran"))
}

func TestReplay(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, files{"a": "a\n"}), t.Context()
	f.sh("echo t >test; git add test; git commit -qm tests; echo mine >a; git commit -qam code; echo z >z; git add z; git commit -qm more")
	head := f.trunkTip()

	clean := must(f.Replay(ctx, f.first, head, f.commit(f.first, files{"b": "b"}), nil))
	assert.Equal(t, "Author more\nAuthor code\nAuthor tests\nLandfall change", f.sh("git log -4 --format='%an %s' "+string(clean.Head)))
	assert.Equal(t, files{"a": "mine\n", "b": "b", "test": "t\n", "z": "z\n"}, f.content(clean.Tree))

	onto := f.commit(f.first, files{"a": "landed\n"})
	stuck := must(f.Replay(ctx, f.first, head, onto, nil))
	assert.Equal(t, []string{"a"}, stuck.Conflicts)
	assert.Equal(t, files{"a": "landed\n", "test": "t\n"}, f.content(stuck.Head))
	assert.Subset(t, f.content(stuck.Tree), files{"a": "<<<<<<< base\nlanded\n=======\nmine\n>>>>>>> story\n", "z": "z\n"})

	takenBack := must(f.Replay(ctx, f.first, f.commit(head, files{"a": "a\n"}), onto, nil))
	assert.Empty(t, takenBack.Conflicts)
	assert.Equal(t, files{"a": "landed\n", "test": "t\n", "z": "z\n"}, f.content(takenBack.Head))
}

func TestRevert(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a\n"})
	landed := f.commit(f.first, files{"a": "b\n", "new": "new"})
	reverted := must(f.Revert(t.Context(), landed, f.commit(landed, files{"later": "later"}), nil))
	assert.Equal(t, files{"a": "a\n", "later": "later"}, f.content(reverted.Tree))
	assert.Equal(t, []string{"a"}, must(f.Revert(t.Context(), landed, f.commit(landed, files{"a": "c\n"}), nil)).Conflicts)
}
