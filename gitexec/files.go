package gitexec

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"
)

// lockPoll is how often a lock that another holds is tried again.
const lockPoll = 2 * time.Millisecond

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// isDir does not follow a symlink.
func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func absolute(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// readOptional reads one of git's own files, whose absence means the same as its being empty.
func readOptional(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// openRegular opens a file that an agent may have replaced with a symlink or a FIFO.
func openRegular(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, errors.Newf("%s is not a regular file", path)
	}
	return file, nil
}

// readRegular returns at most limit bytes of a regular file, and "" for anything else.
func readRegular(path string, limit int64) string {
	file, err := openRegular(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	data, _ := io.ReadAll(io.LimitReader(file, limit))
	return string(data)
}

// replaceFile writes a file in place of whatever is at path, without following a link or opening a FIFO there.
func replaceFile(path string, content io.Reader) error {
	return errors.Join(removeAll(path), createFile(path, 0o666, content))
}

// writeFiles writes files, by relative path, under dir.
func writeFiles(dir string, files map[string]string) error {
	for name, content := range files {
		path := filepath.Join(dir, name)
		err := os.WriteFile(path, []byte(content), 0o666)
		if errors.Is(err, fs.ErrNotExist) {
			err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666))
		}
		if err != nil {
			return errors.WithStack(err)
		}
	}
	return nil
}

// createFile writes a file that must not exist yet.
func createFile(path string, perm fs.FileMode, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return errors.WithStack(err)
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// removeAll also removes read-only folders.
func removeAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	return errors.WithStack(os.RemoveAll(path))
}

// ensureDir makes path a real folder that its owner can use, whatever is there now.
func ensureDir(path string) error {
	info, err := os.Lstat(path)
	switch {
	case err == nil && info.IsDir() && info.Mode()&0o700 == 0o700:
		return nil
	case err == nil && info.IsDir():
		return errors.WithStack(os.Chmod(path, info.Mode().Perm()|0o700))
	case err == nil:
		_ = os.Remove(path)
	}
	return errors.WithStack(os.MkdirAll(path, 0o777))
}

// A stamp is what lstat says about a file. No edit leaves it the same, since a process cannot set
// the change time. The zero stamp is a missing file.
type stamp struct {
	Size, Modified, Changed int64
	Inode                   uint64
	Mode                    fs.FileMode
	Owner, Group            uint32
}

// is reports whether a file that has the stamp now is the one that s was taken of.
func (s stamp) is(now stamp) bool { return s == now && s.Inode != 0 }

func stampAt(path string) stamp { return stampIn(unix.AT_FDCWD, path) }

// stampIn returns the stamp of a name in an open folder.
func stampIn(dir int, name string) stamp {
	var sys unix.Stat_t
	err := unix.Fstatat(dir, name, &sys, unix.AT_SYMLINK_NOFOLLOW)
	for err == unix.EINTR {
		err = unix.Fstatat(dir, name, &sys, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return stamp{}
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
	return stamp{sys.Size, sys.Mtim.Nano(), sys.Ctim.Nano(), sys.Ino, mode, sys.Uid, sys.Gid}
}

// A visitor is shown a name, and says whether a folder is to be entered.
type visitor func(name string, s stamp) (enter bool, err error)

// walk visits what is under a folder ("" or "name/") of root, never through a symlink. It first makes usable each folder that it enters.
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
	stamps, fd := make([]stamp, len(names)), int(dir.Fd())
	for i, name := range names {
		stamps[i] = stampIn(fd, name)
	}
	_ = dir.Close()
	for i := 0; err == nil && i < len(names); i++ {
		err = descend(root, prefix+names[i], stamps[i], visit)
	}
	return errors.WithStack(err)
}

// descend visits one name and, if it is to be entered, what is under it.
func descend(root, name string, s stamp, visit visitor) error {
	if enter, err := visit(name, s); !enter || err != nil {
		return err
	}
	return walk(root, name+"/", visit)
}

// hold takes a lock that the kernel drops when we, and any git that inherited it, have gone.
func hold(ctx context.Context, path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, errors.WithStack(err)
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ctx.Err()
		}
		if err != nil {
			_ = file.Close()
			return nil, errors.Wrapf(err, "lock %s", path)
		}
		time.Sleep(lockPoll)
	}
}

func release(lock *os.File) {
	_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_UN)
	_ = lock.Close()
}
