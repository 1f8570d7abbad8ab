package log

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go/jetstream"

	"landfall/events"
	"landfall/events/log/natsretry"
)

// segmentSize is the size of the files in which the server keeps a stream. It removes a file once that is empty. It
// rewrites one only if that is not the last and is mostly unused: every few minutes, and when a single message is deleted.
const segmentSize = 8 << 20

// These take the place of a copy's id in the subjects of the messages that startSegment writes.
const (
	markerName  = "marker"
	paddingName = "padding"
)

// A blobCopy is one stored copy of a blob. Its metadata is at seq.
type blobCopy struct {
	digest events.Digest
	chunks string
	seq    uint64
	size   int64
}

// A Drop deletes some blobs, and frees their space.
type Drop struct {
	// Blobs are those that it deletes.
	Blobs []events.Digest

	store   *blobStore
	copies  []blobCopy
	deletes map[events.Digest]bool
}

// PlanDrop returns the Drop of those of the blobs that may be deleted.
func (l *Log) PlanDrop(ctx context.Context, blobs []events.Digest) (drop Drop, err error) {
	drop.store = &l.blobs
	if len(blobs) == 0 {
		return drop, nil
	}
	if drop.copies, err = l.blobs.copies(ctx); err == nil {
		drop.deletes, err = l.droppable(ctx, blobs, drop.copies)
	}
	for _, c := range drop.copies {
		if drop.deletes[c.digest] {
			drop.Blobs = append(drop.Blobs, c.digest)
		}
	}
	return drop, err
}

// droppable returns those of the blobs that have a copy, and hold no event's payload. It leaves out a damaged copy, since
// a record of its drop would hide the damage from the audit, unless an earlier Drop that was cut short explains it.
func (l *Log) droppable(ctx context.Context, blobs []events.Digest, copies []blobCopy) (map[events.Digest]bool, error) {
	asked, recorded := map[events.Digest]bool{}, map[events.Digest]bool{}
	for _, digest := range blobs {
		asked[digest] = true
	}
	_, err := l.read(ctx, events.Head{}, func(e *entry) error {
		addDropped(recorded, e.event)
		envelope, err := events.Unwrap(e.bytes)
		if err == nil {
			delete(asked, envelope.DataDigest())
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	droppable := map[events.Digest]bool{}
	for _, c := range copies {
		if asked[c.digest] {
			_, err := l.Blob(ctx, c.digest)
			if err != nil && !errors.Is(err, ErrNoBlob) {
				return nil, err
			}
			droppable[c.digest] = err == nil || recorded[c.digest]
		}
	}
	return droppable, nil
}

// addDropped adds the transcripts that an event records as dropped, if any, to a set.
func addDropped(set map[events.Digest]bool, e events.Event) {
	if d, ok := e.Data.(events.TranscriptsDropped); ok {
		for _, digest := range d.Blobs {
			set[digest] = true
		}
	}
}

// Run deletes each blob, unless keep says just before that it is needed after all. It moves all others to the end of the
// stream, one by one, so that the server can remove the files that they were in. Others may read and store blobs
// meanwhile. If it is cut short, every other blob is intact, and a new Drop does the rest.
func (d Drop) Run(ctx context.Context, keep func(events.Digest) (bool, error)) (done Deleted, err error) {
	if err := d.store.startSegment(ctx); err != nil {
		return done, err
	}
	var metadata []uint64
	for _, c := range d.copies {
		kept := !d.deletes[c.digest]
		if !kept {
			if kept, err = keep(c.digest); err != nil {
				return done, err
			}
		}
		if kept {
			err = d.store.move(ctx, c)
		} else if err = d.store.purge(ctx, c.chunks); err == nil {
			done, metadata = Deleted{done.Blobs + 1, done.Bytes + c.size}, append(metadata, c.seq)
		}
		if err != nil {
			return done, errors.Wrapf(err, "blob %s", c.digest.Short())
		}
	}
	// The markers and the metadata go last and singly, which has the server rewrite each of their files in which
	// something is left, such as a spare copy. Until then, the metadata also leads a new Drop to what this one left.
	markers, err := d.store.markers(ctx)
	if err != nil {
		return done, err
	}
	for _, seq := range append(markers, metadata...) {
		err := d.store.js.Do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error { return d.store.stream.DeleteMsg(ctx, seq) })
		// The message is gone if its blob has been stored again.
		if err != nil && !errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
			return done, errors.WithStack(err)
		}
	}
	return done, nil
}

// Deleted counts the blobs that a Drop has deleted, and their size.
type Deleted struct {
	Blobs int
	Bytes int64
}

// copies returns the current copy of each blob, in the stream's order. It leaves out those whose metadata is damaged.
func (s *blobStore) copies(ctx context.Context) (copies []blobCopy, err error) {
	digests, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	for _, digest := range digests {
		info, seq, err := s.describe(ctx, digest)
		if err != nil && !errors.Is(err, ErrNoBlob) {
			return nil, err
		}
		// A wildcard in the id would make a purge take the chunks of other blobs.
		if seq != 0 && info.NUID != "" && !strings.ContainsAny(info.NUID, ".*> ") {
			copies = append(copies, blobCopy{digest: digest, chunks: s.chunks + info.NUID, seq: seq, size: int64(min(info.Size, MaxBlob))})
		}
	}
	slices.SortFunc(copies, func(a, b blobCopy) int { return cmp.Compare(a.seq, b.seq) })
	return copies, nil
}

// startSegment makes the server start a new file. It has no request for that, so the last one is filled with padding.
// It leaves a marker in that file, which is an empty message.
func (s *blobStore) startSegment(ctx context.Context) error {
	publish := func(subject string, data []byte) error {
		return s.js.Do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error {
			_, err := s.js.Publish(ctx, subject, data, jetstream.WithRetryAttempts(0))
			return err
		})
	}
	err, padding := publish(s.chunks+markerName, nil), make([]byte, blobChunk)
	for written := 0; written <= segmentSize && err == nil; written += len(padding) {
		err = publish(s.chunks+paddingName, padding)
	}
	return errors.CombineErrors(err, s.purge(ctx, s.chunks+paddingName))
}

// markers returns the positions of the markers, including those of Drops that were cut short.
func (s *blobStore) markers(ctx context.Context) (seqs []uint64, err error) {
	for next := uint64(1); err == nil; {
		err = s.js.Do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error {
			msg, err := s.stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(s.chunks+markerName))
			if err == nil {
				seqs, next = append(seqs, msg.Sequence), msg.Sequence+1
			}
			return err
		})
	}
	if absent(err) {
		return seqs, nil
	}
	return nil, err
}

// move stores a new copy of a blob, and only then deletes the old one. It leaves a blob that cannot be read.
func (s *blobStore) move(ctx context.Context, old blobCopy) error {
	content, err := s.fetch(ctx, old.digest)
	if errors.Is(err, ErrNoBlob) {
		return nil
	}
	if err == nil {
		err = s.put(ctx, old.digest, content)
	}
	if err != nil {
		return err
	}
	return s.purge(ctx, old.chunks)
}

func (s *blobStore) purge(ctx context.Context, subject string) error {
	return s.js.Do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error {
		return s.stream.Purge(ctx, jetstream.WithPurgeSubject(subject))
	})
}
