package log

import (
	"archive/tar"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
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

// Exported says what a backup holds.
type Exported struct {
	// Head is where the backup ends.
	Head events.Head
	// Dropped counts the transcripts that it lacks because a person has dropped them.
	Dropped int
	// LostBlobs could not be read, and were left out.
	LostBlobs []events.Digest
}

// Backup writes the log as it is now, and its blobs, to w. Others may append meanwhile.
func (l *Log) Backup(ctx context.Context, w io.Writer) (Exported, error) {
	c := &chain{}
	end, err := l.findEnd(ctx, c)
	if err != nil {
		return Exported{}, err
	}
	done, err := l.export(ctx, w, c, end)
	if err == nil {
		// The backup would lack both those transcripts and the record of their drop.
		err = l.Read(ctx, done.Head, func(e events.Event) error {
			if _, drops := e.Data.(events.TranscriptsDropped); drops {
				return errors.WithHint(errors.New("transcripts were dropped during the backup"), "run it again once `landfall gc` has ended")
			}
			return nil
		})
	}
	if lost := done.LostBlobs; err == nil && len(lost) > 0 {
		err = damaged(c.head, c.head, "%d blobs cannot be read, %s among them", len(lost), lost[0].Short())
	}
	return done, err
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
	done, err := l.export(ctx, w, &chain{recorded: s.Head}, end)
	s.LostBlobs = done.LostBlobs
	return s, err
}

// export writes the events up to end, and the blobs that can be read.
// A blob is stored before any event names it, so a list made now covers those events.
func (l *Log) export(ctx context.Context, w io.Writer, c *chain, end record) (done Exported, err error) {
	digests, err := l.blobs.list(ctx)
	if err != nil {
		return done, err
	}
	zipped := gzip.NewWriter(w)
	out, written := archive{tar.NewWriter(zipped), time.Now()}, map[events.Digest]bool{}
	for _, digest := range digests {
		content, err := l.Blob(ctx, digest)
		if errors.Is(err, ErrNoBlob) {
			continue
		} else if err != nil {
			return done, err
		}
		if err := out.add(blobsFolder+string(digest), content); err != nil {
			return done, err
		}
		written[digest] = true
	}
	dropped, err := l.exportEvents(ctx, out, c, end)
	if err != nil {
		return done, err
	}
	maps.DeleteFunc(dropped, func(digest events.Digest, _ bool) bool { return written[digest] })
	lost := slices.DeleteFunc(digests, func(digest events.Digest) bool { return written[digest] || dropped[digest] })
	done = Exported{Head: c.head, Dropped: len(dropped), LostBlobs: lost}
	// Numbers and strings always encode.
	summary, _ := json.Marshal(manifest{events.Format, c.head, len(written)})
	if err := out.add(manifestName, summary); err != nil {
		return done, err
	}
	return done, errors.Wrap(errors.CombineErrors(out.Close(), zipped.Close()), "write the backup")
}

// exportEvents writes the events up to end, and returns the transcripts that they record as dropped.
func (l *Log) exportEvents(ctx context.Context, out archive, c *chain, end record) (map[events.Digest]bool, error) {
	var part []byte
	first, dropped := events.Seq(1), map[events.Digest]bool{}
	return dropped, l.walk(ctx, c, end, func(e *entry) error {
		addDropped(dropped, e.event)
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
