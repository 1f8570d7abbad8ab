package confine

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"
)

// deviceRules hide the devices, apart from those that programs expect, because root could read the disk through them.
var deviceRules = sync.OnceValue(func() []rule {
	rules := []rule{{"/dev", hidden}}
	for _, path := range existing("/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx /dev/pts /dev/shm") {
		rules = append(rules, rule{RealPath(path), writable})
	}
	return rules
})

// A ruleset translates a pathTree for Landlock, whose rules can only allow, and only whole subtrees. So a folder with
// something hidden below it gets no rule, and each of its other entries gets one. Rules apply to inodes and not to
// names: a link to a hidden file gains no access.
type ruleset struct {
	fd      int
	handled uint64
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
	r := &ruleset{fd: fd, handled: attr.Handled_access_fs}
	if err := r.render(unix.AT_FDCWD, "/", "/", tree, hidden); err != nil {
		closeDescriptors(fd)
		return nil, err
	}
	return r, nil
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
		if err := r.allowOthers(dir, path, node); err != nil {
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
func (r *ruleset) allowOthers(dir int, path string, node *pathTree) error {
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if entry.Type() != os.ModeSymlink && node.children[entry.Name()] == nil {
			if err := r.allow(dir, entry.Name(), node.access); err != nil {
				return err
			}
		}
	}
	return unlessUnreachable(err)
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
