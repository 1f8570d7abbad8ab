package gitexec

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"
)

// A fileStat is the result of lstat on a file. Every edit changes it, even one that restores the modification time,
// because a process cannot set the change time (ctime). The zero fileStat means that the file is missing.
//
// The field names are stored in the stat cache and in the update journal.
type fileStat struct {
	Size, Modified, Changed int64
	Inode                   uint64
	Mode                    fs.FileMode
	Owner, Group            uint32
}

// matches reports whether s was taken of an existing file, and now shows that the file has not changed since.
func (s fileStat) matches(now fileStat) bool { return s == now && s.Inode != 0 }

func lstat(path string) fileStat { return lstatAt(unix.AT_FDCWD, path) }

// lstatAt returns the fileStat of a name in the folder that is open as dir.
func lstatAt(dir int, name string) fileStat {
	var sys unix.Stat_t
	err := unix.Fstatat(dir, name, &sys, unix.AT_SYMLINK_NOFOLLOW)
	for err == unix.EINTR {
		err = unix.Fstatat(dir, name, &sys, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return fileStat{}
	}
	mode := fs.FileMode(sys.Mode & 0o777)
	switch sys.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	default:
		mode |= fs.ModeIrregular
	}
	return fileStat{sys.Size, sys.Mtim.Nano(), sys.Ctim.Nano(), sys.Ino, mode, sys.Uid, sys.Gid}
}

// modeOf returns the mode that git would record for a file, or "" for a folder or a special file.
func modeOf(s fileStat) Mode {
	switch {
	case s.Mode&fs.ModeSymlink != 0:
		return ModeSymlink
	case !s.Mode.IsRegular():
		return ""
	case s.Mode&0o100 != 0:
		return ModeExecutable
	}
	return ModeFile
}

// A visitor is called for each name of a walk, and returns whether to walk into it.
type visitor func(name string, s fileStat) (enter bool, err error)

// walk visits everything under the folder prefix ("" or "name/") of root. It follows no symlink, and restores the
// owner's permissions on each folder that it enters.
func walk(root, prefix string, visit visitor) error {
	path := filepath.Join(root, prefix)
	if err := ensureDir(path); err != nil {
		return err
	}
	dir, err := os.Open(path)
	if err != nil {
		return errors.WithStack(err)
	}
	names, err := dir.Readdirnames(0)
	stats, fd := make([]fileStat, len(names)), int(dir.Fd())
	for i, name := range names {
		stats[i] = lstatAt(fd, name)
	}
	_ = dir.Close()
	for i := 0; err == nil && i < len(names); i++ {
		err = descend(root, prefix+names[i], stats[i], visit)
	}
	return errors.WithStack(err)
}

// descend visits one name, and walks into it if the visitor says so.
func descend(root, name string, s fileStat, visit visitor) error {
	if enter, err := visit(name, s); !enter || err != nil {
		return err
	}
	return walk(root, name+"/", visit)
}
