package ledger

import (
	"testing"
	"time"

	"landfall/events"
	"landfall/projections"
)

// SaveSnapshotNow writes a snapshot however short the log is.
func (l *Ledger) SaveSnapshotNow() { l.saveSnapshot(1) }

// LoadedSnapshot returns the last event of the snapshot that Open used, or zero.
func (l *Ledger) LoadedSnapshot() events.Seq { return l.snapshot.loaded }

// DetachedWithSnapshot is Detached for a ledger that writes snapshots.
func DetachedWithSnapshot(state *projections.State, path string) *Ledger {
	return &Ledger{state: state, snapshot: snapshotFile{path: path}}
}

// ShortenStallTime makes OnStall come at once, until the test ends.
func ShortenStallTime(t *testing.T) {
	usual := stallTime
	stallTime = 10 * time.Millisecond
	t.Cleanup(func() { stallTime = usual })
}
