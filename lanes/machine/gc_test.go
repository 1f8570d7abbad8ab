package machine

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/sandbox"
	"landfall/lanes/lanestest"
)

// fill gives a machine an idle gate's copy, a worker's copy with unsaved work, and a file in its caches.
func (f fixture) fill() (idle, unsaved *gitexec.Copy, cached string) {
	f.run(Trial{})
	cached = filepath.Join(sandbox.CacheDir(f.folders.State), "object")
	writeFile(f.t, cached, "built")
	return f.gateCopies[sandbox.Gate].All()[0], unsavedCopy(f.t, f.Machine), cached
}

func TestGarbageCollectionLeavesWhatIsInUseOrUnsaved(t *testing.T) {
	t.Parallel()
	f := newFixture(t, nil)
	idle, unsaved, cached := f.fill()

	freed := lanestest.Must(CollectGarbage(t.Context(), f.fleet, GCOptions{}))
	assert.Equal(t, []string{"test"}, freed.InUse)
	assert.Zero(t, freed.Copies)
	assert.DirExists(t, idle.Dir)
	assert.FileExists(t, cached)

	f.Close()
	freed = lanestest.Must(CollectGarbage(t.Context(), f.fleet, GCOptions{}))
	assert.Empty(t, freed.InUse)
	assert.Equal(t, 1, freed.Copies)
	assert.Equal(t, []string{unsaved.Dir}, freed.Unsaved)
	assert.Positive(t, freed.CacheBytes)
	assert.NoDirExists(t, idle.Dir)
	assert.NoFileExists(t, cached)
	assert.FileExists(t, TurnNotePath(unsaved))
}

func TestALowDiskEmptiesTheCachesOnceAndOnlyWhenNoCommandRuns(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), newFixture(t, nil)
	idle, unsaved, cached := f.fill()
	require.Nil(t, f.cleanUp(ctx))
	assert.FileExists(t, cached, "there is enough room")

	f.Policy.Fleet.MinFreeMB = 1 << 40
	require.NoError(t, f.InTurnCopy(unsaved, func(Shell) error {
		fault := f.cleanUp(ctx)
		require.NotNil(t, fault)
		assert.Equal(t, events.FaultCachesFull, fault.Kind)
		return nil
	}))
	assert.NoDirExists(t, idle.Dir)
	assert.FileExists(t, cached)

	assert.Nil(t, f.cleanUp(ctx))
	assert.NoFileExists(t, cached)
	assert.NoDirExists(t, f.folders.discardedCaches())
	assert.FileExists(t, TurnNotePath(unsaved))

	writeFile(t, cached, "built again")
	assert.Nil(t, f.cleanUp(ctx))
	assert.FileExists(t, cached, "emptying them did not help, so they are kept until there has been room again")
}

func TestObjectsArePackedOnlyWhenThatIsDue(t *testing.T) {
	t.Parallel()
	f := newFixture(t, nil)
	marker := filepath.Join(f.folders.State, "tidied")
	startsGit := func() bool {
		before := f.repo.ProcessCount()
		assert.Nil(t, f.cleanUp(t.Context()))
		return f.repo.ProcessCount() > before
	}

	assert.False(t, startsGit(), "a new clone")
	assert.False(t, startsGit(), "just afterwards")
	due := time.Now().Add(-cleanUpEvery - time.Minute)
	require.NoError(t, os.Chtimes(marker, due, due))
	assert.True(t, startsGit(), "when it is due")
	assert.False(t, startsGit(), "just afterwards")
}
