package lanestest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/gitexec"
)

// Base is the base branch of every test repository.
const Base = "main"

// Files maps paths to their content. In a change, an empty content deletes the file.
type Files = map[string]string

// A Repo is a real repository whose methods fail the test on an error.
type Repo struct {
	*gitexec.Repo
	// First is the repository's first commit.
	First events.SHA
	t     testing.TB
}

// NewRepo returns a repository that has Base checked out, at one commit with these files.
func NewRepo(t testing.TB, files Files) *Repo {
	t.Helper()
	repo, err := gitexec.Init(t.Context(), filepath.Join(t.TempDir(), "repo"), Base)
	require.NoError(t, err)
	t.Cleanup(repo.Close)
	r := &Repo{Repo: repo, t: t}
	r.First = r.CommitOnBase(files)
	return r
}

// Write changes files in the checkout, and commits nothing.
func (r *Repo) Write(change Files) {
	r.t.Helper()
	for name, content := range change {
		path := filepath.Join(r.Root, name)
		if content == "" {
			require.NoError(r.t, os.RemoveAll(path))
			continue
		}
		require.NoError(r.t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(r.t, os.WriteFile(path, []byte(content), 0o644))
	}
}

// CommitOnBase changes files in the checkout and commits everything there, as a person would.
func (r *Repo) CommitOnBase(change Files) events.SHA {
	r.t.Helper()
	r.Write(change)
	commit, err := r.CommitAll(r.t.Context(), "Change")
	require.NoError(r.t, err)
	return commit
}

// CommitOn makes a child of parent for each change, one after the other, and returns the last. It moves no ref.
func (r *Repo) CommitOn(parent events.SHA, changes ...Files) events.SHA {
	ctx := r.t.Context()
	for _, change := range changes {
		edits := map[string]gitexec.Entry{}
		for path, content := range change {
			edits[path] = gitexec.Entry{}
			if content != "" {
				edits[path] = gitexec.Entry{Mode: gitexec.ModeFile, SHA: Must(r.WriteBlob(ctx, []byte(content)))}
			}
		}
		parent = Must(r.CommitTree(ctx, Must(r.EditTree(ctx, parent, edits)), "Change", parent))
	}
	return parent
}

// Tip returns the commit that Base is at.
func (r *Repo) Tip() events.SHA { return Must(r.Resolve(r.t.Context(), string(gitexec.Branch(Base)))) }

// FilesAt returns all the files of a commit or a tree.
func (r *Repo) FilesAt(treeish events.SHA) Files {
	files := Files{}
	for _, change := range Must(r.Changes(r.t.Context(), "", treeish)) {
		files[change.Path] = string(Must(r.ReadBlob(r.t.Context(), change.New.SHA, 1<<20)))
	}
	return files
}

// Sh runs a shell script in the checkout, and returns its standard output without the last newline.
func (r *Repo) Sh(script string) string {
	r.t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Stderr = r.Root, &stderr
	stdout, err := cmd.Output()
	require.NoError(r.t, err, "%s\n%s%s", script, stdout, &stderr)
	return strings.TrimSuffix(string(stdout), "\n")
}
