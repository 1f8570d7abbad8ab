package candidate

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/gitexec"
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

const (
	goCode   = "package p\n\n// One is one.\nfunc One() int { return 1 }\n"
	rustCode = "pub fn one() -> i32 { 1 }\n"
	rustTest = "\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn old() {}\n}\n"
)

func TestChangesAreSortedIntoTestsAndCode(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	base := repo.CommitOn(repo.First, files{"one.go": goCode, "one.py": "'>>> 1'\na = 1\n", "doc/gen.go": goCode, "src/lib.rs": rustCode + rustTest})
	for name, c := range map[string]struct {
		settings  []string
		change    files
		protected []string
		// tests are the test files, each marked as new (+), edited (~) or deleted (-), and changedTests those that lose a line.
		tests, changedTests string
		needsNoTest         bool
	}{
		"code":            {change: files{"code.go": "x"}},
		"code and a test": {change: files{"code.go": "x", "new_test.go": "x"}, tests: "+new_test.go"},
		"an edited test": {
			change: files{"edited_test.go": "x", "new_test.go": "x"}, tests: "~edited_test.go +new_test.go", changedTests: "edited_test.go", needsNoTest: true,
		},
		"a test that is only added to": {change: files{"edited_test.go": "old edited\nmore\n"}, tests: "~edited_test.go", needsNoTest: true},
		"a deleted test":               {change: files{"deleted_test.go": ""}, tests: "-deleted_test.go", changedTests: "deleted_test.go", needsNoTest: true},
		"documents":                    {change: files{"README.md": "x", "doc/guide.html": "x", "docs/conf.py": "x", "LICENSE-MIT": "x"}, needsNoTest: true},
		"a document and code":          {change: files{"README.md": "x", "code.go": ""}},
		"code under doc":               {change: files{"doc/gen.go": strings.Replace(goCode, "1", "2", 1)}},
		"a comment":                    {change: files{"one.go": strings.Replace(goCode, "is one", "returns 1", 1)}, needsNoTest: true},
		"a directive":                  {change: files{"one.go": strings.Replace(goCode, "// One is one.", "//go:noinline", 1)}},
		"a new file of comments":       {change: files{"__init__.py": "# empty\n"}},
		"a protected file":             {change: files{"Makefile": "x"}, protected: []string{"Makefile"}, needsNoTest: true},
		"an inline test": {
			change: files{"src/lib.rs": rustCode + strings.Replace(rustTest, "old", "new", 1)}, tests: "~src/lib.rs", changedTests: "src/lib.rs", needsNoTest: true,
		},
		"code, and an inline test that is only added": {
			change: files{"src/lib.rs": strings.Replace(rustCode+rustTest, "{ 1 }", "{ 2 }", 1) + "#[test]\nfn new() {}\n"}, tests: "~src/lib.rs",
		},
		"a Python doctest":           {change: files{"one.py": "'>>> 2'\na = 1\n"}, tests: "~one.py", changedTests: "one.py", needsNoTest: true},
		"code beside an inline test": {change: files{"src/lib.rs": strings.Replace(rustCode+rustTest, "{ 1 }", "{ 2 }", 1)}},
		"the project's own globs": {
			settings: []string{"gate.tests = ['checks/**']", "gate.untested = ['*.go']"}, change: files{"checks/a": "x", "edited_test.go": "x"},
			tests: "+checks/a", needsNoTest: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			candidate := read(t, repo, base, repo.CommitOn(base, c.change), c.settings...)

			var tests []string
			for _, file := range candidate.TestFiles() {
				mark := "~"
				if file.New {
					mark = "+"
				} else if file.Deleted {
					mark = "-"
				}
				tests = append(tests, mark+file.Path)
			}
			assert.Equal(t, c.tests, strings.Join(tests, " "))
			assert.Equal(t, c.changedTests, strings.Join(lanestest.Must(candidate.ChangedTests(t.Context())), " "))
			assert.Equal(t, c.needsNoTest, len(candidate.Code(c.protected)) == 0)
		})
	}
}

func TestALinkNeedsNoTestIfItMovesBetweenFilesThatNeedNone(t *testing.T) {
	t.Parallel()
	ctx, repo := t.Context(), newRepo(t)
	linkTo := func(parent events.SHA, target string) events.SHA {
		link := gitexec.Entry{Mode: gitexec.ModeSymlink, SHA: lanestest.Must(repo.WriteBlob(ctx, []byte(target)))}
		tree := lanestest.Must(repo.EditTree(ctx, parent, map[string]gitexec.Entry{"bin/go": link}))
		return lanestest.Must(repo.CommitTree(ctx, tree, "Link", parent))
	}
	pinned := linkTo(repo.First, ".go-1.1.pkg")
	needsNoTest := func(base events.SHA, target string) bool {
		return len(read(t, repo, base, linkTo(base, target)).Code(nil)) == 0
	}

	assert.True(t, needsNoTest(pinned, ".go-1.2.pkg"))
	for _, target := range []string{"../code.go", "../../README.md", "/README.md"} {
		assert.False(t, needsNoTest(pinned, target), target)
	}
	assert.False(t, needsNoTest(repo.First, ".go-1.2.pkg"), "a new link")
	assert.False(t, needsNoTest(linkTo(repo.First, "../code.go"), ".go-1.2.pkg"), "a link to code")
}

func TestMutantsAndSizeConcernOnlyCode(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	commit := repo.CommitOn(repo.First, files{"one.go": goCode, "one_test.go": goCode, "magefile.go": goCode, "README.md": "1 + 1"})
	candidate := read(t, repo, repo.First, commit)

	mutants := lanestest.Must(candidate.Mutants(t.Context(), []string{"magefile.go"}))

	require.NotEmpty(t, mutants)
	for _, mutant := range mutants {
		assert.Equal(t, "one.go", mutant.Path)
	}
	assert.Equal(t, 6, lanestest.Must(candidate.Lines(t.Context())))
}
