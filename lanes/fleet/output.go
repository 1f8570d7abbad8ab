package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// Output returns a stored prompt, transcript or command output for a person to read. For a transcript that has been
// dropped, it returns a sentence that says so.
func (f *Fleet) Output(ctx context.Context, digest events.Digest) (text []byte, dropped bool, err error) {
	text, missing := f.Log.Blob(ctx, digest)
	if !errors.Is(missing, log.ErrNoBlob) {
		return text, false, missing
	}
	if err := f.Ledger.CatchUp(ctx); err != nil {
		return nil, false, err
	}
	for _, seq := range slices.Backward(ledger.Read(f.Ledger, func(s *projections.State) []events.Seq { return slices.Clone(s.TranscriptDrops) })) {
		e, err := f.Log.Get(ctx, seq)
		if err != nil {
			return nil, false, err
		}
		if d, ok := e.Data.(events.TranscriptsDropped); ok && slices.Contains(d.Blobs, digest) {
			return fmt.Appendf(nil, "This transcript was dropped on %s by %s, with `landfall gc` (event %d).\n",
				e.Time.Local().Format(time.DateOnly), e.Actor, seq), true, nil
		}
	}
	return nil, false, missing
}
