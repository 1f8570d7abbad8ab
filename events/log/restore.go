package log

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"
	"github.com/klauspost/compress/gzip"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"landfall/events"
)

// maxAtomicBatch is the most messages that the server takes in one atomic batch.
const maxAtomicBatch = 1000

// ErrNotEmpty says that Restore would have overwritten events.
var ErrNotEmpty = errors.New("the log is not empty")

// Restore fills an empty log from a backup, and returns its head. Every event keeps its bytes, and so its hash. Nothing
// is written unless the whole backup is valid. The head file is reset, so call RecordedHead first to learn what was
// lost.
func (l *Log) Restore(ctx context.Context, backup io.Reader) (events.Head, error) {
	if end, err := l.last(ctx); err != nil {
		return events.Head{}, err
	} else if end.seq > 0 {
		return events.Head{}, errors.Wrapf(ErrNotEmpty, "cannot restore over %d events", end.seq)
	}
	spool, err := os.CreateTemp("", "landfall-restore-")
	if err == nil {
		defer func() { _ = spool.Close() }()
		err = os.Remove(spool.Name())
	}
	if err != nil {
		return events.Head{}, errors.Wrap(err, "create a temporary file to check the backup")
	}
	found, err := CheckBackup(io.TeeReader(backup, spool))
	if err != nil {
		return events.Head{}, err
	}
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return events.Head{}, errors.Wrap(err, "read the backup again")
	}
	// Write the head file first, so that an interrupted restore leaves a log that is detected as damaged.
	if err := l.headFile.replace(found.Head); err != nil {
		return events.Head{}, err
	}
	if err := l.load(ctx, spool); err != nil {
		return events.Head{}, errors.Wrap(err, "restore the backup")
	}
	return found.Head, nil
}

// A BackupSummary identifies the log that a backup holds.
type BackupSummary struct {
	Head events.Head
	// Bases are the commits at which the log saw the base, oldest first.
	Bases []events.SHA
}

// CheckBackup reads and verifies a whole backup, and returns its summary.
func CheckBackup(backup io.Reader) (BackupSummary, error) {
	check := backupCheck{blobs: map[events.Digest]bool{}}
	err := eachFile(backup, check.file)
	if err == nil && check.manifest != (manifest{check.manifest.Format, check.chain.head, len(check.blobs)}) {
		err = errors.New("it does not hold what its manifest says")
	} else if err == nil && check.manifest.Format == 0 {
		err = errors.New("it has no manifest")
	}
	if damage := AsDamage(err); damage != nil {
		err = errors.New(damage.Reason)
	}
	if err != nil {
		return BackupSummary{}, errors.WithHint(errors.Wrap(err, "the backup cannot be used"),
			"give a complete file that `landfall backup` wrote")
	}
	return BackupSummary{check.chain.head, check.bases}, nil
}

type backupCheck struct {
	chain    chain
	blobs    map[events.Digest]bool
	manifest manifest
	bases    []events.SHA
}

func (b *backupCheck) file(name string, content []byte) error {
	switch {
	case name == blobsFolder+string(events.DigestOf(content)):
		b.blobs[events.Digest(name[len(blobsFolder):])] = true
	case strings.HasPrefix(name, eventsFolder):
		for _, line := range lines(content) {
			if err := b.event(record{seq: b.chain.head.Seq + 1, bytes: line}); err != nil {
				return err
			}
		}
	case name == manifestName:
		return errors.Wrap(json.Unmarshal(content, &b.manifest), name)
	default:
		return errors.Newf("%q is changed, or does not belong in it", name)
	}
	return nil
}

func (b *backupCheck) event(r record) error {
	envelope, err := events.Unwrap(r.bytes)
	if err != nil {
		return errors.Wrapf(err, "event %d", r.seq)
	}
	switch blob := envelope.DataDigest(); {
	case len(r.bytes) > maxRecord:
		err = errors.Newf("it takes %d bytes; the limit is %d", len(r.bytes), maxRecord)
	case blob == "":
		var e events.Event
		e, err = envelope.Event()
		if seen, ok := e.Data.(events.Observed); ok {
			b.bases = append(b.bases, seen.Base.Commit)
		}
	case !b.blobs[blob]:
		err = errors.Newf("its data, blob %s, is missing", blob.Short())
	}
	if err != nil {
		return errors.Wrapf(err, "event %d", r.seq)
	}
	return b.chain.extend(r.head(), envelope.Prev)
}

// load writes a backup that has been checked.
func (l *Log) load(ctx context.Context, backup io.Reader) error {
	var head events.Head
	return eachFile(backup, func(name string, content []byte) (err error) {
		if strings.HasPrefix(name, blobsFolder) {
			_, err = l.PutBlob(ctx, content)
		} else if strings.HasPrefix(name, eventsFolder) {
			for batch := range slices.Chunk(lines(content), maxAtomicBatch) {
				send := func(ctx context.Context) error { return l.sendBatch(ctx, head.Seq, batch) }
				if err := l.publish(ctx, head, record{seq: head.Seq + 1, bytes: batch[0]}, send); err != nil {
					return err
				}
				head = record{seq: head.Seq + events.Seq(len(batch)), bytes: batch[len(batch)-1]}.head()
			}
		}
		return err
	})
}

// sendBatch stores the events in one atomic batch, so that the server syncs once and not for each event.
func (l *Log) sendBatch(ctx context.Context, after events.Seq, batch [][]byte) error {
	id := uuid.NewString()
	for i, stored := range batch {
		envelope, err := events.Unwrap(stored)
		if err != nil {
			return err
		}
		msg := &nats.Msg{Subject: l.subject(envelope.Type), Data: stored, Header: nats.Header{
			"Nats-Batch-Id": {id}, "Nats-Batch-Sequence": {strconv.Itoa(i + 1)},
		}}
		if i == 0 {
			msg.Header.Set(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(uint64(after), 10))
		}
		if i < len(batch)-1 {
			err = l.js.Conn().PublishMsg(msg)
		} else {
			msg.Header.Set("Nats-Batch-Commit", "1")
			_, err = l.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func lines(content []byte) [][]byte {
	return bytes.Split(bytes.TrimSuffix(content, []byte("\n")), []byte("\n"))
}

// eachFile calls use with each file of a backup, and reads on to its checksum.
func eachFile(backup io.Reader, use func(name string, content []byte) error) error {
	unzipped, err := gzip.NewReader(backup)
	if err != nil {
		return err
	}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, unzipped)
			return err
		} else if err != nil {
			return err
		}
		if header.Size > MaxBlob {
			return errors.Newf("%q takes %d bytes; the limit is %d", header.Name, header.Size, MaxBlob)
		}
		content := make([]byte, header.Size)
		if _, err := io.ReadFull(files, content); err != nil {
			return err
		}
		if err := use(header.Name, content); err != nil {
			return err
		}
	}
}
