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
// Nothing in Dir is trusted. The host lists and compares the files itself, and runs git there only
// with a git folder of its own and on paths that it names, so git never looks into a .git in Dir.
type Copy struct {
	Dir      string // the working tree
	Temp     string // its temporary folder, emptied by Reset
	NotesDir string // for the host's notes; survives Reset, unless Dir had to be made anew

	repo    *Repo
	options PoolOptions
	shared  *sharedRefsCache
	home    string
	hostDir string

	mu      sync.Mutex
	known   *stamped
	unsaved int // stamps taken since they last went to disk
	// head and parent say where the last Reset went. The pool's lock guards them while the copy is idle.
	head, parent events.SHA
}

// A Checkout says what a copy shall hold.
type Checkout struct {
	Head       events.SHA
	Tree       events.SHA // the files; by default Head's
	Staged     bool       // whether the index has Tree too
	Branch     string     // the branch at Head; if empty, HEAD is detached
	BaseBranch string     // a private branch at Base, if both are set
	Base       events.SHA
	// Refs are further refs. They come before the repository's tags and remote-tracking branches, which every copy has.
	Refs map[Ref]events.SHA
}

// refs returns all the refs that are the checkout's own.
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

// A resetRecord can be read only while the last Reset is complete.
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

// withRecord calls use while the copy is locked. It returns ErrNotFound if the last Reset is not complete.
func (c *Copy) withRecord(ctx context.Context, use func(call, resetRecord) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	where, err := c.enter(ctx)
	if err != nil {
		return err
	}
	defer release(where.held)
	record, ok := c.record()
	if !ok {
		return mark(errors.Newf("%s holds no work", c.Dir), ErrNotFound)
	}
	return use(where, record)
}

func (c *Copy) path(name string) string { return c.Dir + "/" + name }

func (c *Copy) makeFolders() error {
	if err := ensureDir(c.home); err != nil {
		return err
	}
	if !isDir(c.Dir) {
		c.known = nil
		// Notes about what was installed in the working tree went with it.
		if err := errors.Join(removeAll(c.NotesDir), removeAll(c.hostDir)); err != nil {
			return err
		}
	}
	return errors.Join(ensureDir(c.Dir), ensureDir(c.Temp), ensureDir(c.NotesDir))
}

// enter locks the copy, which waits for any git that a killed process left at work in it, and
// returns how to run git there. The caller releases the call's lock.
func (c *Copy) enter(ctx context.Context) (call, error) {
	config, err := c.repo.settings(ctx)
	if err != nil {
		return call{}, err
	}
	lfs, err := c.repo.lfsStore(ctx)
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
	delete(files, "refs/")
	maps.DeleteFunc(files, func(name, content string) bool { return readOptional(filepath.Join(c.hostDir, name)) == content })
	if err := errors.Join(ensureDir(filepath.Join(c.hostDir, "refs")), writeFiles(c.hostDir, files)); err != nil {
		release(lock)
		return call{}, err
	}
	where := c.repo.isolated(c.hostDir, c.Dir, slices.Concat(config.conversion(), config.remoteAccess(),
		config.only("core.excludesfile", "lfs."), settings{{"lfs.storage", string(lfs)}}))
	where.held = lock
	return where, nil
}

func (r *Repo) excludes() string {
	return readOptional(filepath.Join(r.CommonDir, "info", "exclude")) + "\n"
}

// Reset makes the copy hold exactly a checkout, with a new .git of its own, whatever was done to it.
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
	want, err := c.repo.topFolder(ctx, cmp.Or(to.Tree, head.Tree))
	if err != nil {
		return err
	}
	to.Tree = want.sha
	c.mu.Lock()
	defer c.mu.Unlock()
	where, err := c.enter(ctx)
	if err != nil {
		return err
	}
	defer release(where.held)
	c.head, c.parent = head.SHA, head.firstParent()
	return errors.Wrapf(c.reset(ctx, where, to, want), "reset %s", c.Dir)
}

func (c *Copy) reset(ctx context.Context, where call, to Checkout, want *folder) (err error) {
	before, _ := c.record()
	record := resetRecord{Checkout: to, Attributes: want.attributes}
	if err := errors.Join(overwrite(c.recordPath(), "?"), lay(c.Temp, nil)); err != nil {
		return err
	}
	if err := c.removeDeleted(ctx, before.Tree, to.Tree); err != nil {
		return err
	}
	taken, err := c.checkOut(ctx, where, want, before.Tree != "" && before.Attributes == record.Attributes)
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
		c.known = nil
		return err
	}
	// A stamp is proof only if the file system's clock has moved on before the copy is handed out.
	now := stampAt(c.recordPath()).Changed
	for _, s := range taken {
		if s.Changed >= now {
			*s = stamp{}
		}
	}
	if c.unsaved += len(taken); c.unsaved >= max(worthSaving, want.files/10) {
		c.unsaved = 0
		c.saveStamps()
	}
	return nil
}

// copyIn copies the CopyIn files that the tree leaves room for, and returns their paths.
func (c *Copy) copyIn(want *folder) ([]string, error) {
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

// writeAgentGit writes the .git that the copy's user sees. It borrows the repository's objects, and
// starts with its tags and remote-tracking branches. It names no remote, whose address may hold a password.
func (c *Copy) writeAgentGit(ctx context.Context, record resetRecord) error {
	config, err := c.repo.settings(ctx)
	if err != nil {
		return err
	}
	hooks, err := c.repo.configHooks(ctx)
	if err != nil {
		return err
	}
	index, err := c.agentIndex(ctx, record)
	if err != nil {
		return err
	}
	shared, err := c.shared.get(ctx, c.repo)
	if err != nil {
		return err
	}
	head := string(record.Head)
	if record.Branch != "" {
		head = "ref: " + string(Branch(record.Branch))
	}
	files := c.repo.gitFolder(head, slices.Concat(config.conversion(), config.filtersOff(), hooks.off(), config.only("merge."), config.identity().settings(), settings{
		{"core.hooksPath", os.DevNull}, {"core.fsmonitor", "false"}, {"core.logAllRefUpdates", "true"},
		{"commit.gpgSign", "false"}, {"tag.gpgSign", "false"}, {"gc.auto", "0"}, {"maintenance.auto", "false"},
		{"lfs.storage", "lfs"}, // not a store that the user's own config names, which cannot be written
	}))
	files["packed-refs"] = shared.packed
	for ref, target := range shared.symbolic {
		files[string(ref)] = "ref: " + string(target) + "\n"
	}
	for ref, commit := range record.refs() {
		files[string(ref)] = string(commit) + "\n"
	}
	if record.Branch != "" && record.Branch != record.BaseBranch {
		// Git would make these at the first commit. Laid empty, they keep their folders from turn to turn.
		files["logs/HEAD"], files["logs/"+string(Branch(record.Branch))] = "", ""
	}
	lfs, err := c.repo.lfsAlternates(ctx)
	if err != nil {
		return err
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
	return lay(c.path(".git"), files)
}

// agentIndex returns the index that the copy starts with.
func (c *Copy) agentIndex(ctx context.Context, record resetRecord) (string, error) {
	indexed := record.Head
	if record.Staged {
		indexed = record.Tree
	}
	tracked, err := c.repo.topFolder(ctx, indexed)
	if err != nil {
		return "", err
	}
	return c.repo.indexOf(tracked, c.known), nil
}
