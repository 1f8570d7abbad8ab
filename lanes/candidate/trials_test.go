package candidate

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/lanes/lanestest"
	"landfall/lanes/machine"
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
			commit, files{"code.go": "new code", "edited_test.go": "old edited", "deleted_test.go": "old deleted", "added_test.go": "added"},
			[]string{"deleted_test.go", "edited_test.go"}, true,
		},
	} {
		t.Run(string(purpose), func(t *testing.T) {
			trial := lanestest.Must(candidate.Trial(t.Context(), purpose))

			assert.Equal(t, want.tree, repo.FilesAt(cmp.Or(trial.Tree, trial.Commit)))
			assert.Equal(t, machine.Trial{
				Purpose: purpose, Commit: want.commit, Base: repo.First, Tree: trial.Tree, Command: "make some", Tests: want.tests, CheckBuild: want.checkBuild,
			}, trial)
			recorded := events.CommandRun{Purpose: purpose, Commit: trial.Commit, Base: trial.Base}
			assert.Equal(t, trial, lanestest.Must(candidate.TrialOf(t.Context(), recorded)), "an audit repeats the same trial")
		})
	}
	t.Run("build", func(t *testing.T) {
		want := machine.Trial{Purpose: events.ForBuild, Commit: repo.First, Command: "make build"}
		assert.Equal(t, want, lanestest.Must(candidate.Trial(t.Context(), events.ForBuild)))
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
		"the list of tests is too long": {[]string{withValidate}, manyTests},
	} {
		t.Run(name, func(t *testing.T) {
			candidate := read(t, repo, repo.First, repo.CommitOn(repo.First, c.change), c.settings...)
			trial := lanestest.Must(candidate.Trial(t.Context(), events.ForCandidate))

			assert.True(t, trial.IsGate())
			assert.Empty(t, trial.Tests)
		})
	}
}

func TestRedCommitsAreTheFirstThatHaveTheFinalTests(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	test := files{"new_test.go": "final"}
	version := func(text string) files { return files{"code.go": text} }
	for name, c := range map[string]struct {
		commits []files
		// want holds the code at each commit that is tried.
		want []string
	}{
		"a single commit":                {[]files{changed(test, version("done"))}, nil},
		"the tests come first":           {[]files{test, version("stub"), version("done")}, []string{"old code", "stub"}},
		"the tests come last":            {[]files{version("stub"), version("done"), test}, nil},
		"the tests change along the way": {[]files{{"new_test.go": "draft"}, changed(test, version("stub")), version("done")}, []string{"stub"}},
		"a commit has the final tree":    {[]files{changed(test, version("done")), version("detour"), version("done")}, []string{"detour"}},
		"at most three are tried":        {[]files{test, version("1"), version("2"), version("3"), version("done")}, []string{"old code", "1", "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			candidate := read(t, repo, repo.First, repo.CommitOn(repo.First, c.commits...))
			var got []string
			for _, trial := range lanestest.Must(candidate.RedCommitTrials(t.Context())) {
				assert.Equal(t, machine.Trial{Purpose: events.ForRedCommit, Commit: trial.Commit, Base: repo.First, CheckBuild: true}, trial)
				got = append(got, repo.FilesAt(trial.Commit)["code.go"])
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestARedCommitFromBeforeAMergeOfTheBaseIsTriedWithThatBase(t *testing.T) {
	t.Parallel()
	ctx, repo := t.Context(), newRepo(t)
	stubbed := repo.CommitOn(repo.First, files{"new_test.go": "final", "code.go": "stub"})
	done := repo.CommitOn(stubbed, files{"code.go": "done"})
	base := repo.CommitOn(repo.First, files{"other.go": "landed", "other_test.go": "landed"})
	merge := lanestest.Must(repo.CommitTree(ctx, lanestest.Must(repo.Merge(ctx, done, base, nil)).Tree, "Merge", done, base))
	head := repo.CommitOn(merge, files{"adapter.go": "for what has landed"})
	candidate := read(t, repo, base, head)

	trials := lanestest.Must(candidate.RedCommitTrials(ctx))

	// Neither the merge nor the commit before it is tried: they are red only because of what the base brought in.
	require.Len(t, trials, 1)
	assert.Equal(t, stubbed, trials[0].Commit)
	assert.Equal(t, changed(repo.FilesAt(head), files{"code.go": "stub"}), repo.FilesAt(trials[0].Tree))
	recorded := events.CommandRun{Purpose: events.ForRedCommit, Commit: stubbed, Base: base}
	assert.Equal(t, trials[0], lanestest.Must(candidate.TrialOf(ctx, recorded)))
}
