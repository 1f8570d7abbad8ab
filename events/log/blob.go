package log

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"landfall/events"
	"landfall/events/log/natsretry"
)

const (
	// MaxBlob is the size of the largest blob.
	MaxBlob = 256 << 20
	// blobChunk is as large as fits well in a message, since each chunk costs a sync.
	blobChunk = 768 << 10
	// chunkTime is what each chunk adds to the time that a transfer may take.
	chunkTime = time.Second
)

// ErrNoBlob says that a blob is missing, or no longer matches its digest.
var ErrNoBlob = errors.New("the store has no intact copy")

// A blobStore is an ordinary JetStream object store whose objects are named by digest.
//
// It is accessed through its stream and not through the client library. The library's reader creates a consumer, and
// waits for ever if a chunk is lost. Its writer purges the stream, which a worker's credentials must not allow.
type blobStore struct {
	js     *natsretry.Client
	bucket string
	stream jetstream.Stream
	// chunks and metas are the prefixes of the stream's two kinds of subject.
	chunks, metas string
}

func openBlobs(ctx context.Context, l *natsretry.Client, opts Options) (s blobStore, err error) {
	bucket := "landfall-blobs-" + opts.Project
	s = blobStore{js: l, bucket: bucket, chunks: "$O." + bucket + ".C.", metas: "$O." + bucket + ".M."}
	// CreateObjectStore would allow direct gets, with which a lagging replica could report a new blob as missing.
	s.stream, err = l.EnsureStream(ctx, jetstream.StreamConfig{
		Name:        "OBJ_" + bucket,
		Description: "Landfall's transcripts, briefs and gate output",
		Subjects:    []string{s.chunks + ">", s.metas + ">"},
		Replicas:    opts.Replicas,
		Discard:     jetstream.DiscardNew,
		AllowRollup: true,
	})
	return s, err
}

// PutBlob stores content under its digest, unless it is there. Empty content has the digest "".
func (l *Log) PutBlob(ctx context.Context, content []byte) (events.Digest, error) {
	if len(content) == 0 {
		return "", nil
	}
	if len(content) > MaxBlob {
		return "", errors.Newf("a blob of %d bytes is over the limit of %d", len(content), MaxBlob)
	}
	digest := events.DigestOf(content)
	// Read the blob back and do not just check that it exists, so that an incomplete copy is replaced.
	if _, err := l.blobs.fetch(ctx, digest); !errors.Is(err, ErrNoBlob) {
		return digest, err
	}
	return digest, l.blobs.put(ctx, digest, content)
}

// Blob returns the content that has this digest. The digest "" has none.
func (l *Log) Blob(ctx context.Context, digest events.Digest) ([]byte, error) {
	if digest == "" {
		return nil, nil
	}
	content, err := l.blobs.fetch(ctx, digest)
	if errors.Is(err, ErrNoBlob) {
		// A server that is shutting down reports every blob as missing. Wait until a server answers, and then ask again.
		// That also finds a blob that a Drop has just moved.
		if _, err := l.last(ctx); err != nil {
			return nil, err
		}
		return l.blobs.fetch(ctx, digest)
	}
	return content, err
}

// dataOf returns the blob that holds the payload of the event at seq. It waits for a missing one, because the leader of
// the blobs' stream can lag just as the log's leader can.
func (l *Log) dataOf(ctx context.Context, seq events.Seq, digest events.Digest) (content []byte, err error) {
	stopped := l.mark.await(ctx, l.expects(seq), func() (time.Duration, error) {
		content, err = l.Blob(ctx, digest)
		if errors.Is(err, ErrNoBlob) {
			return lagTime, nil
		}
		return 0, nil
	})
	return content, cmp.Or(stopped, err)
}

// put is store, with a time limit and retries.
func (s *blobStore) put(ctx context.Context, digest events.Digest, content []byte) error {
	limit := natsretry.RequestTimeout + time.Duration(len(content)/blobChunk)*chunkTime
	err := s.js.Do(ctx, limit, func(ctx context.Context) error { return s.store(ctx, digest, content) })
	return errors.Wrapf(err, "store a blob of %d bytes", len(content))
}

// store writes the chunks of a new copy, and then the metadata that points to them. It leaves any other copy alone, so
// several writers may store the same blob at once.
func (s *blobStore) store(ctx context.Context, digest events.Digest, content []byte) error {
	info := jetstream.ObjectInfo{
		ObjectMeta: jetstream.ObjectMeta{Name: string(digest)},
		Bucket:     s.bucket, NUID: rand.Text(), Size: uint64(len(content)),
	}
	sum := sha256.New()
	for chunk := range slices.Chunk(content, blobChunk) {
		if _, err := s.js.Publish(ctx, s.chunks+info.NUID, chunk, jetstream.WithRetryAttempts(0)); err != nil {
			return err
		}
		sum.Write(chunk)
		info.Chunks++
	}
	info.Digest = jetstream.GetObjectDigestValue(sum)
	meta, err := json.Marshal(info)
	if err == nil {
		replace := nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
		_, err = s.js.PublishMsg(ctx, &nats.Msg{Subject: s.meta(digest), Header: replace, Data: meta}, jetstream.WithRetryAttempts(0))
	}
	return err
}

func (s *blobStore) meta(digest events.Digest) string {
	return s.metas + base64.URLEncoding.EncodeToString([]byte(digest))
}

func (s *blobStore) fetch(ctx context.Context, digest events.Digest) (content []byte, err error) {
	info, _, err := s.describe(ctx, digest)
	if err == nil {
		content, err = s.assemble(ctx, info)
	}
	if err == nil && (len(content) == 0 || events.DigestOf(content) != digest) {
		err = ErrNoBlob
	}
	if err != nil {
		return nil, errors.Wrapf(err, "blob %s", digest.Short())
	}
	return content, nil
}

// describe returns a blob's metadata, and its position in the stream. Both are zero if there is no such blob.
func (s *blobStore) describe(ctx context.Context, digest events.Digest) (info jetstream.ObjectInfo, seq uint64, err error) {
	err = s.js.Do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error {
		msg, err := s.stream.GetLastMsgForSubject(ctx, s.meta(digest))
		if absent(err) {
			return nil
		} else if err != nil {
			return err
		} else if json.Unmarshal(msg.Data, &info) != nil {
			return ErrNoBlob
		}
		seq = msg.Sequence
		return nil
	})
	return info, seq, err
}

// assemble joins as many of an object's chunks as can be found.
func (s *blobStore) assemble(ctx context.Context, info jetstream.ObjectInfo) ([]byte, error) {
	content := make([]byte, 0, min(info.Size, MaxBlob))
	next := uint64(1)
	for range info.Chunks {
		err := s.js.Do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error {
			msg, err := s.stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(s.chunks+info.NUID))
			if err == nil {
				content, next = append(content, msg.Data...), msg.Sequence+1
			}
			return err
		})
		if absent(err) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return content, nil
}

// list returns the digests of all blobs, in order.
func (s *blobStore) list(ctx context.Context) (digests []events.Digest, err error) {
	var info *jetstream.StreamInfo
	err = s.js.Do(ctx, 10*natsretry.RequestTimeout, func(ctx context.Context) error {
		info, err = s.stream.Info(ctx, jetstream.WithSubjectFilter(s.metas+">"))
		return err
	})
	if absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, errors.Wrap(err, "list the blobs")
	}
	for subject := range info.State.Subjects {
		if name, err := base64.URLEncoding.DecodeString(strings.TrimPrefix(subject, s.metas)); err == nil {
			digests = append(digests, events.Digest(name))
		}
	}
	slices.Sort(digests)
	return digests, nil
}
