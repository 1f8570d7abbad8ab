package gitexec

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/internal/crashpoint"
)

// lockPoll is the time between two tries to take a lock that is held.
const lockPoll = 2 * time.Millisecond

// lockFile opens path and takes an exclusive flock on it, waiting until ctx ends.
//
// It returns the open file, which gofrs/flock does not give access to, because the lock is handed to git as a
// descriptor (see invocation.inherited). The kernel releases it only when this process and every git that inherited it
// have exited, so after a crash the next process waits for a git that is still at work.
func lockFile(ctx context.Context, path string) (*os.File, error) {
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

// unlockFile releases the lock, even if a child process still has the descriptor, and closes the file.
func unlockFile(lock *os.File) {
	_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_UN)
	_ = lock.Close()
}

// A gitLock is one of git's own lock files, such as index.lock, taken by us. We create it as a hard link to a token
// file beside it. After a crash, sharing the token's inode proves that the lock is ours and not the operator's.
type gitLock struct{ target, token string }

func (w worktree) gitLock(name string) gitLock {
	return gitLock{w.file(name), w.file("landfall-" + name + "-token")}
}

// take creates the lock with the given content. It waits up to timeout for another git to release it.
func (l gitLock) take(content string, timeout time.Duration) error {
	defer crashpoint.AroundCall("lock", filepath.Base(l.target))()
	l.drop()
	if err := createFile(l.token, 0o666, strings.NewReader(content)); err != nil {
		return err
	}
	for deadline := time.Now().Add(timeout); ; time.Sleep(lockPoll) {
		err := os.Link(l.token, l.target+".lock")
		if errors.Is(err, fs.ErrExist) {
			if time.Now().Before(deadline) {
				continue
			}
			err = errors.WithHintf(errors.Newf("another git command holds %s.lock", l.target),
				"let that command finish; if none is running, remove %s.lock", l.target)
		}
		if err != nil {
			l.drop()
		}
		return errors.WithStack(err)
	}
}

// commit renames the lock to its target, which gives the target the lock's content and releases the lock.
func (l gitLock) commit() error {
	defer crashpoint.AroundCall("turn", filepath.Base(l.target))()
	token, err := os.OpenFile(l.token, os.O_WRONLY, 0)
	if err == nil {
		err = errors.Join(token.Sync(), token.Close()) // a power cut must not leave an empty HEAD
	}
	if err == nil {
		err = os.Rename(l.target+".lock", l.target)
	}
	return errors.WithStack(err)
}

// drop removes the lock if it is ours.
func (l gitLock) drop() {
	token := lstat(l.token)
	if token == (fileStat{}) {
		return
	}
	if lstat(l.target+".lock").Inode == token.Inode {
		_ = os.Remove(l.target + ".lock")
	}
	_ = os.Remove(l.token)
}
