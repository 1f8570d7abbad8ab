package lanes

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/sandbox"
)

const (
	// tidyEvery is how often a clone frees what it no longer needs.
	tidyEvery = 6 * time.Hour
	// maxCaches is the size at which it also empties the build caches.
	maxCaches = 10 << 30
	// cachePartDepth is how deep in the caches a folder is small enough to be measured or removed without a look at ctx.
	cachePartDepth = 4
)

// cachesLock returns the file on which every agent and gate of this clone holds a shared lock.
func (f *Fleet) cachesLock() string { return filepath.Join(Dir(f.Repo), "caches.lock") }

// cachesFullMark returns the file that tells every process of a clone to start no turn until the caches have been emptied.
func cachesFullMark(state string) string { return filepath.Join(state, "cache.full") }

// discardedCaches returns where emptied caches lie while they are being removed.
func discardedCaches(state string) string { return filepath.Join(state, "cache.old") }

// tidy keeps the disk use of a running machine bounded. When space is short it gives up all that it can. What it
// fails to free, gc names. It returns a fault while the caches wait to be emptied: a busy machine never leaves them unused.
func (m *Machine) tidy(ctx context.Context) *events.Fault {
	mark := cachesFullMark(m.stateDir)
	_, statErr := os.Stat(mark)
	full := statErr == nil
	if m.checkDisk() == nil {
		m.freedForLowDisk = false
		full = m.tidyIfDue(ctx) || full
	} else if !m.freedForLowDisk {
		full = true
		m.drainCopies()
	}
	if full && !m.discardCaches() {
		_ = os.WriteFile(mark, nil, 0o600)
		return &events.Fault{Kind: events.FaultCachesFull, Message: "the build caches are emptied once the running jobs have ended"}
	}
	if full {
		m.freedForLowDisk = m.checkDisk() != nil
		_ = os.Remove(mark)
	}
	eachPart(ctx, discardedCaches(m.stateDir), cachePartDepth, func(part string) { _, _ = gitexec.RemoveAll(part) })
	if ctx.Err() == nil {
		_, _ = gitexec.RemoveAll(discardedCaches(m.stateDir))
	}
	return nil
}

// tidyIfDue drops refs and packs objects, and reports whether the caches have grown too large.
// The time is kept in a file, so that it also comes for a clone whose processes are short-lived.
func (m *Machine) tidyIfDue(ctx context.Context) (cachesFull bool) {
	stamp := filepath.Join(m.stateDir, "tidied")
	last, err := os.Stat(stamp)
	if err == nil && time.Since(last.ModTime()).Abs() < tidyEvery {
		return false
	}
	if _ = os.WriteFile(stamp, []byte("\n"), 0o600); err != nil {
		return false // A new clone has nothing to free.
	}
	_, _ = m.dropTrainRefs(ctx)
	_, _ = m.Repo.Pack(ctx)
	var size int64
	eachPart(ctx, sandbox.CacheDir(m.stateDir), cachePartDepth, func(part string) { size += gitexec.DiskUse(part) })
	return size > maxCaches
}

// drainCopies removes the idle working copies.
func (m *Machine) drainCopies() {
	_, _, _ = m.turnCopies.DeleteIdle(holdsWork)
	_, _, _ = m.gateCopies.DeleteIdle(holdsWork)
}

// discardCaches replaces the build caches with empty ones. It reports false if any process of this clone is using them.
func (m *Machine) discardCaches() bool {
	lock := flock.New(m.cachesLock())
	defer func() { _ = lock.Close() }()
	if unused, err := lock.TryLock(); !unused {
		return err != nil // Waiting does not mend a lock that cannot be had.
	}
	m.drainCopies() // What gate.setup left in them may point into the caches.
	caches := sandbox.CacheDir(m.stateDir)
	if os.Rename(caches, discardedCaches(m.stateDir)) != nil {
		_, _ = gitexec.RemoveAll(caches)
	}
	_ = m.sandbox.Prepare()
	return true
}

// eachPart calls visit with the files and folders that lie at most depth below dir, until ctx ends. It follows no link below dir.
func eachPart(ctx context.Context, dir string, depth int, visit func(path string)) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case ctx.Err() != nil:
			return
		case entry.IsDir() && depth > 1:
			eachPart(ctx, path, depth-1, visit)
		default:
			visit(path)
		}
	}
}
