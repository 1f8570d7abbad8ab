package candidate

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/lanes/lanestest"
	"landfall/lanes/machine"
	"landfall/projections/evidence"
)

const withValidate = "gate.validate = 'make some'"

func TestEachTrialHasItsOwnMixOfCodeAndTests(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	commit := repo.CommitOn(repo.First, files{"code.go": "new code", "edited_test.go": "new edited", "deleted_test.go": "", "added_test.go": "added"})
	candidate := read(t, repo, repo.First, commit, withValidate, "gate.build = 'make build'")
	newTests := []string{"added_test.go", "edited_test.go"}
	for purpose, want := range map[events.Purpose]struct {
		commit     events.SHA
		tree       files
		tests      []string
		checkBuild bool
	}{
		events.ForCandidate: {
			commit, files{"code.go": "new code", "edited_test.go": "new edited", "added_test.go": "added"}, newTests, false,
		},
		events.ForTestsOnBase: {
			repo.First, files{"code.go": "old code", "edited_test.go": "new edited", "added_test.go": "added"}, newTests, true,
		},
		events.ForGarbledOnBase: {
			repo.First, files{"code.go": "old code", "edited_test.go": Garbled, "added_test.go": Garbled}, newTests, false,
		},
		events.ForGarbledCandidate: {
			commit, files{"code.go": "new code", "edited_test.go": Garbled, "added_test.go": Garbled}, newTests, false,
		},
		events.ForOldTests: {
			commit, files{"code.go": "new code", "edited_test.go": "old edited", "deleted_test.go": "old deleted"},
			[]string{"deleted_test.go", "edited_test.go"}, true,
		},
	} {
		t.Run(string(purpose), func(t *testing.T) {
			trial := lanestest.Must(candidate.Trial(t.Context(), evidence.Request{Purpose: purpose, Select: want.tests}))

			assert.Equal(t, want.tree, repo.FilesAt(cmp.Or(trial.Tree, trial.Commit)))
			assert.Equal(t, machine.Trial{
				Purpose: purpose, Commit: want.commit, Base: repo.First, Tree: trial.Tree, Command: "make some", Select: want.tests, CheckBuild: want.checkBuild,
			}, trial)
			recorded := events.CommandRun{Purpose: purpose, Commit: trial.Commit, Base: trial.Base, Selection: trial.Select}
			assert.Equal(t, trial, lanestest.Must(candidate.TrialOf(t.Context(), recorded)), "an audit repeats the same trial")
		})
	}
	t.Run("build", func(t *testing.T) {
		want := machine.Trial{Purpose: events.ForBuild, Commit: repo.First, Command: "make build"}
		assert.Equal(t, want, lanestest.Must(candidate.Trial(t.Context(), evidence.Request{Purpose: events.ForBuild})))
	})
	t.Run("a recorded check of the definition of done keeps its command", func(t *testing.T) {
		recorded := events.CommandRun{Purpose: events.ForDone, Commit: commit, Base: repo.First, Command: "make lint"}
		assert.Equal(t, candidate.Command(events.ForDone, "make lint"), lanestest.Must(candidate.TrialOf(t.Context(), recorded)))
	})
}

func TestTheWholeGateRunsWhereValidateCannot(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	manyTests := files{}
	for i := range maxTestList / 1000 * 2 {
		manyTests[fmt.Sprint(strings.Repeat(strings.Repeat("d", 200)+"/", 3), i, "_test.go")] = "x"
	}
	for name, c := range map[string]struct {
		settings []string
		change   files
	}{
		"it is not set":                 {nil, files{"new_test.go": "x"}},
		"there is no test to name":      {[]string{withValidate}, files{"code.go": "x"}},
		"a test is inline":              {[]string{withValidate}, files{"new_test.go": "x", "src/lib.rs": rustCode + rustTest}},
		"the list of tests is too long": {[]string{withValidate}, manyTests},
	} {
		t.Run(name, func(t *testing.T) {
			candidate := read(t, repo, repo.First, repo.CommitOn(repo.First, c.change), c.settings...)
			trial := candidate.Validation()

			assert.True(t, trial.IsGate())
			assert.Empty(t, trial.Select)
		})
	}
}

