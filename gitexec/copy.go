package gitexec

import (
	"cmp"
	"context"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/cockroachdb/errors"
)

// A Copy is a working copy for one agent or gate at a time.
//
// Nothing in Dir is trusted. The host lists and compares the files itself, and runs git there only
// with a git folder of its own and on paths that it names, so git never looks into a .git in Dir.
type Copy struct {
	Dir     string // the working tree
	Temp    string // its temporary folder, emptied by Reset
	Private string // for the host's notes; survives Reset, unless Dir had to be made anew

	repo    *Repo
	options PoolOptions
	home    string
	hostDir string

	mu      sync.Mutex
	known   map[string]knownFile // the files as the last Reset in this process left them
	settled int64                // the file system's clock at the end of that Reset
}

type knownFile struct {
	Entry
	stamp stamp
}

// A Checkout says what a copy shall hold.
type Checkout struct {
	Head       SHA
	Tree       SHA    // the files; by default Head's
	Branch     string // the branch at Head; if empty, HEAD is detached
	BaseBranch string // a private branch at Base, if both are set
	Base       SHA
}

// A resetRecord is on disk only while the last Reset is complete.
type resetRecord struct {
	Checkout
	CopiedIn   []string
	Attributes map[string]SHA
}

func (c *Copy) recordPath() string { return filepath.Join(c.hostDir, "reset.json") }

func (c *Copy) record() (resetRecord, bool) {
	var record resetRecord
	err := json.Unmarshal([]byte(readOptional(c.recordPath())), &record)
	return record, err == nil
}

func (c *Copy) path(name string) string { return c.Dir + "/" + name }

func (c *Copy) makeFolders() error {
	if err := ensureDir(c.home); err != nil {
		return err
	}
	if !isDir(c.Dir) {
		// Notes about what was installed in the working tree went with it.
		if err := errors.Join(removeAll(c.Private), removeAll(c.hostDir)); err != nil {
			return err
		}
	}
	return errors.Join(ensureDir(c.Dir), ensureDir(c.Temp), ensureDir(c.Private))
}

// enter locks the copy, which waits for any git that a killed process left at work in it, and
// returns how to run git there. The caller releases the call's lock.
func (c *Copy) enter(ctx context.Context) (call, error) {
	config, err := c.repo.settings(ctx)
	if err != nil {
		return call{}, err
	}
	if err := c.makeFolders(); err != nil {
		return call{}, err
	}
	lock, err := hold(ctx, filepath.Join(c.home, "lock"))
	if err != nil {
		return call{}, err
	}
	files := c.repo.gitFolder(unbornHead, nil)
	files["info/exclude"] = c.repo.excludes()
	maps.DeleteFunc(files, func(name, content string) bool { return readOptional(filepath.Join(c.hostDir, name)) == content })
	if err := writeGitFolder(c.hostDir, files); err != nil {
		release(lock)
		return call{}, err
	}
	where := c.repo.isolated(c.hostDir, c.Dir, slices.Concat(config.conversion(), config.remoteAccess(),
		config.only("core.excludesfile", "lfs."),
		settings{{"lfs.storage", absolute(c.repo.CommonDir, cmp.Or(config.get("lfs.storage"), "lfs"))}}))
	where.held = lock
	return where, nil
}

func (r *Repo) excludes() string {
	return readOptional(filepath.Join(r.CommonDir, "info", "exclude")) + "\n"
}

// Reset makes the copy hold exactly a checkout, with a new .git of its own, whatever was done to it.
func (c *Copy) Reset(ctx context.Context, to Checkout) error {
	for _, branch := range []string{to.Branch, to.BaseBranch} {
		if branch != "" && !Branch(branch).valid() {
			return errors.Newf("%q cannot be the name of a branch", branch)
		}
	}
	head, err := c.repo.Commit(ctx, to.Head)
	if err != nil {
		return err
	}
	if to.Tree, err = c.repo.treeOf(ctx, cmp.Or(to.Tree, head.Tree)); err != nil {
		return err
	}
	want, err := c.repo.layOut(ctx, to.Tree)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	where, err := c.enter(ctx)
	if err != nil {
		return err
	}
	defer release(where.held)
	return errors.Wrapf(c.reset(ctx, where, to, want), "reset %s", c.Dir)
}

