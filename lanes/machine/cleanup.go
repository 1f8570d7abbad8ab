package machine

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/sandbox"
)

const (
	// cleanUpEvery is how often a clone frees what it no longer needs.
	cleanUpEvery = 6 * time.Hour
	// maxCaches is the size at which it also empties the build caches.
	maxCaches = 10 << 30
	// cacheWalkDepth is how deep in the caches a folder is small enough to be measured or removed without checking ctx.
	cacheWalkDepth = 4
)

// cleanUp keeps the disk use of a running machine bounded. When space is short it frees all that it can. It ignores errors, which `landfall gc` reports.
// It returns a fault while the caches wait to be emptied. That stops new turns, without which the caches of a busy machine would never be unused.
func (m *Machine) cleanUp(ctx context.Context) *events.Fault {
	marker := m.folders.cachesFullMarker()
	_, statErr := os.Stat(marker)
	full := statErr == nil
	if m.CheckDisk() == nil {
		m.freedForLowDisk = false
		full = m.periodicCleanUp(ctx) || full
	} else if !m.freedForLowDisk {
		full = true
		m.deleteIdleCopies()
	}
	if full && !m.discardCaches() {
		_ = os.WriteFile(marker, nil, 0o600)
		return &events.Fault{Kind: events.FaultCachesFull, Message: "the build caches are emptied once the running jobs have ended"}
	}
	if full {
		m.freedForLowDisk = m.CheckDisk() != nil
		_ = os.Remove(marker)
	}
	walkToDepth(ctx, m.folders.discardedCaches(), cacheWalkDepth, func(path string) { _, _ = gitexec.RemoveAll(path) })
	if ctx.Err() == nil {
		_, _ = gitexec.RemoveAll(m.folders.discardedCaches())
	}
	return nil
}

// periodicCleanUp prunes refs and packs objects if that is due, and reports whether the caches have grown too large.
// The time of the last one is kept in a file, so that it also comes round in a clone whose processes are short-lived.
func (m *Machine) periodicCleanUp(ctx context.Context) (cachesFull bool) {
	marker := filepath.Join(m.folders.State, "tidied")
	last, err := os.Stat(marker)
	if err == nil && time.Since(last.ModTime()).Abs() < cleanUpEvery {
		return false
	}
	_ = os.WriteFile(marker, []byte("\n"), 0o600)
	if err != nil {
		return false // A new clone has nothing to free.
	}
	_, _ = m.fleet.Refs.PruneTrains(ctx, m.fleet.Log)
	_, _ = m.repo.Pack(ctx)
	var size int64
	walkToDepth(ctx, sandbox.CacheDir(m.folders.State), cacheWalkDepth, func(path string) { size += gitexec.DiskUse(path) })
	return size > maxCaches
}

func (m *Machine) deleteIdleCopies() {
	_, _, _ = m.TurnCopies.DeleteIdle(hasUnsavedWork)
	_ = m.DeleteGateCopies()
}

// DeleteGateCopies deletes the gates' idle copies, so that the next command runs in a new one.
func (m *Machine) DeleteGateCopies() (err error) {
	for _, pool := range m.gateCopies {
		_, _, failed := pool.DeleteIdle(hasUnsavedWork)
		err = errors.CombineErrors(err, failed)
	}
	return err
}

// discardCaches replaces the build caches with empty ones. It reports false if any process of this clone is using them.
func (m *Machine) discardCaches() bool {
	lock := flock.New(cachesLock(m.repo))
	defer func() { _ = lock.Close() }()
	if unused, err := lock.TryLock(); !unused {
		return err != nil // If the lock itself is broken, waiting would not help.
	}
	m.deleteIdleCopies() // What gate.setup left in them may point into the caches.
	caches := sandbox.CacheDir(m.folders.State)
	if os.Rename(caches, m.folders.discardedCaches()) != nil {
		_, _ = gitexec.RemoveAll(caches)
	}
	_ = m.sandbox.Prepare()
	return true
}

// walkToDepth calls visit with each file at most depth below dir, and each folder exactly that deep, until ctx ends. It follows no link below dir.
func walkToDepth(ctx context.Context, dir string, depth int, visit func(path string)) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case ctx.Err() != nil:
			return
		case entry.IsDir() && depth > 1:
			walkToDepth(ctx, path, depth-1, visit)
		default:
			visit(path)
		}
	}
}
