package log_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/events/log"
)

func TestAppendReturnsWhatReadersSee(t *testing.T) {
	_, l := open(t, t.TempDir())
	texts := append(numbered("a", 20), "bad \xff byte\n", strings.Repeat("large ", 400_000), "last")
	texts = append(texts, slices.Repeat([]string{strings.Repeat("x", 250_000)}, 12)...)
	appended := appendAll(t, l, texts...)
	assert.Equal(t, events.Answer{Text: "bad \ufffd byte\n"}, appended[20].Data)

	for _, from := range []int{0, 1, 20, len(texts) - 3, len(texts) - 1, len(texts)} {
		var after events.Head
		if from > 0 {
			after = appended[from-1].Head()
		}
		read, err := readAll(t, l, after)
		require.NoError(t, err)
		assert.True(t, slices.Equal(appended[from:], read), "from %d", from)
	}

	got, err := l.GetAll(t.Context(), []events.Seq{23, 2, 22, 2})
	require.NoError(t, err)
	assert.True(t, slices.Equal([]events.Event{appended[22], appended[1], appended[21], appended[1]}, got))
	for _, seq := range []events.Seq{0, 99} {
		_, err = l.Get(t.Context(), seq)
		assert.ErrorIs(t, err, log.ErrNoEvent)
	}
}

func TestAppendRefusesAStaleOrForeignHead(t *testing.T) {
	conn, withHeadFile := open(t, t.TempDir())
	appended := appendAll(t, withHeadFile, "a", "b")
	withoutHeadFile, err := log.Open(t.Context(), conn.NATS(), log.Options{Project: "p"})
	require.NoError(t, err)
	for _, l := range []*log.Log{withHeadFile, withoutHeadFile} {
		for _, stale := range []events.Head{{}, appended[0].Head()} {
			_, err := l.Append(t.Context(), stale, answer("c"))
			require.ErrorIs(t, err, log.ErrConflict)
		}
		for _, foreign := range []events.Head{{Seq: 2, Hash: "other"}, {Seq: 9, Hash: "other"}} {
			_, err := l.Append(t.Context(), foreign, answer("c"))
			requireDamage(t, err)
			requireDamage(t, l.VerifyHead(t.Context(), foreign))
			_, err = readAll(t, l, foreign)
			requireDamage(t, err)
		}
		require.NoError(t, l.VerifyHead(t.Context(), appended[0].Head()))
	}
	assert.Equal(t, []string{"a", "b"}, textsIn(t, withoutHeadFile))
}

func TestReadStopsAtTheCallersError(t *testing.T) {
	_, l := open(t, t.TempDir())
	appendAll(t, l, numbered("a", 10)...)
	enough := errors.New("enough")
	stop := func(events.Event) error { return enough }
	assert.Equal(t, enough, l.Read(t.Context(), events.Head{}, stop))
	assert.Equal(t, enough, l.Follow(t.Context(), events.Head{}, stop))
}

func TestOpenRefusesAnInvalidProjectName(t *testing.T) {
	conn, _ := open(t, t.TempDir())
	for _, name := range []string{"", "a.b", "*", "a b", "é", strings.Repeat("a", 65)} {
		_, err := log.Open(t.Context(), conn.NATS(), log.Options{Project: name})
		assert.ErrorContains(t, err, "cannot name a project")
	}
}

func TestAFollowerGetsAnEventThatWasLostOnTheWay(t *testing.T) {
	t.Parallel()
	conn, l := open(t, t.TempDir())
	js, err := jetstream.New(conn.NATS())
	require.NoError(t, err)
	stream, err := js.Stream(t.Context(), eventStream)
	require.NoError(t, err)
	add := func(text string) {
		_, err := appendRetrying(l, events.Head{}, text)
		require.NoError(t, err)
	}
	lose := func(text string) {
		add(text)
		follower, err := stream.Consumer(t.Context(), <-stream.ConsumerNames(t.Context()).Name())
		require.NoError(t, err)
		_, err = follower.Next()
		require.NoError(t, err)
	}
	add("read")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var got []string
	err = l.Follow(ctx, events.Head{}, func(e events.Event) error {
		got = append(got, e.Data.(events.Answer).Text)
		switch e.Seq {
		case 1:
			add("followed")
		case 2:
			lose("lost")
			add("next")
		case 4:
			lose("lost with none behind it")
		case 5:
			cancel()
		}
		return nil
	})
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []string{"read", "followed", "lost", "next", "lost with none behind it"}, got)
}

