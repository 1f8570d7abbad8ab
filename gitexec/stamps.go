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

// worthSaving is how many stamps must have been taken for them all to go to disk.
const worthSaving = 500

// A stamped is what is known of one folder of a copy. A file that still has
// its stamp holds its entry of Tree; a folder that still has Self has no name
// but those. Each stamp is proof by itself, so an old stamped is never wrong.
type stamped struct {
	Tree   events.SHA
	Self   stamp
	Stamps []stamp // at the index of each entry
	Subs   map[string]*stamped
	// Attributes are those of a submodule, under which its files were written.
	Attributes string

	entries []treeEntry
}

func (k *stamped) sub(name string) *stamped {
	if k == nil {
		return nil
	}
	return k.Subs[name]
}

// stampOf returns the stamp that proves a file to be entry i of f, or the zero stamp.
func (k *stamped) stampOf(f *folder, i int) stamp {
	if k == nil {
		return stamp{}
	}
	if k.Tree == f.sha {
		return k.Stamps[i]
	}
	if old, found := search(k.entries, f.entries[i].name); found && k.entries[old] == f.entries[i] {
		return k.Stamps[old]
	}
	return stamp{}
}

// recall returns k with its entries read, or nil if it is of no use.
func (k *stamped) recall(ctx context.Context, repo *Repo) *stamped {
	if k != nil && k.entries == nil {
		k.entries, _ = repo.tree(ctx, k.Tree) // the tree may have been pruned
	}
	if k == nil || len(k.entries) != len(k.Stamps) {
		return nil
	}
	return k
}

func (c *Copy) stampsPath() string { return filepath.Join(c.hostDir, "stamps") }

// loadStamps spares a new process from reading every file of a copy that an earlier one left.
func (c *Copy) loadStamps(attributes string) {
	if c.known != nil {
		return
	}
	file, err := os.Open(c.stampsPath())
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	if known := new(stamped); gob.NewDecoder(bufio.NewReader(file)).Decode(known) == nil && known.Attributes == attributes {
		c.known = known
	}
}

// saveStamps may fail: that only costs the next process time.
func (c *Copy) saveStamps() {
	if file, err := os.Create(c.stampsPath()); err == nil {
		_ = gob.NewEncoder(file).Encode(c.known)
		_ = file.Close()
	}
}

// The contents are what one folder of a copy holds now.
type contents struct {
	self   stamp
	stamps []stamp // at the index of each wanted entry; zero if nothing has its name
	strays map[string]stamp
}

// list looks at a folder of the copy ("" or "name/"), which is to hold want.
// It reads the folder's names only if they may have changed.
func (c *Copy) list(prefix string, want *folder, known *stamped) (l contents, err error) {
	path := filepath.Clean(c.path(prefix))
	if l.self = stampAt(path); l.self.Mode&0o700 != 0o700 || !l.self.Mode.IsDir() {
		if err := ensureDir(path); err != nil {
			return l, err
		}
		l.self = stamp{}
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return l, errors.Wrapf(err, "open %s", path)
	}
	dir := os.NewFile(uintptr(fd), path)
	defer func() { _ = dir.Close() }()
	l.stamps = make([]stamp, len(want.entries))
	if known != nil && known.Tree == want.sha && known.Self.is(l.self) {
		for i, entry := range want.entries {
			l.stamps[i] = stampIn(fd, entry.name)
		}
		return l, nil
	}
	names, err := dir.Readdirnames(0)
	l.strays = map[string]stamp{}
	for _, name := range names {
		if i, wanted := search(want.entries, name); wanted {
			l.stamps[i] = stampIn(fd, name)
		} else {
			l.strays[prefix+name] = stampIn(fd, name)
		}
	}
	return l, errors.WithStack(err)
}
