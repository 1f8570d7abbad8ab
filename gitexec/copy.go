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

	"landfall/events"
)

// A Copy is a working copy for one agent or gate at a time.
//
// Nothing in Dir is trusted. The host lists and compares the files itself. It runs git there only with a git folder of
// its own (hostDir) and on paths that it names, so git never reads a .git in Dir.
type Copy struct {
	Dir      string // the working tree
	Temp     string // its temporary folder, emptied by Reset
	NotesDir string // a folder for the caller's own files; it survives Reset, unless Dir had to be created again

	repo       *Repo
	options    PoolOptions
	sharedRefs *sharedRefsCache
	home       string
	hostDir    string

	mu           sync.Mutex
	statCache    *statCache
	unsavedStats int // how many file stats have been added to statCache since it was last saved
	// head is the commit of the last Reset, and parent is its first parent. The pool's lock guards them while the copy
	// is idle.
	head, parent events.SHA
}

// A Checkout describes the files, index and refs that Reset gives a copy.
type Checkout struct {
	Head       events.SHA
	Tree       events.SHA // the files; by default Head's
	Staged     bool       // whether the index has Tree too; otherwise it has Head's tree
	Branch     string     // the branch at Head; if empty, HEAD is detached
	BaseBranch string     // a branch at Base that exists only in the copy, if both are set
	Base       events.SHA
	// Refs are further refs to create. They take precedence over the repository's tags and remote-tracking branches,
	// which every copy has.
	Refs map[Ref]events.SHA
}

// refs returns the refs that the checkout asks for: Refs, BaseBranch and Branch.
func (c Checkout) refs() map[Ref]events.SHA {
	refs := map[Ref]events.SHA{}
	maps.Copy(refs, c.Refs)
	if c.BaseBranch != "" && c.Base != "" {
		refs[Branch(c.BaseBranch)] = c.Base
	}
	if c.Branch != "" {
		refs[Branch(c.Branch)] = c.Head
	}
	return refs
}

// A resetRecord describes the last Reset of a copy, and is stored as JSON in hostDir. Reset invalidates the file first
// and writes it last, so it can be read only if the last Reset finished.
type resetRecord struct {
	Checkout
	CopiedIn   []string
	Attributes string
	Setup      setupChanges
}

func (c *Copy) recordPath() string { return filepath.Join(c.hostDir, "reset.json") }

func (c *Copy) record() (resetRecord, bool) {
	var record resetRecord
	err := json.Unmarshal([]byte(readOptional(c.recordPath())), &record)
	return record, err == nil
}

func (c *Copy) writeRecord(record resetRecord) error {
	data, _ := json.Marshal(record) // it is all strings
	return overwrite(c.recordPath(), string(data))
}

// withRecord locks the copy, and calls use with an invocation for git there and the record of the last Reset. It
// returns ErrNotFound if that Reset did not finish.
func (c *Copy) withRecord(ctx context.Context, use func(invocation, resetRecord) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	inv, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer unlockFile(inv.inherited)
	record, ok := c.record()
	if !ok {
		return mark(errors.Newf("%s holds no work, because it was deleted or its last reset did not finish", c.Dir), ErrNotFound)
	}
	return use(inv, record)
}

func (c *Copy) path(name string) string { return c.Dir + "/" + name }

func (c *Copy) makeFolders() error {
	if err := ensureDir(c.home); err != nil {
		return err
	}
	if !isDir(c.Dir) {
		c.statCache = nil
		// The working tree is gone, so anything recorded about it, such as what was installed there, is out of date.
		if err := errors.Join(removeAll(c.NotesDir), removeAll(c.hostDir)); err != nil {
			return err
		}
	}
	return errors.Join(ensureDir(c.Dir), ensureDir(c.Temp), ensureDir(c.NotesDir))
}

