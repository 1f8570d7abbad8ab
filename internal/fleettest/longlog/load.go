package longlog

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"iter"

	"github.com/cockroachdb/errors"
	"github.com/klauspost/compress/gzip"

	"landfall/events"
	"landfall/events/log"
)

// partSize is about how many bytes of events go in one file of the backup.
const partSize = 4 << 20

// Load computes the events' hash chain and restores them into an empty log as a backup, which is far faster than
// appending each.
func Load(ctx context.Context, into *log.Log, all iter.Seq[events.Event]) (events.Head, error) {
	r, w := io.Pipe()
	defer func() { _ = r.Close() }()
	go func() { w.CloseWithError(writeBackup(w, all)) }()
	return into.Restore(ctx, r)
}

func writeBackup(w io.Writer, all iter.Seq[events.Event]) error {
	// NewWriterLevel fails only for an invalid level.
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
	archive := tar.NewWriter(zipped)
	add := func(name string, content []byte) error {
		err := archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o600})
		if err == nil {
			_, err = archive.Write(content)
		}
		return err
	}
	var head events.Head
	var name string
	var part []byte
	for e := range all {
		if len(part) >= partSize {
			if err := add(name, part); err != nil {
				return err
			}
			part = part[:0]
		}
		if len(part) == 0 {
			name = fmt.Sprintf("events/%012d.jsonl", head.Seq+1)
		}
		e.Prev = head.Hash
		stored, err := events.Encode(e)
		if err != nil {
			return err
		}
		head, part = events.Head{Seq: head.Seq + 1, Hash: events.DigestOf(stored)}, append(append(part, stored...), '\n')
	}
	manifest := fmt.Appendf(nil, `{"format":%d,"head":{"seq":%d,"hash":%q},"blobs":0}`, events.Format, head.Seq, head.Hash)
	return errors.Join(add(name, part), add("manifest.json", manifest), archive.Close(), zipped.Close())
}