func TestAReaderAsksAgainIfAReplicaCannotMakeItsConsumer(t *testing.T) {
	conn, l := open(t, t.TempDir())
	appended := appendAll(t, l, numbered("a", 10)...)
	// As a replica that is starting or stopping would, this answers before the server has made the consumer.
	codes := []int{10012, 10059, 10096}
	_, err := conn.NATS().Subscribe("$JS.API.CONSUMER.CREATE.>", func(m *nats.Msg) {
		if len(codes) > 0 {
			_ = m.Respond(fmt.Appendf(nil, `{"error": {"code": 500, "err_code": %d}}`, codes[0]))
			codes = codes[1:]
		}
	})
	require.NoError(t, err)
	read, err := readAll(t, l, events.Head{})
	require.NoError(t, err)
	assert.Equal(t, appended, read)
}

func TestBlobsAreStoredOnceInAnOrdinaryObjectStore(t *testing.T) {
	conn, l := open(t, t.TempDir())
	js, err := jetstream.New(conn.NATS())
	require.NoError(t, err)
	objects, err := js.ObjectStore(t.Context(), "landfall-blobs-p")
	require.NoError(t, err)

	for _, content := range [][]byte{[]byte("x"), bytes.Repeat([]byte("\x00\xff1"), 700_000)} {
		var writers errgroup.Group
		for range 6 {
			writers.Go(func() error {
				digest, err := l.PutBlob(t.Context(), content)
				if err == nil {
					_, err = l.Blob(t.Context(), digest)
				}
				return err
			})
		}
		require.NoError(t, writers.Wait())
		before, err := objects.GetInfo(t.Context(), string(events.DigestOf(content)))
		require.NoError(t, err)
		digest, err := l.PutBlob(t.Context(), content)
		require.NoError(t, err)
		after, err := objects.GetInfo(t.Context(), string(digest))
		require.NoError(t, err)
		assert.Equal(t, before, after)
		got, err := objects.GetBytes(t.Context(), string(digest))
		require.NoError(t, err)
		assert.True(t, bytes.Equal(content, got))
	}

	digest, err := l.PutBlob(t.Context(), nil)
	require.NoError(t, err)
	assert.Empty(t, digest)
	_, err = l.Blob(t.Context(), "no.such.>")
	assert.ErrorIs(t, err, log.ErrNoBlob)
}

func TestConcurrentProcessesNeitherLoseNorDuplicateEvents(t *testing.T) {
	dir := t.TempDir()
	var want []string
	var children []process
	for _, name := range []string{"a", "b", "c", "d", "e", "f"} {
		p := spawn(t, dir)
		p.send(t, numbered(name, 15)...)
		require.NoError(t, p.in.Close())
		children, want = append(children, p), append(want, numbered(name, 15)...)
	}
	for _, p := range children {
		require.NoError(t, p.Wait())
	}
	_, l := open(t, dir)
	assert.ElementsMatch(t, want, textsIn(t, l))
}

func TestAClientContinuesWhenTheStoresOwnerIsKilled(t *testing.T) {
	dir := t.TempDir()
	owner := spawn(t, dir)
	owner.await(t, "ready")
	_, l := open(t, dir)
	followed := follow(t, l)

	want := numbered("client", 200)
	var appender errgroup.Group
	appender.Go(func() (err error) {
		var head events.Head
		for i := 0; i < len(want) && err == nil; i++ {
			head, err = appendRetrying(l, head, want[i])
		}
		return err
	})
	for i, text := range want {
		if i == 50 {
			owner.kill(t)
			defer func(killed time.Time) { t.Logf("all done %v after the kill", time.Since(killed)) }(time.Now())
		}
		require.Equal(t, events.Answer{Text: text}, (<-followed).Data)
	}
	require.NoError(t, appender.Wait())
	assert.Equal(t, want, textsIn(t, l))
}

func TestAcknowledgedEventsSurviveKills(t *testing.T) {
	dir := t.TempDir()
	var acknowledged []string
	for _, name := range []string{"a", "b", "c"} {
		p := spawn(t, dir)
		p.send(t, numbered(name, 500)...)
		p.await(t, name+"-0020")
		p.kill(t)
		acknowledged = append(acknowledged, numbered(name, 20)...)
		for p.out.Scan() {
			acknowledged = append(acknowledged, p.out.Text())
		}
	}
	_, l := open(t, dir)
	assert.Subset(t, textsIn(t, l), acknowledged)
}
