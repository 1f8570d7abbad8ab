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

// segmentSize is the size of the files in which the server keeps a stream. Deleting a message frees no space while
// most of its file is in use, or while that file is the last one.
const segmentSize = 8 << 20

// A blobCopy is one stored copy of a blob. Its chunks come just before its metadata, which is at seq.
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

	store *blobStore
	// steps are, in the stream's order, the copies to delete and the others that may share a file with one of them.
	steps []dropStep
}

type dropStep struct {
	blobCopy
	deletes bool
}

// PlanDrop returns the Drop of those of the blobs that may be deleted.
func (l *Log) PlanDrop(ctx context.Context, blobs []events.Digest) (Drop, error) {
	drop := Drop{store: &l.blobs}
	if len(blobs) == 0 {
		return drop, nil
	}
	copies, err := l.blobs.copies(ctx)
	if err != nil {
		return drop, err
	}
	droppable, err := l.droppable(ctx, blobs, copies)
	if err != nil {
		return drop, err
	}
	deletes := func(c blobCopy) bool { return droppable[c.digest] }
	affected := map[events.Digest]bool{}
	// Walk the stream in both directions, and take what lies less than one file's length from a deleted copy.
	for range 2 {
		var reach int64
		for _, c := range copies {
			affected[c.digest] = affected[c.digest] || deletes(c) || reach > 0
			if reach -= c.size; deletes(c) {
				reach = segmentSize
			}
		}
		slices.Reverse(copies)
	}
	for _, c := range copies {
		if deletes(c) {
			drop.Blobs = append(drop.Blobs, c.digest)
		}
		if affected[c.digest] {
			drop.steps = append(drop.steps, dropStep{c, deletes(c)})
		}
	}
	return drop, nil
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

// Run deletes each blob, unless keep says just before that it is needed after all, and returns how many it deleted.
// It moves their neighbours to the end of the stream, so that the server can remove the files that they were in.
// Others may read and store blobs meanwhile. If it is cut short, every other blob is intact, and a new Drop does the rest.
func (d Drop) Run(ctx context.Context, keep func(events.Digest) (bool, error)) (deleted int, err error) {
	if err := d.store.startSegment(ctx); err != nil {
		return 0, err
	}
	for _, step := range d.steps {
		kept := !step.deletes
		if step.deletes {
			if kept, err = keep(step.digest); err != nil {
				return deleted, err
			}
		}
		if kept {
			err = d.store.move(ctx, step.blobCopy)
		} else if err = d.store.remove(ctx, step.blobCopy); err == nil {
			deleted++
		}
		if err != nil {
			return deleted, errors.Wrapf(err, "blob %s", step.digest.Short())
		}
	}
	return deleted, nil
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
func (s *blobStore) startSegment(ctx context.Context) error {
	subject, padding := s.chunks+"padding", make([]byte, blobChunk)
	var err error
	for written := 0; written <= segmentSize && err == nil; written += len(padding) {
		err = s.js.Do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error {
			_, err := s.js.Publish(ctx, subject, padding, jetstream.WithRetryAttempts(0))
			return err
		})
	}
	return errors.CombineErrors(err, s.purge(ctx, jetstream.WithPurgeSubject(subject)))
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
	return s.purge(ctx, jetstream.WithPurgeSubject(old.chunks))
}

// remove deletes a copy, but no newer one. The metadata goes last, since the chunks cannot be found without it.
func (s *blobStore) remove(ctx context.Context, c blobCopy) error {
	if err := s.purge(ctx, jetstream.WithPurgeSubject(c.chunks)); err != nil {
		return err
	}
	return s.purge(ctx, jetstream.WithPurgeSubject(s.meta(c.digest)), jetstream.WithPurgeSequence(c.seq+1))
}

func (s *blobStore) purge(ctx context.Context, which ...jetstream.StreamPurgeOpt) error {
	return s.js.Do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error { return s.stream.Purge(ctx, which...) })
}