func TestInlineTestsChangeSidesWithoutTheirCode(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	newCode, newTest := strings.Replace(rustCode, "{ 1 }", "{ 2 }", 1), strings.Replace(rustTest, "old", "new", 1)
	base := repo.CommitOn(repo.First, files{"src/lib.rs": rustCode + rustTest})
	candidate := read(t, repo, base, repo.CommitOn(base, files{"src/lib.rs": newCode + newTest, "src/added.rs": newCode + newTest}))
	treeOf := func(purpose events.Purpose) files {
		return repo.FilesAt(lanestest.Must(candidate.Trial(t.Context(), evidence.Request{Purpose: purpose})).Tree)
	}

	onBase, oldForm := treeOf(events.ForTestsOnBase), treeOf(events.ForOldTests)

	assert.Equal(t, strings.Fields(rustCode+newTest), strings.Fields(onBase["src/lib.rs"]))
	assert.NotContains(t, onBase, "src/added.rs")
	assert.Equal(t, strings.Fields(newCode+rustTest), strings.Fields(oldForm["src/lib.rs"]))
	assert.Equal(t, strings.Fields(newCode), strings.Fields(oldForm["src/added.rs"]))
}

func TestOldInlineTestsFollowTheirCodeToAnotherFile(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	const other = "pub fn other() {}\n"
	newTest := strings.Replace(rustTest, "old", "new", 1)
	base := repo.CommitOn(repo.First, files{"src/calc.rs": rustCode + rustTest})
	moved := repo.CommitOn(base, files{"src/calc.rs": "", "src/calc/mod.rs": rustCode + newTest, "src/other.rs": other + "#[test] fn tries() {}\n"})

	oldForm := repo.FilesAt(lanestest.Must(read(t, repo, base, moved).Trial(t.Context(), evidence.Request{Purpose: events.ForOldTests})).Tree)

	assert.Equal(t, strings.Fields(rustCode+rustTest), strings.Fields(oldForm["src/calc/mod.rs"]))
	assert.Equal(t, strings.Fields(other), strings.Fields(oldForm["src/other.rs"]))
	assert.NotContains(t, oldForm, "src/calc.rs")
}

func TestCodeIsNotGarbledForItsPythonDoctests(t *testing.T) {
	t.Parallel()
	const module = "def one():\n    '>>> one()'\n    return 1\n"
	repo := newRepo(t)
	candidate := read(t, repo, repo.First, repo.CommitOn(repo.First, files{"one.py": module, "src/lib.rs": rustCode + rustTest}))

	garbled := repo.FilesAt(lanestest.Must(candidate.Trial(t.Context(), evidence.Request{Purpose: events.ForGarbledCandidate})).Tree)

	assert.Equal(t, module, garbled["one.py"])
	assert.Equal(t, Garbled, garbled["src/lib.rs"])
}

func TestTheRunsOfAStoredHandoffWithoutRunnersCanBeRepeated(t *testing.T) {
	t.Parallel()
	ctx, repo := t.Context(), newRepo(t)
	stubbed := repo.CommitOn(repo.First, files{"new_test.go": "final", "edited_test.go": "new edited", "code.go": "stub"})
	done := repo.CommitOn(stubbed, files{"code.go": "done"})
	trialOf := func(base, head events.SHA, purpose events.Purpose, commit events.SHA) machine.Trial {
		candidate := read(t, repo, base, head, withValidate)
		candidate.policy.Gate.Runner = ""
		return lanestest.Must(candidate.TrialOf(ctx, events.CommandRun{Purpose: purpose, Command: "make some", Commit: commit, Base: base}))
	}

	t.Run("the old tests ran beside the new ones", func(t *testing.T) {
		trial := trialOf(repo.First, done, events.ForOldTests, done)
		assert.Equal(t, changed(repo.FilesAt(done), files{"edited_test.go": "old edited"}), repo.FilesAt(trial.Tree))
		assert.Equal(t, []string{"edited_test.go"}, trial.Select)
	})
	t.Run("a red commit was staged on the base", func(t *testing.T) {
		trial := trialOf(repo.First, done, events.ForRedCommit, stubbed)
		assert.Equal(t, repo.First, trial.Commit)
		assert.Equal(t, repo.FilesAt(stubbed), repo.FilesAt(trial.Tree))
		assert.Equal(t, []string{"edited_test.go", "new_test.go"}, trial.Select)
	})
	t.Run("one from before a merge of the base was tried with that base", func(t *testing.T) {
		base := repo.CommitOn(repo.First, files{"other.go": "landed", "other_test.go": "landed"})
		merge := lanestest.Must(repo.CommitTree(ctx, lanestest.Must(repo.Merge(ctx, done, base, nil)).Tree, "Merge", done, base))
		head := repo.CommitOn(merge, files{"adapter.go": "for what has landed"})
		assert.Equal(t, changed(repo.FilesAt(head), files{"code.go": "stub"}), repo.FilesAt(trialOf(base, head, events.ForRedCommit, stubbed).Tree))
	})
}
