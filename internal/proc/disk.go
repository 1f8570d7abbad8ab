package proc

import (
	"syscall"

	"github.com/cockroachdb/errors"
)

// FreeBytes returns the space that an ordinary user has left on the file system that holds path.
func FreeBytes(path string) (uint64, error) {
	var fs syscall.Statfs_t
	if err := syscall.Statfs(path, &fs); err != nil {
		return 0, errors.Wrapf(err, "measure the free space at %s", path)
	}
	return fs.Bavail * uint64(fs.Bsize), nil
}
