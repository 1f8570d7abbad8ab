package log_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/events/log"
)

type file struct{ name, content string }

func pack(t testing.TB, files []file) []byte {
	t.Helper()
	var out bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	require.NoError(t, err)
	archive := tar.NewWriter(zipped)
	for _, f := range files {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: f.name, Size: int64(len(f.content))}))
		_, err := io.WriteString(archive, f.content)
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	require.NoError(t, zipped.Close())
	return out.Bytes()
}

// history returns the files of a backup of n events, with the mix of types that landing a story produces.
func history(t testing.TB, n int) (files []file) {
	t.Helper()
	sha, digest := events.SHA(strings.Repeat("a", 40)), events.DigestOf(nil)
	turn := events.Turn{Role: events.RoleWorker, Brief: digest, Transcript: digest, Usage: events.Usage{{Model: "m", InputTokens: 9}}}
	run := events.CommandRun{Purpose: events.ForTrain, Command: "go test ./...", Commit: sha, Tree: sha, Result: events.Green, Output: digest}
	started := events.Started{Kind: events.JobTurn, Lane: events.Turns, Machine: "host"}
	mix := []events.Data{
		events.Dispatch{Base: sha, Tree: sha, Contract: events.Contract{Title: "Add a flag", Criteria: []string{"It is parsed"}}},
		started, events.Receipt{Turn: turn, Base: sha, Head: sha, Commits: []events.SHA{sha}},
		started, events.Handoff{Commit: sha, Base: sha, Writes: []string{"a.go", "a_test.go"}, Runs: []events.CommandRun{run, run}},
		started, events.Verdict{Commit: sha, Turn: turn},
		started, events.GateResult{CommandRun: run}, events.Applied{Commit: sha, Candidate: sha},
	}
	var head events.Head
	var part bytes.Buffer
	for i := range n {
		stored, err := events.Encode(events.Event{
			ID: uuid.NewString(), Source: "/landfall/p", Time: time.Now(), Actor: events.ActorLandfall, Prev: head.Hash,
			Story: "S-1", Wave: "w-1", Job: "turn-12", Run: 12, Data: mix[i%len(mix)],
		})
		require.NoError(t, err)
		head = events.Head{Seq: head.Seq + 1, Hash: events.DigestOf(stored)}
		part.Write(append(stored, '\n'))
		if part.Len() > 4<<20 || i == n-1 {
			files = append(files, file{fmt.Sprintf("events/%d.jsonl", i), part.String()})
			part.Reset()
		}
	}
	manifest, err := json.Marshal(map[string]any{"format": events.Format, "head": head})
	require.NoError(t, err)
	return append(files, file{"manifest.json", string(manifest)})
}

func TestBackupWhileAppendingRestoresUnderAnotherName(t *testing.T) {
	conn, l := open(t, t.TempDir())
	head, err := l.Restore(t.Context(), bytes.NewReader(pack(t, history(t, 7000))))
	require.NoError(t, err)
	head, err = appendRetrying(l, head, strings.Repeat("large", 60_000))
	require.NoError(t, err)
	digest, err := l.PutBlob(t.Context(), []byte("transcript"))
	require.NoError(t, err)

	var appender errgroup.Group
	appender.Go(func() (err error) {
		for i := 0; i < 100 && err == nil; i++ {
			head, err = appendRetrying(l, head, "meanwhile")
		}
		return err
	})
	var backup bytes.Buffer
	saved, err := l.Backup(t.Context(), &backup)
	require.NoError(t, err)
	require.NoError(t, appender.Wait())
	require.Greater(t, saved.Head.Seq, events.Seq(7000))

	_, err = l.Restore(t.Context(), bytes.NewReader(backup.Bytes()))
	require.ErrorIs(t, err, log.ErrNotEmpty)
	renamed, err := log.Open(t.Context(), conn.NATS(), log.Options{Project: "renamed"})
	require.NoError(t, err)
	restored, err := renamed.Restore(t.Context(), &backup)
	require.NoError(t, err)
	assert.Equal(t, saved.Head, restored)

	want, err := readAll(t, l, events.Head{})
	require.NoError(t, err)
	got, err := readAll(t, renamed, events.Head{})
	require.NoError(t, err)
	assert.True(t, assert.ObjectsAreEqual(want[:saved.Head.Seq], got))
	content, err := renamed.Blob(t.Context(), digest)
	require.NoError(t, err)
	assert.Equal(t, "transcript", string(content))
}

func TestRestoreWritesNothingFromABadBackup(t *testing.T) {
	good := history(t, 10)
	whole := pack(t, good)
	edited := func(from, to string) []byte {
		return pack(t, []file{{good[0].name, strings.Replace(good[0].content, from, to, 1)}, good[1]})
	}
	_, l := open(t, t.TempDir())
	for want, backup := range map[string][]byte{
		"invalid header":                       []byte("this is not an archive"),
		"unexpected EOF":                       whole[:len(whole)-3],
		"event 2 does not follow from event 1": edited("Add a flag", "Add a flaw"),
		"newer Landfall":                       edited(`"applied"`, `"later"`),
		"what its manifest says":               pack(t, good[:1]),
		"no manifest":                          pack(t, nil),
		`"blobs/00" is changed`:                pack(t, slices.Insert(slices.Clone(good), 0, file{"blobs/00", "x"})),
	} {
		_, err := l.Restore(t.Context(), bytes.NewReader(backup))
		require.ErrorContains(t, err, want)
		assert.Empty(t, textsIn(t, l))
	}
}
