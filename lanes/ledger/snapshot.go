package ledger

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"sync"

	"landfall/events"
	"landfall/events/log"
	"landfall/lanes/atomicfile"
	"landfall/projections"
)

const (
	// minEventsAtExit is how many events must follow the snapshot for a command to write a new one as it ends.
	minEventsAtExit = 500
	// minEventsWhileRunning is the same for a running daemon. Checkpoint raises it to the number
	// of stories, so that the cost of snapshots per event does not grow with the board.
	minEventsWhileRunning = 2000
)

// A snapshotFile caches the folded state, so that a long log need not be replayed. It may be deleted at any time.
// It is used only if this same executable wrote it, its checksum matches, and its last event is in the log.
type snapshotFile struct {
	path string
	// saved is the last event in the file. loaded is the last event in the snapshot that this process started from, or zero.
	saved, loaded events.Seq
}

// buildID identifies this executable. Another build may fold the same events into a different state.
var buildID = sync.OnceValue(func() string {
	path, _ := os.Executable()
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Sprint("process ", os.Getpid())
	}
	return fmt.Sprint(info.Size(), " ", info.ModTime().UnixNano())
})

func snapshotHeader(body []byte) string {
	return fmt.Sprintf("%s %08x", buildID(), crc32.ChecksumIEEE(body))
}

// load returns the saved state or, if the file is missing or not valid, the empty one.
func (f *snapshotFile) load(ctx context.Context, lg *log.Log) *projections.State {
	content, err := os.ReadFile(f.path)
	header, body, _ := bytes.Cut(content, []byte("\n"))
	if err != nil || string(header) != snapshotHeader(body) {
		return projections.New()
	}
	state, err := projections.FromSnapshot(body)
	if err != nil || lg.VerifyHead(ctx, state.Head) != nil {
		return projections.New()
	}
	f.saved, f.loaded = state.Head.Seq, state.Head.Seq
	return state
}

// SaveSnapshot is for a process that is about to exit. It writes a snapshot if the next process would otherwise replay many events.
func (l *Ledger) SaveSnapshot() { l.saveSnapshot(minEventsAtExit) }

// Checkpoint is SaveSnapshot for a running daemon, and writes less often.
func (l *Ledger) Checkpoint() {
	l.saveSnapshot(max(minEventsWhileRunning, Read(l, func(s *projections.State) int { return len(s.Stories) })))
}

// saveSnapshot writes a snapshot if the last one is at least minEvents behind.
// A failure costs only a longer replay, so it is not reported.
func (l *Ledger) saveSnapshot(minEvents int) {
	var body []byte
	l.View(func(s *projections.State) {
		if s.Head.Seq >= l.snapshot.saved+events.Seq(minEvents) {
			l.snapshot.saved = s.Head.Seq
			body, _ = s.Snapshot()
		}
	})
	if len(body) > 0 {
		_ = atomicfile.Write(l.snapshot.path, append([]byte(snapshotHeader(body)+"\n"), body...))
	}
}

// CheckChain verifies the whole hash chain if Open used a snapshot, and so did not read the events before it.
func (l *Ledger) CheckChain(ctx context.Context) error {
	if l.snapshot.loaded == 0 {
		return nil
	}
	return l.log.Read(ctx, events.Head{}, func(events.Event) error { return nil })
}
