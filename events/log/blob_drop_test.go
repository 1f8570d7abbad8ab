package log_test

import (
	"crypto/rand"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log"
)

func putRandom(t *testing.T, l *log.Log, size int) events.Digest {
	content := make([]byte, size)
	_, _ = rand.Read(content)
	digest, err := l.PutBlob(t.Context(), content)
	require.NoError(t, err)
	return digest
}

func blobBytes(t *testing.T, dir string) (size int) {
	require.NoError(t, filepath.WalkDir(filepath.Dir(blockFile(dir, "OBJ_landfall-blobs-p")), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(entry.Name(), ".blk") {
			info, err := entry.Info()
			require.NoError(t, err)
			size += int(info.Size())
		}
		return err
	}))
	return size
}

func keepNone(events.Digest) (bool, error) { return false, nil }

func TestADropFreesItsSpaceAmongBlobsThatStay(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	conn, l := open(t, dir)
	js, err := jetstream.New(conn.NATS())
	require.NoError(t, err)
	const pairs, keptSize, droppedSize = 10, 900 << 10, 200 << 10
	var kept, dropped []events.Digest
	for range pairs {
		// A spare copy, which two jobs leave when they store one blob at once, keeps its file from becoming empty.
		_, err := js.Publish(ctx, "$O.landfall-blobs-p.C.spare", []byte("spare"))
		require.NoError(t, err)
		kept, dropped = append(kept, putRandom(t, l, keptSize)), append(dropped, putRandom(t, l, droppedSize))
	}
	drop, err := l.PlanDrop(ctx, dropped)
	require.NoError(t, err)
	deleted, err := drop.Run(ctx, keepNone)
	require.NoError(t, err)
	assert.Equal(t, log.Deleted{Blobs: pairs, Bytes: pairs * droppedSize}, deleted)
	assert.InDelta(t, pairs*keptSize, blobBytes(t, dir), droppedSize/4)

	conn.Close()
	_, l = open(t, dir)
	for i := range pairs {
		_, err := l.Blob(ctx, kept[i])
		require.NoError(t, err)
		_, err = l.Blob(ctx, dropped[i])
		require.ErrorIs(t, err, log.ErrNoBlob)
	}
}

func TestADropThatIsCutShortIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	dir := t.TempDir()
	_, l := open(t, dir)
	first, between, second, needed := putRandom(t, l, 10), putRandom(t, l, 10), putRandom(t, l, 10), putRandom(t, l, 10)
	large := appendAll(t, l, strings.Repeat("large", 200<<10))[0]
	stored, err := events.Encode(large)
	require.NoError(t, err)
	envelope, err := events.Unwrap(stored)
	require.NoError(t, err)
	payload := events.DigestOf(envelope.Data)
	_, err = l.Blob(ctx, payload)
	require.NoError(t, err)

	asked := []events.Digest{first, second, needed, payload, events.DigestOf([]byte("never stored"))}
	drop, err := l.PlanDrop(ctx, asked)
	require.NoError(t, err)
	require.Equal(t, []events.Digest{first, second, needed}, drop.Blobs)
	_, err = l.Append(ctx, large.Head(), events.New(events.TranscriptsDropped{Blobs: drop.Blobs}))
	require.NoError(t, err)
	crash := errors.New("crash")
	_, err = drop.Run(ctx, func(blob events.Digest) (bool, error) {
		if blob == second {
			return false, crash
		}
		return false, nil
	})
	require.ErrorIs(t, err, crash)
	saved, err := l.Backup(ctx, io.Discard)
	require.NoError(t, err)
	assert.Equal(t, 1, saved.Dropped)

	drop, err = l.PlanDrop(ctx, asked)
	require.NoError(t, err)
	require.Equal(t, []events.Digest{first, second, needed}, drop.Blobs)
	deleted, err := drop.Run(ctx, func(blob events.Digest) (bool, error) { return blob == needed, nil })
	require.NoError(t, err)
	assert.Equal(t, 2, deleted.Blobs)
	assert.Less(t, blobBytes(t, dir), len(envelope.Data)+100<<10, "no padding is left")
	for _, blob := range []events.Digest{between, needed, payload} {
		_, err := l.Blob(ctx, blob)
		require.NoError(t, err)
	}
}

// A writerFunc lets a test act while a backup is being written.
type writerFunc func()

func (w writerFunc) Write(p []byte) (int, error) {
	w()
	return len(p), nil
}

func TestABackupFailsIfTranscriptsAreDroppedMeanwhile(t *testing.T) {
	t.Parallel()
	_, l := open(t, t.TempDir())
	head := appendAll(t, l, "one")[0].Head()
	_, err := l.Backup(t.Context(), writerFunc(sync.OnceFunc(func() {
		_, err := l.Append(t.Context(), head, events.New(events.TranscriptsDropped{Blobs: []events.Digest{"any"}}))
		require.NoError(t, err)
	})))
	require.ErrorContains(t, err, "transcripts were dropped during the backup")
}
