package gitexec

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// isKept reports whether a path, or a folder above it, matches a Keep glob.
func (c *Copy) isKept(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if matchesAny(c.options.Keep, name) {
			return true
		}
	}
	return false
}

// maxKeepSearchPath bounds the search for kept folders: an untracked folder with a longer path is removed without being
// searched.
const maxKeepSearchPath = 256

// A checkoutPass walks a copy once. It removes everything that differs from the wanted tree, and collects the files
// that git must then write.
type checkoutPass struct {
	*Copy
	missing          []Change
	pendingStats     map[string]*fileStat // for each missing file, the slot of the new stat cache to fill once it is written
	newStats         []*fileStat          // the slots of the new stat cache that this pass has filled
	submoduleObjects []string             // the object folders of the submodules
	keepCandidates   []string             // nested folders with the name of a Keep folder; kept only if git ignores them
	enteredDirs      []string             // untracked folders that were entered only to look for kept ones
}

// A checkoutDir is a folder of the copy, with the tree that it must end up holding.
type checkoutDir struct {
	repo *Repo
	// prefix is the folder's path in the copy, and top is the path of the submodule that it belongs to, if any.
	prefix, top string
	want        *treeNode
	cached      *statCache
	// reuse is whether existing files may be kept. It is false after the attributes have changed, since the same blob
	// may then be checked out as different bytes.
	reuse bool
}

// cleanDir removes what is wrong in one folder and below it. It returns the folder's new stat cache, which is complete
// once the missing files have been written.
func (pass *checkoutPass) cleanDir(ctx context.Context, dir checkoutDir) (*statCache, error) {
	dir.cached = dir.cached.withEntries(ctx, dir.repo)
	listing, err := pass.listDir(dir.prefix, dir.want, dir.cached)
	if err != nil {
		return nil, err
	}
	now := &statCache{Tree: dir.want.sha, Stats: listing.stats, entries: dir.want.entries}
	untouched := len(listing.untracked) == 0
	for name, s := range listing.untracked {
		if err := descend(pass.Dir, name, s, pass.removeUntracked); err != nil {
			return nil, err
		}
	}
	for i, entry := range dir.want.entries {
		s := &listing.stats[i]
		if entry.Mode == modeTree || entry.Mode == ModeSubmodule {
			untouched = untouched && s.Mode.IsDir()
			if now.Subs == nil {
				now.Subs = map[string]*statCache{}
			}
			if now.Subs[entry.name], err = pass.cleanSubdir(ctx, dir, i); err != nil {
				return nil, err
			}
			*s = fileStat{}
			continue
		}
		if dir.reuse && dir.cached.statOf(dir.want, i).matches(*s) {
			continue
		}
		name := dir.prefix + entry.name
		pass.newStats = append(pass.newStats, s)
		if dir.reuse && s.Mode&0o600 == 0o600 && pass.fileMatches(name, *s, entry.Entry) {
			continue
		}
		if *s != (fileStat{}) {
			if err := removeAll(pass.path(name)); err != nil {
				return nil, err
			}
		}
		pass.missing, pass.pendingStats[name], untouched = append(pass.missing, Change{Path: name, New: entry.Entry}), s, false
	}
	// The folder's own stat can be cached only if this Reset adds and removes no name in it.
	if untouched {
		now.Self = listing.self
		if listing.untracked != nil {
			pass.newStats = append(pass.newStats, &now.Self)
		}
	}
	return now, nil
}

func (pass *checkoutPass) cleanSubdir(ctx context.Context, dir checkoutDir, i int) (_ *statCache, err error) {
	entry := dir.want.entries[i]
	name := dir.prefix + entry.name
	sub := checkoutDir{repo: dir.repo, prefix: name + "/", top: dir.top, want: dir.want.subs[i], cached: dir.cached.sub(entry.name), reuse: dir.reuse}
	if entry.Mode == modeTree {
		return pass.cleanDir(ctx, sub)
	}
	if sub.repo, sub.want, err = dir.repo.submoduleTree(ctx, strings.TrimPrefix(name, dir.top), entry.SHA); err != nil {
		return nil, errors.WithHint(errors.Wrapf(err, "submodule %s", name), "run `git submodule update --init --recursive`")
	}
	pass.submoduleObjects = append(pass.submoduleObjects, quote(sub.repo.objectDir()))
	sub.top, sub.reuse = sub.prefix, dir.reuse && (sub.cached == nil || sub.cached.Attributes == sub.want.attributes)
	now, err := pass.cleanDir(ctx, sub)
	if err == nil {
		now.Attributes = sub.want.attributes
	}
	return now, err
}

