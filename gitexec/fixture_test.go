package gitexec

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
)

// trunk is the base branch of every test repository.
const trunk = "release/2.x"

type files = map[string]string

func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "gitexec-home")
	if err != nil {
		panic(err)
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "GIT_") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range (files{"HOME": home, "XDG_CONFIG_HOME": home, "GIT_CONFIG_NOSYSTEM": "1"}) {
		_ = os.Setenv(name, value)
	}
	if path := os.Getenv("LANDFALL_TEST_GITCONFIG"); path != "" {
		if err := writeFiles(home, files{".gitconfig": string(must(os.ReadFile(path)))}); err != nil {
			panic(err)
		}
	}
	code := m.Run()
	_ = os.RemoveAll(home)
	os.Exit(code)
}

// A fixture is an operator's repository, with no user.name, at a path with a space and an accent.
type fixture struct {
	*Repo
	t     testing.TB
	first events.SHA
}

func newFixture(t testing.TB, content files, initFlags ...string) *fixture {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "my projét")
	require.NoError(t, writeFiles(dir, content))
	shell(t, dir, "git init -q --template= -b "+trunk+" "+strings.Join(initFlags, " ")+" && git add -A && git commit -qm first")
	return openFixture(t, dir)
}

func openFixture(t testing.TB, dir string) *fixture {
	t.Helper()
	repo, err := Open(t.Context(), dir)
	require.NoError(t, err)
	t.Cleanup(repo.Close)
	return &fixture{repo, t, must(repo.Resolve(t.Context(), "HEAD"))}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func shellCommand(dir, script string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GIT_AUTHOR_NAME=Author", "GIT_AUTHOR_EMAIL=author@example.com",
		"GIT_COMMITTER_NAME=Author", "GIT_COMMITTER_EMAIL=author@example.com")
	return cmd
}

func shell(t testing.TB, dir, script string) string {
	t.Helper()
	var said strings.Builder
	cmd := shellCommand(dir, script)
	cmd.Stderr = &said
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", script, out, &said)
	return strings.TrimRight(string(out), "\n")
}

func (f *fixture) sh(script string) string {
	f.t.Helper()
	return shell(f.t, f.Root, script)
}

// commit makes a child of parent; an empty content deletes the file.
func (f *fixture) commit(parent events.SHA, content files) events.SHA {
	ctx, edits := f.t.Context(), map[string]Entry{}
	for name, text := range content {
		edits[name] = (Entry{})
		if text != "" {
			edits[name] = Entry{ModeFile, must(f.WriteBlob(ctx, []byte(text)))}
		}
	}
	return must(f.CommitTree(ctx, must(f.EditTree(ctx, parent, edits)), "change", parent))
}

func (f *fixture) content(treeish events.SHA) files {
	found := files{}
	for _, change := range must(f.Changes(f.t.Context(), "", treeish)) {
		found[change.Path] = string(must(f.ReadBlob(f.t.Context(), change.New.SHA, 1<<20)))
	}
	return found
}

func (f *fixture) trunkTip() events.SHA { return must(f.Resolve(f.t.Context(), trunk)) }

// land commits content on the base branch with SwapBranch, and returns the commit.
func (f *fixture) land(content files) events.SHA {
	f.t.Helper()
	from := f.trunkTip()
	to := f.commit(from, content)
	require.NoError(f.t, f.SwapBranch(f.t.Context(), trunk, from, to))
	return to
}

func (f *fixture) newCopy(options PoolOptions) *Copy {
	f.t.Helper()
	c := must(must(f.OpenPool(filepath.Join(f.t.TempDir(), "pool: é"), options)).Get(f.t.Context()))
	f.reset(c, f.first)
	return c
}

func (f *fixture) reset(c *Copy, at events.SHA) {
	f.t.Helper()
	require.NoError(f.t, c.Reset(f.t.Context(), Checkout{Head: at, Branch: "impl/w-1", BaseBranch: trunk, Base: at}))
}

// countProcesses counts the git processes that do starts.
func (f *fixture) countProcesses(do func()) int64 {
	before := f.ProcessCount()
	do()
	return f.ProcessCount() - before
}

// refLock returns the file that git takes to update a ref, relative to the top of the checkout.
func (f *fixture) refLock(ref Ref) string {
	if _, ok := f.worktrees()[0].reftable(); ok {
		return ".git/reftable/tables.list.lock"
	}
	return ".git/" + string(ref) + ".lock"
}
