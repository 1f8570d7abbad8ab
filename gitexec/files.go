package gitexec

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/cockroachdb/errors"
)

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// isDir reports whether path is a folder. It does not follow a symlink.
func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// readOptional returns the content of a trusted file, or "" if it cannot be read. It is for files whose absence means
// the same as their being empty.
func readOptional(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// openRegular opens a regular file for reading. It fails, without following or blocking, if an agent has put a symlink
// or a FIFO at path.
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

// removeAll is os.RemoveAll that also removes folders without write or search permission.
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

// ensureDir makes path a real folder that its owner can read, write and search. It replaces a file or symlink that is
// there.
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

// syncDir makes dir contain exactly the given files, whatever it contains now. A name that ends in a slash is a folder.
// It follows no symlink. Existing files are overwritten in place, because creating an inode costs far more than a
// write.
func syncDir(dir string, files map[string]string) error {
	folders := map[string]bool{}
	for name := range files {
		addParents(folders, name)
	}
	err := walk(dir, "", func(name string, s fileStat) (bool, error) {
		if _, wanted := files[name]; wanted && s.Mode.IsRegular() && s.Mode&0o600 == 0o600 || folders[name] && s.Mode.IsDir() {
			return s.Mode.IsDir(), nil
		}
		return false, removeAll(filepath.Join(dir, name))
	})
	for name, content := range files {
		switch path := filepath.Join(dir, name); {
		case err != nil:
		case strings.HasSuffix(name, "/"):
			err = os.MkdirAll(path, 0o777)
		default:
			err = overwrite(path, content)
		}
	}
	return errors.WithStack(err)
}

// overwrite writes content into the existing file at path. If the file is missing it is created, and if it has other
// hard links it is replaced, so that the write does not reach those.
func overwrite(path, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err == nil {
		defer func() { _ = file.Close() }()
		var info syscall.Stat_t
		if syscall.Fstat(int(file.Fd()), &info) == nil && info.Nlink == 1 {
			_, err = io.WriteString(file, content)
			if err == nil && info.Size > int64(len(content)) {
				err = file.Truncate(int64(len(content)))
			}
			return errors.WithStack(err)
		}
		_ = os.Remove(path)
	} else if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return errors.WithStack(err)
	}
	return createFile(path, 0o666, strings.NewReader(content))
}
