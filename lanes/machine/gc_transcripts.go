package machine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log"
	"landfall/lanes/fleet"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// dropTranscripts deletes the transcripts of the turns that ended before a time, except those of stories and plans that
// are under way. It records the drop first, so that a crash leaves none missing unexplained.
// It never records one that was already missing, which the audit must go on reporting.
func dropTranscripts(ctx context.Context, f *fleet.Fleet, before time.Time) (none log.Deleted, _ error) {
	if err := f.Ledger.CatchUp(ctx); err != nil {
		return none, err
	}
	scan := transcriptScan{fleet: f, before: before, old: map[events.Digest]bool{}, needed: map[events.Digest]bool{}}
	if err := scan.readNewEvents(ctx); err != nil {
		return none, err
	}
	maps.DeleteFunc(scan.old, func(blob events.Digest, _ bool) bool { return scan.needed[blob] })
	drop, err := f.Log.PlanDrop(ctx, slices.Collect(maps.Keys(scan.old)))
	if err != nil || len(drop.Blobs) == 0 {
		return none, err
	}
	if _, err := f.AppendAsUser(ctx, events.New(events.TranscriptsDropped{Before: before.UTC(), Blobs: drop.Blobs})); err != nil {
		return none, err
	}
	dropped, err := drop.Run(ctx, func(blob events.Digest) (bool, error) {
		err := scan.readNewEvents(ctx) // A daemon may be running.
		return scan.needed[blob], err
	})
	return dropped, errors.WithHint(errors.Wrap(err, "drop the transcripts"), "run the same command again to drop the rest")
}

// A transcriptScan sorts the blobs that the log names. Equal texts share one blob, so a blob can be both old and needed.
type transcriptScan struct {
	fleet       *fleet.Fleet
	before      time.Time
	head        events.Head
	old, needed map[events.Digest]bool
}

func (t *transcriptScan) readNewEvents(ctx context.Context) error {
	return t.fleet.Log.Read(ctx, t.head, func(e events.Event) error {
		t.head = e.Head()
		turn := events.TurnOf(e.Data)
		if turn != nil && turn.Transcript != "" && e.Time.Before(t.before) &&
			ledger.Read(t.fleet.Ledger, func(s *projections.State) bool { return e.Seq <= s.Head.Seq && !s.IsUnderWay(e.Story, e.Seq) }) {
			t.old[turn.Transcript] = true
		} else if turn != nil {
			t.needed[turn.Transcript] = true
		}
		for _, blob := range events.BlobsBesideTranscript(e.Data) {
			t.needed[blob] = true
		}
		return nil
	})
}
