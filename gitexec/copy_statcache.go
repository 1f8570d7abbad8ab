package gitexec

import (
	"bufio"
	"context"
	"encoding/gob"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"

	"landfall/events"
)

// minStatsToSave is the least number of new file stats for which the stat cache is saved to disk.
const minStatsToSave = 500

// A statCache records the lstat results of one folder of a copy, as git's index does, so that unchanged files need not
// be read. A file whose stat still matches holds its entry of Tree. If the folder's own stat still matches Self, it has
// no names but those of Tree. Each stat is checked on its own, so an out-of-date cache costs time but is never wrong.
//
// The exported fields are saved with encoding/gob.
type statCache struct {
	Tree  events.SHA
	Self  fileStat
	Stats []fileStat // parallel to the entries of Tree
	Subs  map[string]*statCache
	// Attributes is set for the top folder of the copy and of each submodule. It is the treeNode.attributes under which
	// the files were written.
	Attributes string

	entries []treeEntry
}

func (sc *statCache) sub(name string) *statCache {
	if sc == nil {
		return nil
	}
	return sc.Subs[name]
}

// statOf returns the cached stat of a file that holds entry i of f, or the zero fileStat.
func (sc *statCache) statOf(f *treeNode, i int) fileStat {
	if sc == nil {
		return fileStat{}
	}
	if sc.Tree == f.sha {
		return sc.Stats[i]
	}
	if old, found := searchEntries(sc.entries, f.entries[i].name); found && sc.entries[old] == f.entries[i] {
		return sc.Stats[old]
	}
	return fileStat{}
}

// withEntries loads the entries of the cached tree, and returns the cache. It returns nil if they cannot be loaded.
func (sc *statCache) withEntries(ctx context.Context, repo *Repo) *statCache {
	if sc != nil && sc.entries == nil {
		sc.entries, _ = repo.tree(ctx, sc.Tree) // the tree may have been pruned
	}
	if sc == nil || len(sc.entries) != len(sc.Stats) {
		return nil
	}
	return sc
}

func (c *Copy) statCachePath() string { return filepath.Join(c.hostDir, "stat-cache") }

// loadStatCache loads the cache that an earlier process saved, if it was made under the same attributes. Without it, a
// new process would have to read every file of the copy.
func (c *Copy) loadStatCache(attributes string) {
	if c.statCache != nil {
		return
	}
	file, err := os.Open(c.statCachePath())
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	cached := new(statCache)
	err = gob.NewDecoder(bufio.NewReader(file)).Decode(cached)
	if err == nil && cached.Attributes == attributes {
		c.statCache = cached
	}
}

// saveStatCache writes the cache to disk. It ignores errors, because a missing cache only costs the next process time.
func (c *Copy) saveStatCache() {
	if file, err := os.Create(c.statCachePath()); err == nil {
		_ = gob.NewEncoder(file).Encode(c.statCache)
		_ = file.Close()
	}
}

// A dirListing is what one folder of a copy holds now.
type dirListing struct {
	self      fileStat
	stats     []fileStat // parallel to the wanted tree's entries; zero if the name does not exist
	untracked map[string]fileStat
}

// listDir stats the entries of the folder prefix ("" or "name/"), which should hold want. It first makes sure that the
// path is a real, usable folder. It reads the folder's names only if the cache cannot prove them unchanged.
func (c *Copy) listDir(prefix string, want *treeNode, cached *statCache) (listing dirListing, err error) {
	path := filepath.Clean(c.path(prefix))
	listing.self = lstat(path)
	if listing.self.Mode&0o700 != 0o700 || !listing.self.Mode.IsDir() {
		if err := ensureDir(path); err != nil {
			return listing, err
		}
		listing.self = fileStat{}
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return listing, errors.Wrapf(err, "open %s", path)
	}
	dir := os.NewFile(uintptr(fd), path)
	defer func() { _ = dir.Close() }()
	listing.stats = make([]fileStat, len(want.entries))
	if cached != nil && cached.Tree == want.sha && cached.Self.matches(listing.self) {
		for i, entry := range want.entries {
			listing.stats[i] = lstatAt(fd, entry.name)
		}
		return listing, nil
	}
	names, err := dir.Readdirnames(0)
	listing.untracked = map[string]fileStat{}
	for _, name := range names {
		if i, wanted := searchEntries(want.entries, name); wanted {
			listing.stats[i] = lstatAt(fd, name)
		} else {
			listing.untracked[prefix+name] = lstatAt(fd, name)
		}
	}
	return listing, errors.WithStack(err)
}
