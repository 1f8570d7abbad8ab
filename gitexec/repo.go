// Package gitexec is the only code that runs git: reads, writes, merges, the working copies of
// agents and gates, and moving the base branch under an operator's checkout.
//
// Starting a process costs more than most git operations, so objects and refs go through a few
// long-lived processes. Git never prompts, signs, runs a hook or collects garbage on our behalf.
// Everything is safe for concurrent use.
package gitexec

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// A Ref is a full ref name, such as refs/heads/main.
type Ref string

const branchPrefix = "refs/heads/"

// Branch returns the ref of a local branch.
func Branch(name string) Ref { return Ref(branchPrefix + name) }

// A Repo is an open repository.
type Repo struct {
	Root      string // the top of the checkout that it was opened from
	CommonDir string // the git folder that all its worktrees share

	gitDir    string
	program   string
	version   version
	format    objectFormat
	env       []string
	processes *atomic.Int64
	scan      atomic.Pointer[configScan]

	reader  *server
	updater *server
	writers map[objectType]*server

	commits  cache[events.SHA, Commit]
	trees    cache[events.SHA, []treeEntry]
	folders  cache[events.SHA, *folder]
	blobs    cache[events.SHA, []byte]
	stripped cache[strippedKey, events.SHA]

	mu         sync.Mutex
	config     settings
	scratches  []string // idle
	submodules map[string]*Repo
}

// Open opens the repository whose checkout contains dir.
func Open(ctx context.Context, dir string) (*Repo, error) {
	r, err := newRepo(dir)
	if err != nil {
		return nil, err
	}
	return r, r.discover(ctx)
}