// lock locks the copy, and returns an invocation that runs git on its files with the host's git folder. Git inherits
// the lock, so this waits for any git that a killed process left running there. The caller must unlock the invocation's
// inherited file.
func (c *Copy) lock(ctx context.Context) (invocation, error) {
	config, err := c.repo.settings(ctx)
	if err != nil {
		return invocation{}, err
	}
	lfs, err := c.repo.lfsStore(ctx)
	if err != nil {
		return invocation{}, err
	}
	if err := c.makeFolders(); err != nil {
		return invocation{}, err
	}
	lock, err := lockFile(ctx, filepath.Join(c.home, "lock"))
	if err != nil {
		return invocation{}, err
	}
	files := c.repo.gitDirFiles(unbornHead, nil)
	files["info/exclude"] = c.repo.excludes()
	delete(files, "refs/")
	maps.DeleteFunc(files, func(name, content string) bool { return readOptional(filepath.Join(c.hostDir, name)) == content })
	if err := errors.Join(ensureDir(filepath.Join(c.hostDir, "refs")), writeFiles(c.hostDir, files)); err != nil {
		unlockFile(lock)
		return invocation{}, err
	}
	inv := c.repo.isolated(c.hostDir, c.Dir, slices.Concat(config.conversion(), config.remoteAccess(),
		config.only("core.excludesfile", "lfs."), settings{{"lfs.storage", string(lfs)}}))
	inv.inherited = lock
	return inv, nil
}

func (r *Repo) excludes() string {
	return readOptional(filepath.Join(r.CommonDir, "info", "exclude")) + "\n"
}

// Reset gives the copy exactly the files of a checkout and a new .git, whatever was done to it before.
func (c *Copy) Reset(ctx context.Context, to Checkout) error {
	for ref := range to.refs() {
		if !ref.valid() {
			return errors.Newf("%q cannot be the name of a branch", ref.short())
		}
	}
	head, err := c.repo.Commit(ctx, to.Head)
	if err != nil {
		return err
	}
	want, err := c.repo.loadTreeOf(ctx, cmp.Or(to.Tree, head.Tree))
	if err != nil {
		return err
	}
	to.Tree = want.sha
	c.mu.Lock()
	defer c.mu.Unlock()
	inv, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer unlockFile(inv.inherited)
	c.head, c.parent = head.SHA, head.firstParent()
	return errors.Wrapf(c.reset(ctx, inv, to, want), "reset %s", c.Dir)
}

func (c *Copy) reset(ctx context.Context, inv invocation, to Checkout, want *treeNode) (err error) {
	before, _ := c.record()
	record := resetRecord{Checkout: to, Attributes: want.attributes}
	if err := errors.Join(overwrite(c.recordPath(), "?"), syncDir(c.Temp, nil)); err != nil {
		return err
	}
	if err := c.removeDeleted(ctx, before.Tree, to.Tree); err != nil {
		return err
	}
	newStats, err := c.checkOut(ctx, inv, want, before.Tree != "" && before.Attributes == record.Attributes)
	if err == nil {
		record.CopiedIn, err = c.copyIn(want)
	}
	if err == nil {
		err = c.writeAgentGit(ctx, record)
	}
	if err == nil {
		err = c.writeRecord(record)
	}
	if err != nil {
		c.statCache = nil
		return err
	}
	// A file stat proves that a file is unchanged only if any later edit gets a later change time. So drop the stats
	// whose change time is not older than the record that was just written. Git calls such entries racily clean.
	now := lstat(c.recordPath()).Changed
	for _, s := range newStats {
		if s.Changed >= now {
			*s = fileStat{}
		}
	}
	c.unsavedStats += len(newStats)
	if c.unsavedStats >= max(minStatsToSave, want.files/10) {
		c.unsavedStats = 0
		c.saveStatCache()
	}
	return nil
}

// copyIn copies in the CopyIn files that do not collide with a path of the tree, and returns their paths.
func (c *Copy) copyIn(want *treeNode) ([]string, error) {
	names, err := c.repo.findFiles(c.options.CopyIn)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !want.hasRoomFor(name) })
	c.options.OnCopyIn(names)
	for _, name := range names {
		if err := c.copyFile(name); err != nil {
			return nil, errors.Wrapf(err, "copy in %s", name)
		}
	}
	return names, nil
}

