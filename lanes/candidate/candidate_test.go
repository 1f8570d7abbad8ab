package candidate

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/internal/config"
	"landfall/lanes/lanestest"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

type files = lanestest.Files

func newRepo(t *testing.T) *lanestest.Repo {
	return lanestest.NewRepo(t, files{"code.go": "old code", "edited_test.go": "old edited", "deleted_test.go": "old deleted"})
}

// read returns the candidate at a commit, under a policy with these settings.
func read(t *testing.T, repo *lanestest.Repo, base, commit events.SHA, settings ...string) *Candidate {
	file := lanestest.Must(config.Parse([]byte(lanestest.Config(settings...))))
	return lanestest.Must(Read(t.Context(), repo.Repo, &file.Policy, base, commit))
}

// changed returns base with a change made to it.
func changed(base, change files) files {
	all := maps.Clone(base)
	maps.Copy(all, change)
	maps.DeleteFunc(all, func(_, content string) bool { return content == "" })
	return all
}

func TestChangesAreSortedIntoTestsAndCode(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	for name, c := range map[string]struct {
		settings            []string
		change              files
		tests, oldTests     []string
		allNew, needsNoTest bool
	}{
		"code":            {change: files{"code.go": "x"}, allNew: true},
		"code and a test": {change: files{"code.go": "x", "new_test.go": "x"}, tests: []string{"new_test.go"}, allNew: true},
		"an edited test": {
			change: files{"edited_test.go": "x", "new_test.go": "x"},
			tests:  []string{"edited_test.go", "new_test.go"}, oldTests: []string{"edited_test.go"}, needsNoTest: true,
		},
		"a deleted test": {
			change: files{"deleted_test.go": "", "new_test.go": "x"},
			tests:  []string{"new_test.go"}, oldTests: []string{"deleted_test.go"}, allNew: true, needsNoTest: true,
		},
		"a document":          {change: files{"README.md": "x"}, allNew: true, needsNoTest: true},
		"a document and code": {change: files{"README.md": "x", "code.go": ""}, allNew: true},
		"the project's own globs": {
			settings: []string{"gate.tests = ['checks/**']", "gate.untested = ['*.go']"}, change: files{"checks/a": "x", "edited_test.go": "x"},
			tests: []string{"checks/a"}, allNew: true, needsNoTest: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			candidate := read(t, repo, repo.First, repo.CommitOn(repo.First, c.change), c.settings...)

			assert.Equal(t, c.tests, candidate.Tests())
			assert.Equal(t, c.oldTests, candidate.OldTests())
			assert.Equal(t, c.allNew, candidate.AllTestsAreNew())
			assert.Equal(t, c.needsNoTest, candidate.NeedsNoTest())
		})
	}
}
