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

// A Repo is an open repository.
type Repo struct {
	Root      string // the top of the checkout that it was opened from
	CommonDir string // the git folder that all its worktrees share

	gitDir     string
	program    string
	version    version
	format     objectFormat
	env        []string
	processes  *atomic.Int64
	configScan atomic.Pointer[configScan]

	reader  *batchProcess
	updater *batchProcess
	writers map[objectType]*batchProcess

	commits   cache[events.SHA, Commit]
	trees     cache[events.SHA, []treeEntry]
	treeNodes cache[events.SHA, *treeNode]
	blobs     cache[events.SHA, []byte]
	stripped  cache[strippedKey, events.SHA]

	mu         sync.Mutex
	config     settings
	scratches  []string // scratch folders that are not in use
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
	r.version = parseVersion("version " + installed) // needed to disable config hooks, which `git init` would run
	if _, err := r.git(ctx, "init", "--quiet", "--template=", "--initial-branch="+branch); err != nil {
		return nil, err
	}
	r.configScan.Store(nil) // the cached scan predates the new repository's config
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

// discover finds the repository's folders, object format and git version, and sets up the batch processes.
func (r *Repo) discover(ctx context.Context) error {
	if _, err := os.Stat(r.Root); err != nil {
		return errors.WithHint(errors.Wrap(err, "open the repository"), "name a folder of your project")
	}
	// The trace output begins with git's version, which saves running `git version`.
	var trace strings.Builder
	out, err := r.runHookless(ctx, invocation{dir: r.Root, env: []string{"GIT_TRACE2=2", "GIT_TRACE2_BRIEF=1"}, stderr: &trace}, []string{
		"rev-parse", "--is-bare-repository", "--show-object-format", "--path-format=absolute",
		"--git-common-dir", "--git-dir", "--show-toplevel",
	})
	if err != nil && exitCode(err) < 0 {
		return err
	}
	r.version = parseVersion(trace.String()) // zero if git is too old to trace, which check rejects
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
		_, reason, _ := strings.Cut(trace.String(), "fatal: ")
		reason, _, _ = strings.Cut(reason, "\n")
		return errors.WithHint(errors.Newf("git cannot open a checkout at %s: %s", r.Root, reason),
			"run `git status` there, and follow what it says")
	}
	r.format, r.CommonDir, r.gitDir, r.Root = objectFormat(fields[1]), fields[2], fields[3], fields[4]
	if err := r.checkRefFormat(); err != nil {
		return err
	}
	r.reader = &batchProcess{repo: r, args: []string{"cat-file", "--batch-command"}}
	r.updater = &batchProcess{repo: r, args: []string{"update-ref", "-z", "--stdin"}, outlivesHost: true}
	r.writers = map[objectType]*batchProcess{}
	for _, kind := range []objectType{blobType, treeType, commitType} {
		r.writers[kind] = &batchProcess{repo: r, spooled: true,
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

// statePath returns a path in the folder, inside the git folder, that holds this package's locks and scratch space.
func (r *Repo) statePath(name string) string { return filepath.Join(r.CommonDir, "landfall-git", name) }
