package gitexec

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// CommitPaths commits some files of the checkout at Root as they are now, and leaves whatever else is staged or edited
// as it is. It signs the commit if git's config asks for that.
func (r *Repo) CommitPaths(ctx context.Context, message string, paths ...string) (events.SHA, error) {
	inv, err := r.asOperator(ctx)
	if err != nil {
		return "", err
	}
	inv = inv.withEnv("GIT_LITERAL_PATHSPECS=1")
	if _, err := r.run(ctx, inv, append([]string{"add", "--all", "--sparse", "--"}, paths...)...); err != nil {
		return "", err
	}
	run := r.run
	if sign, err := r.SignsCommits(ctx); err != nil {
		return "", err
	} else if sign {
		run = r.runSigning
	}
	inv.outlivesHost, inv.config = true, settings{{"i18n.commitEncoding", "UTF-8"}}
	if _, err := run(ctx, inv.withInput(message), append([]string{"commit", "--quiet", "--only", "--cleanup=whitespace", "--file=-", "--"}, paths...)...); err != nil {
		return "", err
	}
	return r.Resolve(ctx, "HEAD")
}

// CurrentBranch returns the branch of the checkout at Root, or ErrNotFound if HEAD is detached.
// A checkout that a landing left on a side branch counts as being on the branch that it left.
func (r *Repo) CurrentBranch(context.Context) (string, error) {
	head, err := worktree{gitDir: r.gitDir}.readHead()
	if err != nil {
		return "", err
	}
	if base, ok := baseOfSide(head); ok {
		return base, nil
	}
	if name, ok := strings.CutPrefix(string(head), branchPrefix); ok {
		return name, nil
	}
	return "", errors.WithHint(mark(errors.Newf("%s is not on a branch", r.Root), ErrNotFound),
		"run `git switch BRANCH`")
}

// CommitAll commits everything in the checkout at Root, and never signs.
func (r *Repo) CommitAll(ctx context.Context, message string) (events.SHA, error) {
	config, err := r.settings(ctx)
	if err != nil {
		return "", err
	}
	if _, err := r.git(ctx, "add", "--all"); err != nil {
		return "", err
	}
	commit := r.inCheckout().withInput(message).withEnv(configEnv(config.identity().settings())...)
	commit.outlivesHost = true
	if _, err := r.run(ctx, commit, "commit", "--quiet", "--no-gpg-sign", "--allow-empty", "--file=-"); err != nil {
		return "", err
	}
	return r.Resolve(ctx, "HEAD")
}

// Snapshot returns the tree that `git add --all` would stage in the checkout at Root. It changes no file, ref or index.
func (r *Repo) Snapshot(ctx context.Context) (events.SHA, error) {
	dir, err := os.MkdirTemp("", "landfall-index-")
	if err != nil {
		return "", errors.WithStack(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	// The real index says which files are tracked though ignored, or left out of a sparse checkout. Its copy keeps its
	// time, by which git knows the files that changed just as it was written.
	real, index := filepath.Join(r.gitDir, "index"), filepath.Join(dir, "index")
	if info, err := os.Stat(real); err == nil {
		if err := errors.Join(os.WriteFile(index, []byte(readOptional(real)), 0o600), os.Chtimes(index, info.ModTime(), info.ModTime())); err != nil {
			return "", err
		}
	}
	inv := r.inCheckout().withEnv("GIT_INDEX_FILE=" + index)
	if _, err := r.run(ctx, inv, "add", "--all"); err != nil {
		return "", err
	}
	out, err := r.run(ctx, inv, "write-tree")
	return events.SHA(strings.TrimSpace(out)), err
}

// Uncommitted lists the staged, edited and untracked files under dir, which is absolute or relative
// to Root. The paths are relative to the top of the checkout.
func (r *Repo) Uncommitted(ctx context.Context, dir string) ([]string, error) {
	inv := r.inCheckout()
	if filepath.IsAbs(dir) {
		if !exists(dir) {
			return nil, nil
		}
		inv, dir = invocation{dir: dir}, "."
	}
	out, err := r.run(ctx, inv.withEnv("GIT_LITERAL_PATHSPECS=1"), "status", "--porcelain", "-z", "--no-renames",
		"--untracked-files=all", "--ignore-submodules=dirty", "--", filepath.Clean(dir))
	var paths []string
	for _, record := range splitNUL(out) {
		paths = append(paths, record[len("XY "):])
	}
	return paths, err
}
