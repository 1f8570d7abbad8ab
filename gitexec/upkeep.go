package gitexec

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/errors"
)

// blockSize is the unit in which stat counts.
const blockSize = 512

// DiskUse returns the space that the files under a path take up. What cannot be read counts for nothing.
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

// DeleteIdle deletes the copies that are not lent, but for those to spare. It returns how many went, and their size.
func (p *Pool) DeleteIdle(spare func(*Copy) bool) (count int, bytes int64, err error) {
	p.mu.Lock()
	drained := slices.DeleteFunc(slices.Clone(p.idle), spare)
	gone := func(c *Copy) bool { return slices.Contains(drained, c) }
	p.idle, p.all = slices.DeleteFunc(p.idle, gone), slices.DeleteFunc(p.all, gone)
	p.mu.Unlock()
	for _, c := range drained {
		// The notes go first, so that a kill leaves none that vouches for half a copy.
		for _, folder := range []string{c.NotesDir, c.hostDir, c.home} {
			size, freeErr := RemoveAll(folder)
			bytes, err = bytes+size, errors.CombineErrors(err, freeErr)
		}
	}
	return len(drained), bytes, err
}

// Pack packs the loose objects that refs hold, as git would have by itself had the operator made those commits.
// It drops no object, so it is safe beside running turns. It returns the space that this saves.
func (r *Repo) Pack(ctx context.Context) (int64, error) {
	r.sweepScratch()
	before := DiskUse(r.objectDir())
	_, err := r.git(ctx, "repack", "-d", "-l", "-q", "--no-write-bitmap-index")
	return max(0, before-DiskUse(r.objectDir())), err
}

// Version returns git's version.
func (r *Repo) Version(ctx context.Context) (string, error) {
	out, err := r.git(ctx, "version")
	return strings.TrimPrefix(strings.TrimSpace(out), "git version "), err
}
