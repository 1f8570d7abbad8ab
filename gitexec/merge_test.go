package gitexec

import (
	"bytes"
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
)

func TestMergeConflictsAndUnion(t *testing.T) {
	t.Parallel()
	const log = `docs/é [1] "x".md`
	f, ctx := newFixture(t, files{log: "old\n", "a": "a\n"}), t.Context()
	ours := f.commit(f.first, files{log: "ours\nold\n", "a": "ours\n"})
	theirs := f.commit(f.first, files{log: "theirs\nold\n", "a": "theirs\n"})
	assert.Equal(t, []string{"a", log}, must(f.Merge(ctx, ours, theirs, nil)).Conflicts)
	assert.EqualValues(t, 2, f.countProcesses(func() {
		merged := must(f.Merge(ctx, ours, theirs, &MergeOptions{Union: []string{"**/*.{md,txt}"}}))
		assert.Equal(t, []string{"a"}, merged.Conflicts)
		assert.Equal(t, files{log: "ours\ntheirs\nold\n", "a": "<<<<<<< base\nours\n=======\ntheirs\n>>>>>>> story\n"}, f.content(merged.Tree))
	}))
}

func TestUnionKeepsBothSidesOnlyWhereBothMerelyAdd(t *testing.T) {
	t.Parallel()
	const log = "## Unreleased\n- old\n"
	f := newFixture(t, files{".gitattributes": "log merge=union\n"})
	for name, c := range map[string]struct{ was, ours, theirs, want string }{
		"both add":                        {log, "## Unreleased\n- a\n- old\n", "## Unreleased\n- b\n- old\n", "## Unreleased\n- a\n- b\n- old\n"},
		"both add one heading":            {log, log + "### Fixed\n- a\n", log + "### Fixed\n- b\n", log + "### Fixed\n- a\n- b\n"},
		"both begin as the next one does": {"- fix:\n  c\n", "- fix:\n  a\n- fix:\n  c\n", "- fix:\n  b\n- fix:\n  c\n", "- fix:\n  a\n- fix:\n  b\n- fix:\n  c\n"},
		"both make the file":              {"", "- a\n", "- b\n", "- a\n- b\n"},
		"no last line end, CRLF":          {"- 1\r\n- 2", "- 1\r\n- 2\r\n- a", "- 1\r\n- 2\r\n- b", "- 1\r\n- 2\r\n- a\r\n- b\r\n"},
		"an underline":                    {"Log\n=======\n", "Log\n=======\n- a\n", "Log\n=======\n- b\n", "Log\n=======\n- a\n- b\n"},
		"a release is inserted":           {log, "## Unreleased\n## 2.1\n- old\n", "## Unreleased\n- b\n- old\n", "## Unreleased\n- b\n## 2.1\n- old\n"},
		"a release by renaming":           {log, "## 2.1\n- old\n", "## Unreleased\n- b\n- old\n", ""},
		"one deletes":                     {log, "## Unreleased\n", log + "- b\n", ""},
		"both edit":                       {log, "## Unreleased\n- a\n", "## Unreleased\n- b\n", ""},
	} {
		was := f.commit(f.first, files{"log": c.was})
		ours, theirs := f.commit(was, files{"log": c.ours}), f.commit(was, files{"log": c.theirs})
		merged := must(f.MergeSince(t.Context(), was, ours, theirs, &MergeOptions{Union: []string{"log"}}))
		if c.want == "" {
			assert.Equal(t, []string{"log"}, merged.Conflicts, name)
			assert.True(t, f.HasConflictMarkers(t.Context(), merged.Tree, "log"), name)
		} else {
			assert.Empty(t, merged.Conflicts, name)
			assert.Equal(t, c.want, f.content(merged.Tree)["log"], name)
		}
	}
}

func TestAMergeDriverDecidesItsFiles(t *testing.T) {
	t.Parallel()
	all := func(text string) files { return files{"it's.json": text, "hard.json": text} }
	start := all("1\n2\n3\n4\n5\n")
	start[".gitattributes"], start["tool.sh"] = "*.json merge=tool\n", `cat "$3" "$1" >>"$2"; echo "$4" >>"$2"; test "$4" != hard.json`
	f := newFixture(t, start)
	f.sh(`git config merge.tool.driver "sh '$PWD/tool.sh' %O %A %B %P"; rm tool.sh`)
	c := f.newCopy(PoolOptions{})
	options := &MergeOptions{RunDriver: func(_ context.Context, call DriverCall) (DriverResult, error) {
		f.reset(c, call.Onto)
		return call.Run(c, func(command string) (bool, error) { return shellCommand(c.Dir, command).Run() == nil, nil })
	}}
	// As text these would merge cleanly.
	f = openFixture(t, f.Root)
	merged := must(f.MergeSince(t.Context(), f.first, f.commit(f.first, all("a\n2\n3\n4\n5\n")), f.commit(f.first, all("1\n2\n3\n4\nb\n")), options))
	assert.Equal(t, []string{"hard.json"}, merged.Conflicts)
	assert.Equal(t, "a 2 3 4 5 1 2 3 4 b 1 2 3 4 5 it's.json ", strings.ReplaceAll(f.content(merged.Tree)["it's.json"], "\n", " "))
}

