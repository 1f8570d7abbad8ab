package ledger_test

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/clock"
	"landfall/lanes/lanestest"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// newStoreWithSnapshot returns a log of three events, and a snapshot of all three, in which both stages are paused.
func newStoreWithSnapshot(t *testing.T) store {
	t.Helper()
	s := newStore(t)
	l := s.open()
	require.NoError(t, l.Append(t.Context(), pauseReviews))
	require.NoError(t, l.Append(t.Context(), pauseTurns))
	l.SaveSnapshotNow()
	return s
}

func TestOpenStartsFromTheSnapshotAndFoldsTheRest(t *testing.T) {
	s := newStoreWithSnapshot(t)
	require.NoError(t, s.open().Append(t.Context(), resumeTurns))

	l := s.open()
	assert.Equal(t, events.Seq(3), l.LoadedSnapshot())
	assert.Equal(t, s.events()[3].Head(), l.Head())
	assert.False(t, ledger.Read(l, turnsPaused))
	requireRefused(t, l.Check(pauseReviews), "already paused")
	assert.NoError(t, l.CheckChain(t.Context()))
}

func TestADamagedSnapshotIsIgnored(t *testing.T) {
	s := newStoreWithSnapshot(t)
	intact := string(lanestest.Must(os.ReadFile(s.snapshotPath())))
	build, _, _ := strings.Cut(intact, "\n")
	build = build[:strings.LastIndex(build, " ")]
	for name, content := range map[string]string{
		"empty":                "",
		"cut short":            intact[:len(intact)-1],
		"with a changed value": strings.Replace(intact, "reviews", "applies", 1),
		"of another build":     "1" + intact,
		"not a state":          fmt.Sprintf("%s %08x\nnonsense", build, crc32.ChecksumIEEE([]byte("nonsense"))),
	} {
		require.NotEqual(t, intact, content, name)
		require.NoError(t, os.WriteFile(s.snapshotPath(), []byte(content), 0o600))
		l := s.open()
		assert.Zero(t, l.LoadedSnapshot(), name)
		assert.Equal(t, events.Seq(3), l.Head().Seq, name)
		requireRefused(t, l.Check(pauseReviews), "already paused")
	}
}

func TestASnapshotOfEventsThatTheLogLacksIsIgnored(t *testing.T) {
	s := newStoreWithSnapshot(t)
	lanestest.ReplaceEvents(t, s.dir, s.events()[:2])

	l := s.open()
	assert.Zero(t, l.LoadedSnapshot(), "it is ahead of the log")
	assert.False(t, ledger.Read(l, turnsPaused))

	require.NoError(t, l.Append(t.Context(), events.New(events.Recheck{})))
	l = s.open()
	assert.Zero(t, l.LoadedSnapshot(), "the log has another third event")
	assert.False(t, ledger.Read(l, turnsPaused))
}

func TestCheckChainFindsDamageBeforeTheSnapshot(t *testing.T) {
	s := newStoreWithSnapshot(t)
	all := s.events()
	all[1].Actor = "someone else"
	lanestest.ReplaceEvents(t, s.dir, all)

	assert.NotNil(t, log.AsDamage(s.open().CheckChain(t.Context())))

	require.NoError(t, os.Remove(s.snapshotPath()))
	_, err := ledger.Open(t.Context(), s.log(), s.snapshotPath(), clock.Clock{})
	assert.NotNil(t, log.AsDamage(err), "without a snapshot, Open finds it")
}

func TestASnapshotIsWrittenOnlyAfterManyEvents(t *testing.T) {
	state, path := projections.New(), filepath.Join(t.TempDir(), "snapshot")
	l := ledger.DetachedWithSnapshot(state, path)
	writesAt := func(seq events.Seq, save func()) bool {
		state.Head.Seq = seq
		save()
		return os.Remove(path) == nil
	}
	assert.False(t, writesAt(499, l.SaveSnapshot))
	assert.True(t, writesAt(500, l.SaveSnapshot))
	assert.False(t, writesAt(999, l.SaveSnapshot))
	assert.False(t, writesAt(2499, l.Checkpoint))
	assert.True(t, writesAt(2500, l.Checkpoint))
}
