package log

import (
	"archive/tar"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/klauspost/compress/gzip"

	"landfall/events"
)

// A backup is a gzipped tar archive of these files, in this order:
//
//	blobs/DIGEST        one blob
//	events/SEQ.jsonl    the stored bytes of the events from SEQ on, one a line
//	manifest.json       the last head and the number of blobs, which show that nothing is missing
const (
	blobsFolder  = "blobs/"
	eventsFolder = "events/"
	manifestName = "manifest.json"
	// partSize is about how many bytes of events go in one file.
	partSize = 4 << 20
)

type manifest struct {
	Format int         `json:"format"`
	Head   events.Head `json:"head"`
	Blobs  int         `json:"blobs"`
}

// Backup writes the log as it is now, and its blobs, to w. Others may append meanwhile.
func (l *Log) Backup(ctx context.Context, w io.Writer) (events.Head, error) {
	c := &chain{}
	end, err := l.findEnd(ctx, c)
	if err != nil {
		return events.Head{}, err
	}
	lost, err := l.export(ctx, w, c, end)
	if err == nil && len(lost) > 0 {
		err = damaged(c.head, c.head, "%d blobs cannot be read, %s among them", len(lost), lost[0].Short())
	}
	return c.head, err
}

// Salvaged says what Salvage could keep.
type Salvaged struct {
	// Head is where the backup ends.
	Head events.Head
	// Damage says why it ends there. It is nil if every event was intact.
	Damage *DamageError
	// LostBlobs could not be read, and were left out.
	LostBlobs []events.Digest
}

// Salvage writes a backup of what is intact: the events before the first damage,
// and the blobs that can be read. Restore it to an empty log, then append a Gap.
func (l *Log) Salvage(ctx context.Context, w io.Writer) (Salvaged, error) {
	c, err := l.read(ctx, events.Head{}, func(*entry) error { return nil })
	s := Salvaged{Head: c.head, Damage: AsDamage(err)}
	if s.Damage != nil {
		s.Head = s.Damage.Good
	} else if err != nil {
		return Salvaged{}, err
	}
	var end record
	if s.Head.Seq > 0 {
		if end, err = l.record(ctx, s.Head.Seq); err != nil {
			return Salvaged{}, err
		}
	}
	s.LostBlobs, err = l.export(ctx, w, &chain{recorded: s.Head}, end)
	return s, err
}

// export writes the events up to end, and returns the blobs that it had to leave out.
// A blob is stored before any event names it, so a list made now covers those events.
func (l *Log) export(ctx context.Context, w io.Writer, c *chain, end record) (lost []events.Digest, err error) {
	digests, err := l.blobs.list(ctx)
	if err != nil {
		return nil, err
	}
	zipped := gzip.NewWriter(w)
	out := archive{tar.NewWriter(zipped), time.Now()}
	for _, digest := range digests {
		content, err := l.Blob(ctx, digest)
		if errors.Is(err, ErrNoBlob) {
			lost = append(lost, digest)
			continue
		} else if err != nil {
			return nil, err
		}
		if err := out.add(blobsFolder+string(digest), content); err != nil {
			return nil, err
		}
	}
	if err := l.exportEvents(ctx, out, c, end); err != nil {
		return nil, err
	}
	// Numbers and strings always encode.
	summary, _ := json.Marshal(manifest{events.Format, c.head, len(digests) - len(lost)})
	if err := out.add(manifestName, summary); err != nil {
		return nil, err
	}
	return lost, errors.Wrap(errors.CombineErrors(out.Close(), zipped.Close()), "write the backup")
}

func (l *Log) exportEvents(ctx context.Context, out archive, c *chain, end record) error {
	var part []byte
	first := events.Seq(1)
	return l.walk(ctx, c, end, func(e *entry) error {
		part = append(append(part, e.bytes...), '\n')
		if len(part) < partSize && e.seq < end.seq {
			return nil
		}
		err := out.add(fmt.Sprintf("%s%012d.jsonl", eventsFolder, first), part)
		part, first = part[:0], e.seq+1
		return err
	})
}

type archive struct {
	*tar.Writer
	made time.Time
}

func (a archive) add(name string, content []byte) error {
	err := a.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o600, ModTime: a.made})
	if err == nil {
		_, err = a.Write(content)
	}
	return errors.Wrap(err, "write the backup")
}
