package proc

import (
	"bytes"
	"encoding/binary"
	"path/filepath"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"
)

// ctimeResolution is the coarsest resolution of a folder's change time that is allowed for. A change this soon after
// another may leave the time the same.
const ctimeResolution = 20 * time.Millisecond

// A ruleset translates a pathTree for Landlock, whose rules can only allow, and only whole subtrees. So a folder with
// something hidden below it gets no rule, and each of its other entries gets one. Rules apply to inodes and not to
// names: a link to a hidden file gains no access, and entries that are created later need a refresh.
type ruleset struct {
	fd       int
	handled  uint64
	tree     *pathTree
	listings map[*pathTree]*listing
}

// A listing remembers which entries of a folder have their rule.
type listing struct {
	changed unix.Timespec
	// allowed holds inode numbers by name. A rule keeps its inode in use, so a file that replaces it has a different number.
	allowed map[string]uint64
}

func newRuleset(tree *pathTree) (*ruleset, error) {
	attr, err := restrictions()
	if err != nil {
		return nil, err
	}
	fd, err := createRuleset(attr)
	if err != nil {
		return nil, err
	}
	return &ruleset{fd: fd, handled: attr.Handled_access_fs, tree: tree, listings: map[*pathTree]*listing{}}, nil
}

// refresh adds the rules that the file system, as it is now, calls for.
func (r *ruleset) refresh() error {
	return r.render(unix.AT_FDCWD, "/", "/", r.tree, hidden)
}

// render adds the rules for the entry name in the open folder parent. Granted is the access that the parent's rules already give.
func (r *ruleset) render(parent int, name, path string, node *pathTree, granted access) error {
	if whole := node.least(); whole > granted {
		if err := r.allow(parent, name, whole); err != nil {
			return errors.Wrapf(err, "allow %s", path)
		}
		granted = whole
	}
	if len(node.children) == 0 {
		return nil
	}
	dir, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return errors.Wrapf(unlessUnreachable(err), "open %s", path)
	}
	defer closeDescriptors(dir)
	if node.access > granted {
		if err := r.allowOthers(dir, node); err != nil {
			return errors.Wrapf(err, "allow what is in %s", path)
		}
	}
	for name, child := range node.children {
		if err := r.render(dir, name, filepath.Join(path, name), child, granted); err != nil {
			return err
		}
	}
	return nil
}

// least returns the access that holds for the whole of a tree.
func (t *pathTree) least() access {
	least := t.access
	for _, child := range t.children {
		least = min(least, child.least())
	}
	return least
}

// allowOthers gives a folder's access to those of its entries that have no node.
func (r *ruleset) allowOthers(dir int, node *pathTree) error {
	l := r.listings[node]
	if l == nil {
		l = &listing{allowed: map[string]uint64{}}
		r.listings[node] = l
	}
	var stat unix.Stat_t
	if err := unix.Fstat(dir, &stat); err != nil || stat.Ctim == l.changed {
		return err
	}
	settled := time.Since(time.Unix(stat.Ctim.Unix())) > ctimeResolution
	err := eachEntry(dir, func(name []byte, inode uint64, kind byte) error {
		if kind == unix.DT_LNK || l.allowed[string(name)] == inode || node.children[string(name)] != nil {
			return nil
		}
		err := r.allow(dir, string(name), node.access)
		if err == nil {
			l.allowed[string(name)] = inode
		}
		return err
	})
	if err == nil && settled {
		l.changed = stat.Ctim
	}
	return err
}

// allow adds the rule for one entry, never following a link.
func (r *ruleset) allow(dir int, name string, a access) error {
	file, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return unlessUnreachable(err)
	}
	defer closeDescriptors(file)
	rights := uint64(readRights)
	if a == writable {
		rights = writeRights & r.handled
	}
	errno := addRule(r.fd, file, rights)
	if errno == unix.EINVAL {
		errno = addRule(r.fd, file, rights&fileRights)
	}
	// EBADFD is for the kernel's own file systems, which Landlock does not govern.
	if errno == 0 || errno == unix.EBADFD {
		return nil
	}
	return errno
}

// unlessUnreachable returns err only if it comes from a lack of resources or an interruption. A path that is missing,
// forbidden or on a dead mount just gets no rule, which leaves it inaccessible.
func unlessUnreachable(err error) error {
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.EINTR) {
		return err
	}
	return nil
}

// eachEntry lists a folder with the inode numbers that os.ReadDir leaves out.
func eachEntry(dir int, visit func(name []byte, inode uint64, kind byte) error) error {
	const lengthAt, kindAt, nameAt = 16, 18, 19 // in struct linux_dirent64
	fd, err := unix.Openat(dir, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return unlessUnreachable(err)
	}
	defer closeDescriptors(fd)
	var buffer [16 << 10]byte
	for {
		n, err := unix.Getdents(fd, buffer[:])
		if n <= 0 {
			return unlessUnreachable(err)
		}
		for rest := buffer[:n]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[lengthAt:]):] {
			name, _, _ := bytes.Cut(rest[nameAt:], []byte{0})
			if string(name) == "." || string(name) == ".." {
				continue
			}
			if err := visit(name, binary.NativeEndian.Uint64(rest), rest[kindAt]); err != nil {
				return err
			}
		}
	}
}
