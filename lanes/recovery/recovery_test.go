package recovery_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/clock"
	"landfall/internal/message"
	"landfall/lanes/atomicfile"
	"landfall/lanes/fleet"
	"landfall/lanes/lanestest"
	"landfall/lanes/recovery"
	"landfall/lanes/trailer"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

var oneStory = lanestest.Files{"stories/S-1.md": lanestest.Story("First")}

// backUp writes a backup while the fleet is open, as a daemon would have it.
func backUp(t *testing.T, f *fleet.Fleet) (path string, head events.Head) {
	path = filepath.Join(t.TempDir(), "backup.tar.gz")
	return path, lanestest.Must(recovery.Backup(t.Context(), f.Repo, clock.Clock{}, path)).Head
}

func TestRestoringACompleteBackupRecordsNoGap(t *testing.T) {
	f, repo := lanestest.NewFleet(t, oneStory)
	blob := lanestest.Must(f.Log.PutBlob(t.Context(), []byte("output")))
	path, head := backUp(t, f)
	assert.Equal(t, f.Ledger.Head(), head)
	f.Close()

	restored := lanestest.Must(recovery.Restore(t.Context(), f.Repo, clock.Clock{}, path))
	assert.Nil(t, restored.Gap)
	assert.DirExists(t, restored.Kept)
	f = lanestest.OpenFleet(t, repo)
	assert.Equal(t, head, f.Ledger.Head())
	assert.Equal(t, "output", string(lanestest.Must(f.Log.Blob(t.Context(), blob))))
}

func TestRestoringAnOldBackupRecordsTheGapAndPausesWhatLandedInIt(t *testing.T) {
	f, repo := lanestest.NewFleet(t, oneStory)
	path, head := backUp(t, f)
	require.NoError(t, f.Ledger.Append(t.Context(), events.New(events.Recheck{})))
	lost, logID := f.Ledger.Head(), f.Ledger.LogID()
	// This landing left the story's file as it was, so the board still calls the story ready.
	repo.Write(lanestest.Files{"code": "1"})
	lanestest.Must(repo.CommitAll(t.Context(), message.WithTrailers("Land S-1: First", trailer.KeyStory+": S-1", trailer.LogHead{Log: logID, Head: lost}.String())))
	f.Close()

	restored := lanestest.Must(recovery.Restore(t.Context(), f.Repo, clock.Clock{}, path))
	assert.Equal(t, head, restored.Head)
	assert.Equal(t, lost, restored.Gap.Lost)
	assert.Equal(t, []events.StoryID{"S-1"}, restored.Paused)
	f = lanestest.OpenFleet(t, repo)
	assert.NotEqual(t, logID[:2], f.Ledger.LogID()[:2], "new branches must not take the names of the lost ones")
	assert.NoError(t, f.CheckAgainstBase(t.Context(), new(f.Ledger.Policy())))
}

func TestSalvageKeepsTheEventsBeforeTheDamage(t *testing.T) {
	f, repo := lanestest.NewFleet(t, oneStory)
	_, err := recovery.Salvage(t.Context(), f.Repo, clock.Clock{})
	require.ErrorContains(t, err, "the log is not damaged")
	all := lanestest.EventsAfter(t, f, events.Head{})
	f.Close()
	all[2].Actor = "someone else"
	lanestest.ReplaceEvents(t, fleet.Dir(f.Repo), all)

	restored := lanestest.Must(recovery.Salvage(t.Context(), f.Repo, clock.Clock{}))
	assert.Equal(t, all[1].Head(), restored.Head)
	assert.Equal(t, "events 3 to 3 were lost", restored.Gap.Reason)
	assert.Equal(t, events.StatusReady, lanestest.CardOf(lanestest.OpenFleet(t, repo).Ledger, "S-1").Status, "the board is read again")
}

func TestAnInterruptedRestoreMustBeFinished(t *testing.T) {
	f, repo := lanestest.NewFleet(t, oneStory)
	path, _ := backUp(t, f)
	f.Close()
	lost := events.Head{Seq: 40}
	require.NoError(t, atomicfile.WriteJSON(fleet.RestoreIntentPath(f.Repo), fleet.RestoreIntent{Lost: lost, Backup: path}))

	_, err := fleet.Open(t.Context(), f.Repo, clock.Clock{})
	require.ErrorContains(t, err, "a restore has not been finished")
	assert.Equal(t, lost, lanestest.Must(recovery.Restore(t.Context(), f.Repo, clock.Clock{}, path)).Gap.Lost, "the first try knew how far the log had reached")
	lanestest.OpenFleet(t, repo)
}

func TestWhatWouldLoseDataIsRefused(t *testing.T) {
	f, repo := lanestest.NewFleet(t, oneStory)
	path, head := backUp(t, f)
	storyFile := filepath.Join(repo.Root, "stories/S-1.md")

	lanestest.Must(recovery.Backup(t.Context(), f.Repo, clock.Clock{}, path))
	_, err := recovery.Backup(t.Context(), f.Repo, clock.Clock{}, storyFile)
	require.ErrorContains(t, err, "exists, and is not a backup")
	_, err = recovery.Restore(t.Context(), f.Repo, clock.Clock{}, storyFile)
	require.Error(t, err)
	_, err = recovery.Restore(t.Context(), lanestest.NewRepo(t, lanestest.Files{"other": "1"}).Repo, clock.Clock{}, path)
	require.ErrorContains(t, err, "is a backup of another repository")

	defer lanestest.Must(fleet.TakeDriveLock(t.Context(), f.Repo)).Release()
	_, err = recovery.Restore(t.Context(), f.Repo, clock.Clock{}, path)
	require.ErrorContains(t, err, "is already driving")
	assert.Equal(t, head, lanestest.OpenFleet(t, repo).Ledger.Head())
}