func TestUpdateKeepsTheCommitsThroughConflicts(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, files{"a": "a\n", "bin": "\x000", "conf": "old secret"}), t.Context()
	own := f.commit(f.first, files{"a": "mine\n", "bin": "\x001", "new": "new"})
	tip := f.commit(f.first, files{"a": "landed\n", "bin": "\x002", "dropped": "d", "conf": ""})
	moved := must(f.UpdateWork(ctx, f.first, own, tip, UpdateOptions{Message: "merge"}))
	assert.Equal(t, []string{"a", "bin"}, moved.Conflicts)
	assert.Equal(t, []events.SHA{own, tip}, must(f.Commit(ctx, moved.Head)).Parents)
	assert.Equal(t, files{"a": "landed\n", "bin": "\x002", "dropped": "d", "new": "new"}, f.content(moved.Head))
	assert.True(t, f.HasConflictMarkers(ctx, moved.Tree, "a"))
	assert.False(t, f.HasConflictMarkers(ctx, moved.Tree, "bin"))

	resolved := f.commit(moved.Head, files{"a": "both\n"})
	again := must(f.UpdateWork(ctx, tip, resolved, f.commit(tip, files{"later": "l"}), UpdateOptions{Message: "merge"}))
	assert.True(t, must(f.IsAncestor(ctx, resolved, again.Head)))

	// A base that has dropped a commit does not get it back through the merge.
	rewritten := f.commit(f.first, files{"a": "landed\n", "conf": ""})
	replayed := must(f.UpdateWork(ctx, tip, resolved, rewritten, UpdateOptions{Message: "merge"}))
	assert.Empty(t, replayed.Conflicts)
	assert.Equal(t, files{"a": "both\n", "bin": "\x000", "new": "new"}, f.content(replayed.Head))
	assert.False(t, must(f.IsAncestor(ctx, tip, replayed.Head)))
	reset := must(f.Replay(ctx, tip, resolved, f.first, nil))
	assert.NotContains(t, f.content(reset.Tree), "dropped")
	assert.False(t, must(f.IsAncestor(ctx, tip, reset.Head)))

	// Text that only the old base had is not part of the work, so it is not redacted.
	assert.Equal(t, resolved, must(f.Redact(ctx, tip, resolved, func(_ TextKind, _ string, text []byte) []byte {
		return bytes.ReplaceAll(text, []byte("old secret"), nil)
	})))
}

func TestAConflictWithoutMarkersLeavesTheBasesSide(t *testing.T) {
	t.Parallel()
	const text = "enough text\nto be known\nafter a move\n"
	f := newFixture(t, files{"a": text, "keep": "k"})
	for name, c := range map[string]struct {
		base, story files
		conflicts   []string
	}{
		"the base deletes":        {files{"a": ""}, files{"a": "edited\n"}, []string{"a"}},
		"the story deletes":       {files{"a": "edited\n"}, files{"a": ""}, []string{"a"}},
		"both move":               {files{"a": "", "b": text}, files{"a": "", "c": text}, []string{"a", "b", "c"}},
		"a file meets a folder":   {files{"x/y": "y"}, files{"x": "x"}, []string{"x"}},
		"a folder meets the file": {files{"x": "x"}, files{"x/y": "y"}, []string{"x"}},
	} {
		tip := f.commit(f.first, c.base)
		moved := must(f.UpdateWork(t.Context(), f.first, f.commit(f.first, c.story), tip, UpdateOptions{Message: "merge"}))
		assert.Equal(t, c.conflicts, moved.Conflicts, name)
		assert.Equal(t, f.content(tip), f.content(moved.Head), name)
		assert.Equal(t, f.content(tip), f.content(moved.Tree), name)
	}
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
	assert.Equal(t, files{"a": "landed\n", "test": "t\n", "z": "z\n"}, f.content(stuck.Head))
	assert.Equal(t, "change,tests,code,more", f.subjects(stuck.Head))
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