func (c *Copy) reset(ctx context.Context, where call, to Checkout, want layout) (err error) {
	before, _ := c.record()
	record := resetRecord{Checkout: to, Attributes: want.attributes()}
	if err := errors.Join(removeAll(c.recordPath()), removeAll(c.Temp), ensureDir(c.Temp)); err != nil {
		return err
	}
	if err := c.removeDeleted(ctx, before.Tree, to.Tree); err != nil {
		return err
	}
	// Other attributes may turn the same blobs into other bytes.
	if err := c.checkOut(ctx, where, want, maps.Equal(before.Attributes, record.Attributes)); err != nil {
		return err
	}
	if record.CopiedIn, err = c.copyIn(want); err != nil {
		return err
	}
	if err := c.writeAgentGit(ctx, record, want); err != nil {
		return err
	}
	data, err := json.Marshal(record)
	if err == nil {
		err = os.WriteFile(c.recordPath(), data, 0o600)
	}
	c.settled = stampAt(c.recordPath()).Changed
	return errors.WithStack(err)
}

// copyIn copies the CopyIn files that the tree leaves room for, and returns their paths.
func (c *Copy) copyIn(want layout) ([]string, error) {
	var names []string
	source := os.DirFS(c.repo.Root)
	for _, glob := range c.options.CopyIn {
		found, err := doublestar.Glob(source, glob+"/**", doublestar.WithFilesOnly(), doublestar.WithNoFollow())
		if err != nil {
			return nil, errors.Wrapf(err, "find %s", glob)
		}
		direct, _ := doublestar.Glob(source, glob, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
		names = slices.Concat(names, found, direct)
	}
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		info, err := fs.Stat(source, name)
		return err != nil || !info.Mode().IsRegular() || !want.hasRoomFor(name)
	})
	for _, name := range names {
		if err := c.copyFile(name); err != nil {
			return nil, errors.Wrapf(err, "copy in %s", name)
		}
	}
	return names, nil
}

func (c *Copy) copyFile(name string) error {
	from := filepath.Join(c.repo.Root, name)
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	dir := c.Dir
	for part := range strings.SplitSeq(path.Dir(name), "/") {
		dir = filepath.Join(dir, part)
		if err := ensureDir(dir); err != nil {
			return err
		}
	}
	if err := removeAll(c.path(name)); err != nil {
		return err
	}
	return createFile(c.path(name), info.Mode().Perm(), file)
}

// writeAgentGit writes the .git that the copy's user sees. It borrows the repository's objects and
// shares nothing else.
func (c *Copy) writeAgentGit(ctx context.Context, record resetRecord, want layout) error {
	config, err := c.repo.settings(ctx)
	if err != nil {
		return err
	}
	tracked := want.tracked
	if head, _ := c.repo.treeOf(ctx, record.Head); head != record.Tree {
		if tracked, err = c.repo.Changes(ctx, "", record.Head); err != nil {
			return err
		}
	}
	head := string(record.Head)
	if record.Branch != "" {
		head = "ref: " + string(Branch(record.Branch))
	}
	files := c.repo.gitFolder(head, slices.Concat(config.conversion(), config.identity().settings(), settings{
		{"core.hooksPath", os.DevNull}, {"core.fsmonitor", "false"}, {"core.logAllRefUpdates", "true"},
		{"commit.gpgSign", "false"}, {"tag.gpgSign", "false"}, {"gc.auto", "0"}, {"maintenance.auto", "false"},
	}))
	if record.BaseBranch != "" && record.Base != "" {
		files[string(Branch(record.BaseBranch))] = string(record.Base) + "\n"
	}
	if record.Branch != "" {
		files[string(Branch(record.Branch))] = string(record.Head) + "\n"
	}
	files["objects/info/alternates"] = c.repo.objectDir() + "\n"
	files["index"] = c.repo.encodeIndex(tracked, c.known)
	files["info/exclude"] = c.repo.excludes()
	for _, glob := range c.options.Keep {
		files["info/exclude"] += "/" + glob + "\n"
	}
	for _, name := range record.CopiedIn {
		files["info/exclude"] += literalPattern(name) + "\n"
	}
	return writeGitFolder(c.path(".git"), files)
}
