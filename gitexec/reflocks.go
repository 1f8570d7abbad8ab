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
	// lockGrace is far longer than git takes to fill in a ref's lock file, or to begin an update.
	lockGrace = time.Second
	// reftableUpdateTime is far longer than git takes to wait for a reftable's lock, write a table and compact the stack.
	reftableUpdateTime = 10 * time.Second
)

// An intent has the lock files that git is about to take, with what it will write in them. A reftable's
// folder stands for all the locks in it. This is the proof by which the locks of a killed git are told from the operator's.
type intent map[string]events.SHA

// withIntent records an intent for as long as an update runs.
func (r *Repo) withIntent(ctx context.Context, locks func() intent, update func() error) error {
	journal, err := hold(ctx, r.state("refs"))
	if err != nil {
		return err
	}
	defer release(journal)
	if err := clearRefLocks(journal); err != nil {
		return err
	}
	wanted := locks()
	if err := json.NewEncoder(io.NewOffsetWriter(journal, 0)).Encode(wanted); err != nil {
		return errors.Wrap(err, "record a ref update")
	}
	if err = update(); err != nil && exitCode(err) < 0 {
		return errors.CombineErrors(err, clearRefLocks(journal))
	}
	return errors.CombineErrors(wanted.explain(err), journal.Truncate(0))
}

// explain names the lock that keeps every ref of a reftable from changing, which git does not.
func (i intent) explain(err error) error {
	for dir := range i {
		if lock := filepath.Join(dir, "tables.list.lock"); says(err, "cannot lock references") && exists(lock) {
			return errors.WithHintf(errors.Wrapf(err, "another git command holds %s", lock),
				"let that command finish; if none is running, remove %s", lock)
		}
	}
	return err
}

// refLocks finds the lock files that the updates need and that nobody holds.
func (r *Repo) refLocks(updates ...refUpdate) func() intent {
	own := worktree{gitDir: r.gitDir}
	if _, ok := own.reftable(); ok && len(updates) > 0 {
		return r.reftableLocks(own)
	}
	return func() intent {
		locks := intent{}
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

// reftableLocks names the stack of the shared refs, and that of a checkout's HEAD.
func (r *Repo) reftableLocks(w worktree) func() intent {
	return func() intent {
		locks := intent{filepath.Join(r.CommonDir, "reftable"): ""}
		locks[w.file("reftable")] = ""
		return locks
	}
}

// clearRefLocks removes what an update that never finished has left. A lock is ours if the journal
// names it, it has the content or the age of that update, and nobody finishes with it.
func clearRefLocks(journal *os.File) error {
	info, err := journal.Stat()
	if err != nil || info.Size() == 0 {
		return errors.WithStack(err)
	}
	var locks intent
	_ = json.NewDecoder(io.NewSectionReader(journal, 0, info.Size())).Decode(&locks) // if torn, git never began
	age := func(s stamp) time.Duration { return time.Unix(0, s.Modified).Sub(info.ModTime()) }
	for path, content := range locks {
		if before := stampAt(path); !before.Mode.IsDir() {
			written := events.SHA(strings.TrimSpace(readOptional(path)))
			if written != "" && written == content || written == "" && age(before).Abs() < lockGrace {
				removeAbandoned(path, before)
			}
			continue
		}
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			lock := filepath.Join(path, entry.Name())
			if before := stampAt(lock); strings.HasSuffix(lock, ".lock") && age(before) >= 0 && age(before) < reftableUpdateTime {
				removeAbandoned(lock, before)
			}
		}
	}
	return errors.WithStack(journal.Truncate(0))
}

// removeAbandoned removes a lock file that stays as it is. Git keeps tables.list.lock open while it holds it.
func removeAbandoned(path string, before stamp) {
	time.Sleep(min(lockGrace, lockGrace-time.Since(time.Unix(0, before.Modified))))
	if inUse(path) || stampAt(path) != before {
		return
	}
	if filepath.Base(path) == "packed-refs.lock" {
		_ = os.Remove(filepath.Join(filepath.Dir(path), "packed-refs.new"))
	}
	_ = os.Remove(path)
}
