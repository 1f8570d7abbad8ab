package gitexec

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/cockroachdb/errors"
)

// lay makes dir hold exactly some files, whatever it holds now. A name that ends in a slash is a
// folder. It writes over what is there, since making an inode costs a file system far more.
func lay(dir string, files map[string]string) error {
	folders := map[string]bool{}
	for name := range files {
		addParents(folders, name)
	}
	err := walk(dir, "", func(name string, s stamp) (bool, error) {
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

// overwrite gives a file its content in place, unless it is missing or has another name too.
func overwrite(path, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err == nil {
		defer func() { _ = file.Close() }()
		var info syscall.Stat_t
		if syscall.Fstat(int(file.Fd()), &info) == nil && info.Nlink == 1 {
			if _, err = io.WriteString(file, content); err == nil && info.Size > int64(len(content)) {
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
