// Package recovery backs up a log with its blobs, restores one from a backup, and salvages one that is damaged.
package recovery

import (
	"context"
	"io"
	"os"

	"github.com/cockroachdb/errors"

	"landfall/events/log"
	"landfall/gitexec"
	"landfall/internal/clock"
	"landfall/lanes/atomicfile"
	"landfall/lanes/fleet"
)

// Backup writes a repository's log and blobs to a file. A daemon may be running.
func Backup(ctx context.Context, repo *gitexec.Repo, c clock.Clock, path string) (done log.Exported, err error) {
	if err := checkReplaceable(path); err != nil {
		return done, err
	}
	f, err := fleet.Connect(ctx, repo, c)
	if err != nil {
		return done, err
	}
	defer f.Close()
	err = atomicfile.Stream(path, func(w io.Writer) (err error) {
		done, err = f.Log.Backup(ctx, w)
		if err == nil {
			err = f.CheckComplete(done.Head)
		}
		if err == nil && done.Head.Seq == 0 {
			err = errors.WithHint(errors.New("the log is empty"), "there is something to back up after the first `landfall drive`")
		}
		return err
	})
	return done, err
}

// checkReplaceable lets a backup replace only an earlier one, or an empty file.
func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().IsRegular() && (info.Size() == 0 || isBackup(path)) {
		return nil //nolint:nilerr // Writing the file reports what is wrong with its path.
	}
	return errors.WithHint(errors.Newf("%s exists, and is not a backup", path), "name a new file")
}

func isBackup(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	_, err = log.CheckBackup(file)
	return err == nil
}
