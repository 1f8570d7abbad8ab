package confine

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"
)

const (
	tmp       = "/tmp"
	hostsFile = "/etc/hosts"
)

// privateSystems are the file systems that each command gets new, by their mount points.
var privateSystems = map[string]fileSystem{
	"/dev/shm": {"tmpfs", "mode", "1777"},
	"/dev/pts": {"devpts", "ptmxmode", "0666"},
}

// A fileSystem is a type of file system, with one option.
type fileSystem struct{ kind, option, value string }

// emptySystem takes the place of a hidden folder.
var emptySystem = fileSystem{"tmpfs", "mode", "0755"}

// A mount is a detached mount, and where it goes.
type mount struct {
	path string
	fd   int
	dir  bool
	// empty is set for an emptySystem, which is made read-only once it has its mount points.
	empty bool
}

// changeRoot gives this thread a root in which only the allowed paths exist, each at its usual place. Hosts, if any,
// are added to the hosts file.
//
// Landlock alone would not do. Programs treat a file that is denied differently from one that is absent, and before
// version 9 it lets a command connect to any Unix socket. Its rule for the command's /tmp also covers whatever is
// mounted below that, so there only the mounts keep a path read-only or hidden.
func changeRoot(paths resolved, private, hosts string, landlock *ruleset) error {
	tree := mountTree(paths.rules)
	mounts, err := openMounts(tree, private)
	defer func() {
		for _, m := range mounts {
			closeDescriptors(m.fd)
		}
	}()
	if err != nil {
		return err
	}
	usualHosts, noHostsFile := os.ReadFile(hostsFile)
	// Mount points are made only in the new root, where a link that an earlier command left in /tmp cannot lead outside.
	if err := errors.Join(mounts[0].attach(), unix.Fchdir(mounts[0].fd), unix.Chroot(".")); err != nil {
		return errors.Wrap(err, "change the root")
	}
	for _, m := range mounts[1:] {
		if err := errors.Join(m.makeMountPoint(), m.attach()); err != nil {
			return errors.Wrapf(err, "mount %s", m.path)
		}
		// Landlock's earlier rules do not reach a new file system.
		if _, isNew := privateSystems[m.path]; isNew || m.path == tmp {
			err = errors.CombineErrors(err, landlock.allow(unix.AT_FDCWD, m.path, writable))
		}
	}
	for link, target := range paths.links {
		if tree.at(filepath.Dir(link)) == hidden {
			_, _ = os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(target, link) // In /tmp it may be there already.
		}
	}
	if hosts != "" && noHostsFile == nil {
		err = errors.CombineErrors(err, replaceHosts(hosts+string(usualHosts), landlock))
	}
	for _, m := range mounts {
		if m.empty {
			err = errors.CombineErrors(err, restrict(m.fd, 0, unix.MOUNT_ATTR_RDONLY))
		}
	}
	return err
}

// mountTree hides what the command has a private version of. It leaves the devices to Landlock, since they must stay
// beside each other.
func mountTree(rules []rule) *pathTree {
	rules = slices.DeleteFunc(slices.Clone(rules), func(r rule) bool {
		_, private := privateSystems[r.path]
		return private || r.path == tmp
	})
	rules = append(rules, rule{tmp, hidden}, rule{"/dev", writable})
	for path := range privateSystems {
		rules = append(rules, rule{path, hidden})
	}
	return newPathTree(rules)
}

// openMounts returns the mounts for a tree, parents first. It leaves out paths that do not exist.
func openMounts(tree *pathTree, private string) (mounts []mount, _ error) {
	changes := tree.changes()
	// What leads to a path under /tmp is mounted too. That keeps it read-only, and its mount points off the disk.
	own := []string{tmp}
	for _, r := range changes {
		if below, ok := strings.CutPrefix(r.path, tmp+"/"); ok {
			first, _, _ := strings.Cut(below, "/")
			own = append(own, filepath.Join(tmp, first))
		}
	}
	for _, path := range own {
		if !slices.ContainsFunc(changes, func(r rule) bool { return r.path == path }) {
			changes = append(changes, rule{path, hidden})
		}
	}
	slices.SortFunc(changes, func(a, b rule) int { return strings.Compare(a.path, b.path) })
	for _, r := range changes {
		info, err := os.Lstat(r.path)
		if err != nil || info.Mode()&os.ModeSymlink != 0 {
			continue
		}
		m := mount{path: r.path, dir: info.IsDir()}
		switch system, isPrivate := privateSystems[r.path]; {
		case r.path == tmp:
			m.fd, err = bind(private, 0)
		case isPrivate:
			m.fd, err = system.open()
		case r.access == writable:
			m.fd, err = bind(r.path, 0)
		case r.access == readable:
			m.fd, err = bind(r.path, unix.MOUNT_ATTR_RDONLY)
		case m.dir:
			m.fd, err = emptySystem.open()
			m.empty = true
		default:
			m.fd, err = bind(os.DevNull, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NODEV) // which cannot be opened
		}
		if err != nil {
			return mounts, errors.Wrapf(err, "mount %s", r.path)
		}
		mounts = append(mounts, m)
	}
	return mounts, nil
}

func bind(path string, attributes uint64) (int, error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err == nil && attributes != 0 {
		if err = restrict(fd, unix.AT_RECURSIVE, attributes); err != nil {
			closeDescriptors(fd)
		}
	}
	return fd, err
}

func restrict(mount int, flags uint, attributes uint64) error {
	return unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH|flags, &unix.MountAttr{Attr_set: attributes})
}

func (f fileSystem) open() (int, error) {
	config, err := unix.Fsopen(f.kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer closeDescriptors(config)
	if err := errors.Join(unix.FsconfigSetString(config, f.option, f.value), unix.FsconfigCreate(config)); err != nil {
		return 0, err
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID)
}

func (m mount) makeMountPoint() error {
	if m.dir {
		return os.MkdirAll(m.path, 0o755)
	}
	if _, err := os.Lstat(m.path); err == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Dir(m.path), 0o755), unix.Mknod(m.path, unix.S_IFREG|0o600, 0))
}

// attach follows no link, which could lead the mount that hides a path away from that path.
func (m mount) attach() error {
	point, err := unix.Openat2(unix.AT_FDCWD, m.path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return err
	}
	defer closeDescriptors(point)
	return unix.MoveMount(m.fd, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// replaceHosts mounts a new file on the hosts file. The file is made in the command's own /dev/shm, and has no name there afterwards.
func replaceHosts(text string, landlock *ruleset) error {
	const file = "/dev/shm/hosts"
	return errors.Wrap(errors.Join(
		os.WriteFile(file, []byte(text), 0o644), landlock.allow(unix.AT_FDCWD, file, readable),
		unix.Mount(file, hostsFile, "", unix.MS_BIND, ""), os.Remove(file),
	), "replace "+hostsFile)
}