// Init makes a repository in dir, on an unborn branch.
func Init(ctx context.Context, dir, branch string) (*Repo, error) {
	r, err := newRepo(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(r.Root, 0o777); err != nil {
		return nil, errors.WithStack(err)
	}
	installed, err := r.Version(ctx)
	if err != nil {
		return nil, err
	}
	r.version = parseVersion("version " + installed) // `git init` runs a hook too
	if _, err := r.git(ctx, "init", "--quiet", "--template=", "--initial-branch="+branch); err != nil {
		return nil, err
	}
	r.scan.Store(nil) // it lacks the new repository's config
	return r, r.discover(ctx)
}

func newRepo(dir string) (*Repo, error) {
	program, err := exec.LookPath("git")
	if err != nil {
		return nil, errors.WithHintf(errors.New("git is not on PATH"), "install git %s or newer", oldestGit)
	}
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	return &Repo{Root: root, program: program, env: hostEnv(), processes: new(atomic.Int64)}, nil
}

func (r *Repo) discover(ctx context.Context) error {
	if _, err := os.Stat(r.Root); err != nil {
		return errors.WithHint(errors.Wrap(err, "open the repository"), "name a folder of your project")
	}
	// The trace begins with git's version, which saves a process.
	var trace strings.Builder
	out, err := r.runOnly(ctx, call{dir: r.Root, env: []string{"GIT_TRACE2=2", "GIT_TRACE2_BRIEF=1"}, stderr: &trace}, []string{
		"rev-parse", "--is-bare-repository", "--show-object-format", "--path-format=absolute",
		"--git-common-dir", "--git-dir", "--show-toplevel",
	})
	if err != nil && exitCode(err) < 0 {
		return err
	}
	r.version = parseVersion(trace.String()) // a git that cannot trace is too old
	if err := r.version.check(); err != nil {
		return err
	}
	fields := lines(out)
	switch {
	case len(fields) > 0 && fields[0] == "true", strings.Contains(trace.String(), "cannot use bare repository"):
		return errors.WithHint(errors.Newf("%s is a bare repository", r.Root), "clone it, and run landfall in the clone")
	case strings.Contains(trace.String(), "not a git repository"):
		return errors.WithHint(errors.Newf("%s is not in a git repository", r.Root),
			"change to your project's folder, or run `git init`")
	case err != nil || len(fields) != 5:
		_, said, _ := strings.Cut(trace.String(), "fatal: ")
		said, _, _ = strings.Cut(said, "\n")
		return errors.WithHint(errors.Newf("git cannot open a checkout at %s: %s", r.Root, said),
			"run `git status` there, and follow what it says")
	}
	r.format, r.CommonDir, r.gitDir, r.Root = objectFormat(fields[1]), fields[2], fields[3], fields[4]
	if err := r.checkRefFormat(); err != nil {
		return err
	}
	r.reader = &server{repo: r, args: []string{"cat-file", "--batch-command"}}
	r.updater = &server{repo: r, args: []string{"update-ref", "-z", "--stdin"}, finishes: true}
	r.writers = map[objectType]*server{}
	for _, kind := range []objectType{blobType, treeType, commitType} {
		r.writers[kind] = &server{repo: r, spooled: true,
			args: []string{"hash-object", "-w", "-t", string(kind), "--no-filters", "--stdin-paths"}}
	}
	return nil
}

func (r *Repo) checkRefFormat() error {
	own := worktree{r.Root, r.gitDir}
	if _, ok := own.reftable(); ok && !r.version.atLeast(sharesReftable) {
		return errors.WithHintf(errors.Newf("%s keeps its refs in the reftable format, for which git %s is too old", r.Root, r.version),
			"install git %s or newer", sharesReftable)
	}
	_, err := own.readHead()
	return err
}

// Close ends the long-lived git processes.
func (r *Repo) Close() {
	r.dropScratches()
	r.reader.close()
	r.updater.close()
	for _, writer := range r.writers {
		writer.close()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sub := range r.submodules {
		sub.Close()
	}
}

// ProcessCount returns how many git processes have been started.
func (r *Repo) ProcessCount() int64 { return r.processes.Load() }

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

// CommitAll commits everything in the checkout at Root.
func (r *Repo) CommitAll(ctx context.Context, message string) (events.SHA, error) {
	config, err := r.settings(ctx)
	if err != nil {
		return "", err
	}
	if _, err := r.git(ctx, "add", "--all"); err != nil {
		return "", err
	}
	commit := r.own().feed(message).with(configEnv(config.identity().settings())...)
	commit.finishes = true
	if _, err := r.run(ctx, commit, "commit", "--quiet", "--allow-empty", "--file=-"); err != nil {
		return "", err
	}
	return r.Resolve(ctx, "HEAD")
}

// Uncommitted lists the staged, edited and untracked files under dir, which is absolute or relative
// to Root. The paths are relative to the top of the checkout.
func (r *Repo) Uncommitted(ctx context.Context, dir string) ([]string, error) {
	where := r.own()
	if filepath.IsAbs(dir) {
		if !exists(dir) {
			return nil, nil
		}
		where, dir = call{dir: dir}, "."
	}
	out, err := r.run(ctx, where.with("GIT_LITERAL_PATHSPECS=1"), "status", "--porcelain", "-z", "--no-renames",
		"--untracked-files=all", "--ignore-submodules=dirty", "--", filepath.Clean(dir))
	var paths []string
	for _, record := range records(out) {
		paths = append(paths, record[len("XY "):])
	}
	return paths, err
}

// ReadableDirs returns the folders of the repository that a process confined to a copy must be able to
// read. Submodules are plain files in a copy, and need none.
func (r *Repo) ReadableDirs() []string {
	folders := []string{r.objectDir()}
	seen := map[string]bool{r.objectDir(): true}
	for i := 0; i < len(folders); i++ {
		for _, line := range lines(readOptional(filepath.Join(folders[i], "info", "alternates"))) {
			if dir := absolute(folders[i], line); !seen[dir] && exists(dir) {
				seen[dir] = true
				folders = append(folders, dir)
			}
		}
	}
	return append(folders, r.readableLFS()...)
}

func (r *Repo) objectDir() string { return filepath.Join(r.CommonDir, "objects") }

// state returns a path in the folder that holds this package's locks and scratch space.
func (r *Repo) state(name string) string { return filepath.Join(r.CommonDir, "landfall-git", name) }
