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
	"landfall/lanes/wholefile"
	"landfall/projections"
)

const (
	// shortTail is how many events past the snapshot make a command write a new one as it ends.
	shortTail = 500
	// longTail is the same for a running fleet. It grows with the board, so that the cost per event does not.
	longTail = 2000
)

// A snapshotFile saves replaying a long log. It can be thrown away at any time,
// and is used only if this very build wrote it and the log vouches for its head.
type snapshotFile struct {
	path string
	// at is the last event in the file, and loaded the last in the file that this process began from.
	at, loaded events.Seq
}

// buildID tells this executable from any other, whose fold may differ.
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

// load returns the saved state or, if it is of no use, the empty one.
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
	f.at, f.loaded = state.Head.Seq, state.Head.Seq
	return state
}

// SaveSnapshot is for a process that is done with the log. It writes a snapshot if that saves the next one much.
func (l *Ledger) SaveSnapshot() { l.saveSnapshot(shortTail) }

// Checkpoint is SaveSnapshot for a fleet that is running, which does so more rarely.
func (l *Ledger) Checkpoint() {
	l.saveSnapshot(max(longTail, Read(l, func(s *projections.State) int { return len(s.Stories) })))
}

// saveSnapshot writes a snapshot if the last one is at least tail events behind.
// A failure costs only a longer replay, so it is not reported.
func (l *Ledger) saveSnapshot(tail int) {
	var body []byte
	l.View(func(s *projections.State) {
		if s.Head.Seq >= l.snapshot.at+events.Seq(tail) {
			l.snapshot.at = s.Head.Seq
			body, _ = s.Snapshot()
		}
	})
	if len(body) > 0 {
		_ = wholefile.Write(l.snapshot.path, append([]byte(snapshotHeader(body)+"\n"), body...))
	}
}

// CheckChain reads the events that the snapshot stood in for, so that damage among them is not skipped over.
func (l *Ledger) CheckChain(ctx context.Context) error {
	if l.snapshot.loaded == 0 {
		return nil
	}
	return l.log.Read(ctx, events.Head{}, func(events.Event) error { return nil })
}