// removeUntracked is the visitor for paths that the tree does not have. It removes them, except for what Keep names.
func (pass *checkoutPass) removeUntracked(name string, s fileStat) (bool, error) {
	switch base := path.Base(name); {
	case name == ".git" && s.Mode.IsDir():
		return false, nil // writeAgentGit replaces its content
	case !validName(base) || len(pass.options.Keep) == 0:
	case pass.isKept(name):
		if modeOf(s) != "" || s.Mode.IsDir() {
			return false, nil
		}
	case !s.Mode.IsDir():
	case matchesAny(pass.options.Keep, base):
		pass.keepCandidates = append(pass.keepCandidates, name)
		return false, nil
	case len(name) < maxKeepSearchPath:
		pass.enteredDirs = append(pass.enteredDirs, name)
		return true, nil
	}
	return false, removeAll(pass.path(name))
}

// checkOut makes the copy's files those of want. It returns the stats that it has added to the stat cache.
func (c *Copy) checkOut(ctx context.Context, inv invocation, want *treeNode, reuse bool) ([]*fileStat, error) {
	c.loadStatCache(want.attributes)
	pass := checkoutPass{Copy: c, pendingStats: map[string]*fileStat{}}
	cached, err := pass.cleanDir(ctx, checkoutDir{repo: c.repo, want: want, cached: c.statCache, reuse: reuse})
	if err != nil {
		return nil, err
	}
	if err := c.writeMissing(ctx, inv, pass.missing, pass.submoduleObjects); err != nil {
		return nil, err
	}
	for name, s := range pass.pendingStats {
		*s = lstat(c.path(name))
	}
	cached.Attributes, c.statCache = want.attributes, cached
	return pass.newStats, pass.removeUnkeptDirs(ctx, inv)
}

// removeDeleted removes the files that the previous tree has and the next one lacks. It is needed because a
// checkoutPass does not remove untracked files from kept folders.
func (c *Copy) removeDeleted(ctx context.Context, from, to events.SHA) error {
	if len(c.options.Keep) == 0 || from == "" {
		return nil
	}
	changes, err := c.repo.Changes(ctx, from, to)
	if err != nil && !errors.Is(err, ErrNotFound) { // the old tree may have been pruned
		return err
	}
	root, err := os.OpenRoot(c.Dir)
	if err != nil {
		return errors.WithStack(err)
	}
	for _, change := range changes {
		if change.New.Mode == "" {
			_ = root.Remove(change.Path) // it may be gone already
		}
	}
	return errors.WithStack(root.Close())
}

// removeUnkeptDirs removes the keepCandidates that git does not ignore, and then the enteredDirs that are empty.
func (pass *checkoutPass) removeUnkeptDirs(ctx context.Context, inv invocation) error {
	unignored, err := pass.notIgnored(ctx, inv, pass.keepCandidates)
	for _, name := range unignored {
		err = errors.CombineErrors(err, removeAll(pass.path(name)))
	}
	for _, name := range slices.Backward(pass.enteredDirs) {
		_ = os.Remove(pass.path(name)) // stays if something in it was kept
	}
	return err
}

// writeMissing has `git checkout-index` write the files, from a temporary index that lists only them. Git does the
// writing so that line ends and LFS contents are as in any checkout.
func (c *Copy) writeMissing(ctx context.Context, inv invocation, files []Change, borrowed []string) error {
	if len(files) == 0 {
		return nil
	}
	slices.SortFunc(files, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	if err := writeFiles(c.hostDir, map[string]string{"index": c.repo.encodeIndex(files)}); err != nil {
		return err
	}
	inv = inv.withEnv("GIT_ALTERNATE_OBJECT_DIRECTORIES=" + strings.Join(borrowed, ":"))
	_, err := c.repo.run(ctx, inv, "checkout-index", "--all", "--force")
	return errors.CombineErrors(err, os.Remove(filepath.Join(c.hostDir, "index")))
}

// notIgnored returns those of the paths that no ignore rule covers.
func (c *Copy) notIgnored(ctx context.Context, inv invocation, names []string) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	var input strings.Builder
	for _, name := range names {
		input.WriteString("./" + name + "\x00") // a leading colon would be pathspec magic
	}
	out, err := c.repo.run(ctx, inv.withInput(input.String()), "check-ignore", "--no-index", "-z", "--stdin")
	if err != nil && exitCode(err) != 1 {
		return nil, err
	}
	ignored := map[string]bool{}
	for _, name := range splitNUL(out) {
		ignored[strings.TrimPrefix(name, "./")] = true
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return ignored[name] }), nil
}
