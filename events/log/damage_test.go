package log_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/broker"
)

const (
	eventStream = "landfall-events-p"
	blobStream  = "OBJ_landfall-blobs-p"
)

func TestDamageIsReportedAndCanBeSalvaged(t *testing.T) {
	for name, c := range map[string]struct {
		good    int
		corrupt func(t *testing.T, dir string)
	}{
		"flipped byte":            {9, func(t *testing.T, dir string) { corrupt(t, dir, eventStream, "a-0010", flip) }},
		"flipped byte at the end": {19, func(t *testing.T, dir string) { corrupt(t, dir, eventStream, "a-0020", flip) }},
		"cut file":                {14, func(t *testing.T, dir string) { corrupt(t, dir, eventStream, "a-0015", cut) }},
		"flipped byte in data":    {4, func(t *testing.T, dir string) { corrupt(t, dir, blobStream, "large", flip) }},
		"lost store":              {0, func(t *testing.T, dir string) { require.NoError(t, os.RemoveAll(filepath.Join(dir, "store"))) }},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			conn, l := open(t, dir)
			texts := numbered("a", 20)
			texts[4] = strings.Repeat("large", 60_000)
			appended := appendAll(t, l, texts...)
			conn.Close()
			c.corrupt(t, dir)

			conn, l = open(t, dir)
			read, err := readAll(t, l, events.Head{})
			damage := requireDamage(t, err)
			assert.Len(t, read, c.good)
			assert.EqualValues(t, c.good, damage.Good.Seq)
			assert.Equal(t, appended[19].Head(), damage.Lost)
			_, err = l.Append(t.Context(), damage.Good, answer("over the gap"))
			require.Error(t, err)
			requireDamage(t, l.Follow(t.Context(), events.Head{}, func(events.Event) error { return nil }))
			var backup bytes.Buffer
			_, err = l.Backup(t.Context(), &backup)
			requireDamage(t, err)

			backup.Reset()
			salvaged, err := l.Salvage(t.Context(), &backup)
			require.NoError(t, err)
			assert.Equal(t, damage.Good, salvaged.Head)
			conn.Close()
			_, err = broker.MoveStoreAside(dir)
			require.NoError(t, err)
			_, l = open(t, dir)
			head, err := l.Restore(t.Context(), &backup)
			require.NoError(t, err)
			_, err = l.Append(t.Context(), head, answer("gap"))
			require.NoError(t, err)
			assert.Equal(t, append(texts[:c.good], "gap"), textsIn(t, l))
		})
	}
}

func TestRecoveryAfterAKillCannotDestroyTheTail(t *testing.T) {
	dir := t.TempDir()
	p := spawn(t, dir)
	p.send(t, numbered("a", 20)...)
	p.await(t, "a-0020")
	p.kill(t)
	corrupt(t, dir, eventStream, "a-0010", flip)
	for range 5 {
		p = spawn(t, dir)
		p.await(t, "ready")
		p.kill(t)
	}

	_, l := open(t, dir)
	_, err := readAll(t, l, events.Head{})
	damage := requireDamage(t, err)
	assert.EqualValues(t, 9, damage.Good.Seq)
	assert.EqualValues(t, 20, damage.Lost.Seq)
	_, err = l.Append(t.Context(), damage.Good, answer("under a used sequence"))
	require.Error(t, err)
	assert.FileExists(t, broker.HeadFile(dir)+".damaged")

	copies, err := filepath.Glob(blockFile(filepath.Join(dir, "store.copies/*"), eventStream))
	require.NoError(t, err)
	require.Len(t, copies, 1)
	content, err := os.ReadFile(copies[0])
	require.NoError(t, err)
	assert.Contains(t, string(content), "a-0020")
}

func TestEventsThatLandfallDidNotAppendAreDamage(t *testing.T) {
	unchained, err := events.Encode(answer("unchained"))
	require.NoError(t, err)
	for body, good := range map[string]events.Seq{string(unchained): 2, "not json": 3} {
		conn, l := open(t, t.TempDir())
		appendAll(t, l, "a", "b", "c")
		js, err := jetstream.New(conn.NATS())
		require.NoError(t, err)
		_, err = js.Publish(t.Context(), "landfall.p.events.answer", []byte(body))
		require.NoError(t, err)
		read, err := readAll(t, l, events.Head{})
		assert.Equal(t, good, requireDamage(t, err).Good.Seq)
		assert.Len(t, read, 3)
	}
}

func TestAnotherLogInTheStoreIsDamage(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	_, l := open(t, dir)
	appendAll(t, l, "a", "b")
	conn, l := open(t, other)
	appended := appendAll(t, l, "x", "y", "z")
	swapped, err := log.Open(t.Context(), conn.NATS(), log.Options{Project: "p", HeadFile: broker.HeadFile(dir)})
	require.NoError(t, err)
	for _, after := range []events.Head{{}, appended[1].Head(), appended[2].Head()} {
		_, err = readAll(t, swapped, after)
		assert.Contains(t, requireDamage(t, err).Reason, "event 2 is not the one")
	}
}

func TestAnEventOfANewerBuildIsNotDamage(t *testing.T) {
	conn, l := open(t, t.TempDir())
	js, err := jetstream.New(conn.NATS())
	require.NoError(t, err)
	_, err = js.Publish(t.Context(), "landfall.p.events.later", []byte(`{"specversion":"1.0","type":"later","data":{}}`))
	require.NoError(t, err)
	_, err = readAll(t, l, events.Head{})
	require.ErrorIs(t, err, events.ErrNewer)
	_, err = l.Salvage(t.Context(), &bytes.Buffer{})
	require.ErrorIs(t, err, events.ErrNewer)
}

func TestADamagedBlobIsRefusedAndRepairedByStoringItAgain(t *testing.T) {
	dir := t.TempDir()
	conn, l := open(t, dir)
	digest, err := l.PutBlob(t.Context(), []byte("transcript"))
	require.NoError(t, err)
	conn.Close()
	corrupt(t, dir, blobStream, "transcript", flip)

	_, l = open(t, dir)
	_, err = l.Blob(t.Context(), digest)
	require.ErrorIs(t, err, log.ErrNoBlob)
	_, err = l.PutBlob(t.Context(), []byte("transcript"))
	require.NoError(t, err)
	content, err := l.Blob(t.Context(), digest)
	require.NoError(t, err)
	assert.Equal(t, "transcript", string(content))
}

func TestAnEventUnderAnotherTypesSubjectIsRefused(t *testing.T) {
	conn, l := open(t, t.TempDir())
	head := appendAll(t, l, "first")[0].Head()
	forged := answer("second")
	forged.Prev = head.Hash
	text, err := events.Encode(forged)
	require.NoError(t, err)
	_, err = conn.NATS().RequestWithContext(t.Context(), "landfall.p.events.receipt", text)
	require.NoError(t, err)

	_, err = readAll(t, l, events.Head{})
	assert.Equal(t, head, requireDamage(t, err).Good)
	_, err = l.Get(t.Context(), 2)
	assert.Contains(t, requireDamage(t, err).Reason, "published as landfall.p.events.receipt")
}
