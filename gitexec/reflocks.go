package gitexec

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

const (
	// lockGrace is far longer than git needs to start an update, or to write the content of a ref's lock file.
	lockGrace = time.Second
	// reftableUpdateTime is far longer than git takes to wait for a reftable's lock, write a table and compact the stack.
	reftableUpdateTime = 10 * time.Second
)

// A lockIntent maps each lock file that git is about to create to the content that git will write in it. The folder of
// a reftable stands for all the locks in it. It is written to a journal before a ref update, so that after a crash the
// locks of our killed git can be told from those of the operator's git.
type lockIntent map[string]events.SHA

// withLockIntent runs update with its lockIntent recorded in the journal. It first removes the locks that an earlier,
// killed update left. The journal's flock lets only one such update run at a time.
func (r *Repo) withLockIntent(ctx context.Context, locks func() lockIntent, update func() error) error {
	journal, err := lockFile(ctx, r.statePath("refs"))
	if err != nil {
		return err
	}
	defer unlockFile(journal)
	if err := clearRefLocks(journal); err != nil {
		return err
	}
	wanted := locks()
	if err := json.NewEncoder(io.NewOffsetWriter(journal, 0)).Encode(wanted); err != nil {
		return errors.Wrap(err, "record a ref update")
	}
	err = update()
	if err != nil && exitCode(err) < 0 {
		return errors.CombineErrors(err, clearRefLocks(journal))
	}
	return errors.CombineErrors(wanted.explain(err), journal.Truncate(0))
}

// explain adds the path of the lock file to git's "cannot lock references" error for a reftable, which does not name
// it.
func (i lockIntent) explain(err error) error {
	for dir := range i {
		if lock := filepath.Join(dir, "tables.list.lock"); errorMentions(err, "cannot lock references") && exists(lock) {
			return errors.WithHintf(errors.Wrapf(err, "another git command holds %s", lock),
				"let that command finish; if none is running, remove %s", lock)
		}
	}
	return err
}

// refLocks returns a function that lists the lock files that the updates need and that do not exist yet.
func (r *Repo) refLocks(updates ...refUpdate) func() lockIntent {
	own := worktree{gitDir: r.gitDir}
	if _, ok := own.reftable(); ok && len(updates) > 0 {
		return r.reftableLocks(own)
	}
	return func() lockIntent {
		locks := lockIntent{}
		add := func(dir, name string, content events.SHA) {
			if path := filepath.Join(dir, name); !exists(path) {
				locks[path] = content
			}
		}
		head := own.head()
		for _, update := range updates {
			add(r.CommonDir, string(update.ref)+".lock", update.to)
			if update.to == "" {
				add(r.CommonDir, "packed-refs.lock", "")
			}
			if update.ref == head {
				add(r.gitDir, "HEAD.lock", "")
			}
		}
		return locks
	}
}

// reftableLocks returns a function that lists two reftables: that of the shared refs, and that of a checkout's HEAD.
func (r *Repo) reftableLocks(w worktree) func() lockIntent {
	return func() lockIntent {
		locks := lockIntent{filepath.Join(r.CommonDir, "reftable"): ""}
		locks[w.file("reftable")] = ""
		return locks
	}
}

// clearRefLocks removes the lock files of an update that never finished, and empties the journal. A lock counts as ours
// if the journal names it, its content or its time fits that update, and no process still uses it.
func clearRefLocks(journal *os.File) error {
	info, err := journal.Stat()
	if err != nil || info.Size() == 0 {
		return errors.WithStack(err)
	}
	var locks lockIntent
	// If the journal is incomplete, git was never started.
	_ = json.NewDecoder(io.NewSectionReader(journal, 0, info.Size())).Decode(&locks)
	age := func(s fileStat) time.Duration { return time.Unix(0, s.Modified).Sub(info.ModTime()) }
	for path, content := range locks {
		if before := lstat(path); !before.Mode.IsDir() {
			written := events.SHA(strings.TrimSpace(readOptional(path)))
			if written != "" && written == content || written == "" && age(before).Abs() < lockGrace {
				removeAbandoned(path, before)
			}
			continue
		}
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			lock := filepath.Join(path, entry.Name())
			if before := lstat(lock); strings.HasSuffix(lock, ".lock") && age(before) >= 0 && age(before) < reftableUpdateTime {
				removeAbandoned(lock, before)
			}
		}
	}
	return errors.WithStack(journal.Truncate(0))
}

// removeAbandoned removes a lock file if it is still unchanged once it is lockGrace old, and no process has it open.
// Git keeps tables.list.lock open while it holds it.
func removeAbandoned(path string, before fileStat) {
	time.Sleep(min(lockGrace, lockGrace-time.Since(time.Unix(0, before.Modified))))
	if inUse(path) || lstat(path) != before {
		return
	}
	if filepath.Base(path) == "packed-refs.lock" {
		_ = os.Remove(filepath.Join(filepath.Dir(path), "packed-refs.new"))
	}
	_ = os.Remove(path)
}
