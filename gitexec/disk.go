package gitexec

import (
	"context"
	"io/fs"
	"path/filepath"
	"syscall"
)

// blockSize is the unit of the block count that stat returns.
const blockSize = 512

// DiskUse returns the disk space that the files under a path take up. Files that cannot be read are not counted.
func DiskUse(path string) (bytes int64) {
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				bytes += info.Sys().(*syscall.Stat_t).Blocks * blockSize
			}
		}
		return nil
	})
	return bytes
}

// RemoveAll removes a folder, whatever permissions a confined process left on it, and returns the space that it took.
func RemoveAll(path string) (int64, error) {
	size := DiskUse(path)
	return size, removeAll(path)
}

// Pack packs the reachable loose objects, as git's automatic maintenance would have done had the operator made those
// commits. It deletes no object, so it is safe while agents run. It returns the disk space saved.
func (r *Repo) Pack(ctx context.Context) (int64, error) {
	r.removeOldScratch()
	before := DiskUse(r.objectDir())
	_, err := r.git(ctx, "repack", "-d", "-l", "-q", "--no-write-bitmap-index")
	return max(0, before-DiskUse(r.objectDir())), err
}