// findFiles returns the regular files of the operator's checkout that match a glob, or are in a folder that does.
func (r *Repo) findFiles(globs []string) (names []string, _ error) {
	source := os.DirFS(r.Root)
	for _, glob := range globs {
		found, err := doublestar.Glob(source, glob+"/**", doublestar.WithFilesOnly(), doublestar.WithNoFollow())
		if err != nil {
			return nil, errors.Wrapf(err, "find %s", glob)
		}
		direct, _ := doublestar.Glob(source, glob, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
		names = slices.Concat(names, found, direct)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		info, err := fs.Stat(source, name)
		return err != nil || !info.Mode().IsRegular()
	}), nil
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

func (c *Copy) writeAgentGit(ctx context.Context, record resetRecord) error {
	files, err := c.agentGitFiles(ctx, record)
	if err != nil {
		return err
	}
	return syncDir(c.path(".git"), files)
}

// agentGitFiles returns the .git that the agent or gate sees. It reads the repository's objects through alternates, and
// starts with the repository's tags and remote-tracking branches. It has no remote, because a remote's URL may contain
// a password.
func (c *Copy) agentGitFiles(ctx context.Context, record resetRecord) (map[string]string, error) {
	config, err := c.repo.settings(ctx)
	if err != nil {
		return nil, err
	}
	hooks, err := c.repo.configHooks(ctx)
	if err != nil {
		return nil, err
	}
	index, err := c.agentIndex(ctx, record)
	if err != nil {
		return nil, err
	}
	shared, err := c.sharedRefs.get(ctx, c.repo)
	if err != nil {
		return nil, err
	}
	head := string(record.Head)
	if record.Branch != "" {
		head = "ref: " + string(Branch(record.Branch))
	}
	files := c.repo.gitDirFiles(head, slices.Concat(config.conversion(), config.filtersOff(), hooks.disablingConfig(), config.only("merge."), config.identity().settings(), settings{
		{"core.hooksPath", os.DevNull}, {"core.fsmonitor", "false"}, {"core.logAllRefUpdates", "true"},
		{"commit.gpgSign", "false"}, {"tag.gpgSign", "false"}, {"gc.auto", "0"}, {"maintenance.auto", "false"},
		{"lfs.storage", "lfs"}, // override the user's own lfs.storage, which the sandbox cannot write
	}))
	files["packed-refs"] = shared.packed
	for ref, target := range shared.symbolic {
		files[string(ref)] = "ref: " + string(target) + "\n"
	}
	for ref, commit := range record.refs() {
		files[string(ref)] = string(commit) + "\n"
	}
	if record.Branch != "" && record.Branch != record.BaseBranch {
		// Git would create these reflogs at the first commit. Creating them empty keeps syncDir from deleting their
		// folders at every Reset.
		files["logs/HEAD"], files["logs/"+string(Branch(record.Branch))] = "", ""
	}
	lfs, err := c.repo.lfsAlternates(ctx)
	if err != nil {
		return nil, err
	}
	files["objects/info/alternates"] = c.repo.objectDir() + "\n" + lfs
	files["index"] = index
	files["info/exclude"] = c.repo.excludes()
	for _, glob := range c.options.Keep {
		files["info/exclude"] += "/" + glob + "\n"
	}
	for _, name := range record.CopiedIn {
		files["info/exclude"] += literalPattern(name) + "\n"
	}
	return files, nil
}

// agentIndex returns the index that the copy starts with.
func (c *Copy) agentIndex(ctx context.Context, record resetRecord) (string, error) {
	indexed := record.Head
	if record.Staged {
		indexed = record.Tree
	}
	tracked, err := c.repo.loadTreeOf(ctx, indexed)
	if err != nil {
		return "", err
	}
	return c.repo.indexOf(tracked, c.statCache), nil
}

// WatchWrites takes a snapshot of the copy. The function that it returns reports whether everything written since then
// is in places that a Reset keeps. Changes to .git/index are ignored. It reports false if the copy cannot be read.
func (c *Copy) WatchWrites() (survives func() bool) {
	before, beforeErr := c.disposableFiles()
	return func() bool {
		after, err := c.disposableFiles()
		return beforeErr == nil && err == nil && maps.Equal(before, after)
	}
}

// disposableFiles returns the fileStat of each file that a Reset does not keep, and a zero one for each such folder
// that is empty.
func (c *Copy) disposableFiles() (map[string]fileStat, error) {
	stats := map[string]fileStat{}
	return stats, walk(c.Dir, "", func(name string, s fileStat) (enter bool, _ error) {
		delete(stats, path.Dir(name))
		switch {
		case name == ".git/index", c.isKept(name), s.Mode.IsDir() && matchesAny(c.options.Keep, path.Base(name)):
			return false, nil
		case s.Mode.IsDir():
			stats[name] = fileStat{}
		default:
			stats[name] = s
		}
		return s.Mode.IsDir(), nil
	})
}
