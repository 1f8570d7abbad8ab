package lanes

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log"
	"landfall/gitexec"
)

// Backup writes a repository's log and blobs to a file. A daemon may be running.
func Backup(ctx context.Context, repo *gitexec.Repo, path string) (head events.Head, err error) {
	if err := checkReplaceable(path); err != nil {
		return head, err
	}
	f, err := Connect(ctx, repo)
	if err != nil {
		return head, err
	}
	defer f.Close()
	return head, writeWhole(path, func(w io.Writer) (err error) {
		if head, err = f.Log.Backup(ctx, w); err == nil {
			err = f.checkWhole(head)
		}
		if err == nil && head.Seq == 0 {
			err = errors.WithHint(errors.New("the log is empty"), "there is something to back up after the first `landfall drive`")
		}
		return err
	})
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

// writeWhole writes a private file that is on disk, whole, before it has its name.
func writeWhole(path string, write func(io.Writer) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return errors.Wrapf(err, "write %s", path)
	}
	defer func() { _, _ = temp.Close(), os.Remove(temp.Name()) }()
	buffered := bufio.NewWriter(temp)
	if err := write(buffered); err != nil {
		return err
	}
	if err = errors.CombineErrors(buffered.Flush(), temp.Sync()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	return errors.Wrapf(err, "write %s", path)
}
