package fleet_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/clock"
	"landfall/internal/config"
	"landfall/lanes/fleet"
	"landfall/lanes/lanestest"
	"landfall/lanes/ledger"
	"landfall/projections"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

var oneStory = lanestest.Files{"stories/S-1.md": lanestest.Story("First")}

// observe returns what an observation has appended, which may be nothing.
func observe(t *testing.T, f *fleet.Fleet) (seen *events.Observed) {
	t.Helper()
	head := f.Ledger.Head()
	changed := lanestest.Must(f.Observe(t.Context()))
	for _, e := range lanestest.OfType[events.Observed](lanestest.EventsAfter(t, f, head)) {
		require.Nil(t, seen, "a second observation")
		seen = new(e.Data.(events.Observed))
	}
	require.Equal(t, seen != nil, changed)
	return seen
}

func TestObserveAppendsOnlyWhatHasChanged(t *testing.T) {
	f, repo := lanestest.NewFleet(t, oneStory)
	repo.Write(lanestest.Files{"stories/S-2.md": lanestest.Story("Second")})
	assert.Nil(t, observe(t, f), "an uncommitted file is not on the board")

	tree := ledger.Read(f.Ledger, func(s *projections.State) events.SHA { return s.Base.Tree })
	tip := repo.CommitOnBase(nil)
	seen := observe(t, f)
	require.Len(t, seen.Cards, 1)
	assert.Equal(t, events.StoryID("S-2"), seen.Cards[0].ID)
	assert.Equal(t, events.Tip{Commit: tip, Tree: tree}, seen.Base, "the board is not part of the tree that is gated")
	assert.Nil(t, observe(t, f))

	repo.Sh(`git rm -q stories/S-1.md; echo >code; git add code; git commit -q -m Change -m "Refs: S-2"`)
	seen = observe(t, f)
	assert.Empty(t, seen.Cards)
	assert.Equal(t, []string{"stories/S-1.md"}, seen.Removed)
	assert.Equal(t, []events.Mention{{Story: "S-2", Commit: repo.Tip()}}, seen.Mentions)
	assert.NotEqual(t, tree, seen.Base.Tree)

	repo.Sh("git reset -q --hard " + string(repo.First))
	seen = observe(t, f)
	assert.Equal(t, []string{"stories/S-2.md"}, seen.Removed, "a rewritten base is read in full")
	assert.Equal(t, events.StatusReady, lanestest.CardOf(f.Ledger, "S-1").Status)
}

func TestAChangeThatAnotherProcessObservedIsNotAppendedAgain(t *testing.T) {
	f, repo := lanestest.NewFleet(t, oneStory)
	other := lanestest.OpenFleet(t, repo)
	tip := repo.CommitOnBase(lanestest.Files{"code": "1"})
	require.NotNil(t, observe(t, other))

	assert.False(t, lanestest.Must(f.Observe(t.Context())))
	assert.Equal(t, tip, f.Ledger.BaseCommit())
	assert.Equal(t, other.Ledger.Head(), f.Ledger.Head())
}

func TestPreviewIsACopyAndAppendsNothing(t *testing.T) {
	f, repo := lanestest.NewFleet(t, oneStory)
	head := f.Ledger.Head()
	unchanged := lanestest.Must(f.Preview(t.Context()))
	tip := repo.CommitOnBase(lanestest.Files{"stories/S-2.md": lanestest.Story("Second")})

	preview := lanestest.Must(f.Preview(t.Context()))
	assert.Equal(t, tip, preview.Base.Commit)
	assert.Empty(t, preview.Story("S-2").Events, "no event of the log concerns it")
	assert.Empty(t, lanestest.EventsAfter(t, f, head))
	assert.Zero(t, lanestest.CardOf(f.Ledger, "S-2"))
	assert.Equal(t, repo.First, f.Ledger.BaseCommit())

	require.Len(t, observe(t, f).Cards, 1)
	require.NoError(t, f.Ledger.Append(t.Context(), events.About("S-1", events.Paused{})))
	assert.Empty(t, preview.Story("S-1").Stops)
	assert.Nil(t, unchanged.Story("S-2"))
}

func TestPreviewWorksBeforeTheFirstDrive(t *testing.T) {
	repo := lanestest.NewRepo(t, lanestest.Files{config.FileName: lanestest.Config(), "stories/S-1.md": lanestest.Story("First")})
	f := lanestest.OpenFleet(t, repo)

	assert.NotNil(t, lanestest.Must(f.Preview(t.Context())).Story("S-1"))
	assert.Empty(t, lanestest.EventsAfter(t, f, events.Head{}))
	assert.Empty(t, f.Ledger.Policy().Base)
}

func TestAnUnreachableRemoteIsAnOutageAndNoError(t *testing.T) {
	f, repo := lanestest.NewRemoteFleet(t, oneStory)
	require.NoError(t, os.Rename(repo.RemoteDir(), repo.RemoteDir()+".away"))

	assert.True(t, lanestest.Must(f.Preview(t.Context())).Forge.IsDown(events.ServiceRemote))
	assert.False(t, f.Ledger.RemoteIsDown())
	assert.Nil(t, observe(t, f))
	assert.True(t, f.Ledger.RemoteIsDown())

	require.NoError(t, os.Rename(repo.RemoteDir()+".away", repo.RemoteDir()))
	pushed := repo.CommitOn(repo.Tip(), lanestest.Files{"code": "1"})
	repo.Sh("git push -q origin " + string(pushed) + ":main")
	assert.Equal(t, pushed, observe(t, f).Base.Commit)
	assert.False(t, f.Ledger.RemoteIsDown())
	assert.Equal(t, pushed, repo.Tip(), "the local branch follows")
}

func TestAChangedConfigIsPendingUntilItIsRecorded(t *testing.T) {
	f, repo := lanestest.NewFleet(t, oneStory)
	head := f.Ledger.Head()
	assert.Empty(t, lanestest.Must(f.RecordPolicy(t.Context())))
	assert.Equal(t, head, f.Ledger.Head())

	repo.Write(lanestest.Files{config.FileName: lanestest.Config("gate.command = 'make'")})
	f = lanestest.OpenFleet(t, repo)
	pending := f.PendingConfig()
	require.Len(t, pending, 1)
	assert.Contains(t, pending[0], "gate.command")
	assert.Equal(t, "true", lanestest.Must(f.Policy()).Gate.Command)

	assert.Equal(t, pending, lanestest.Must(f.RecordPolicy(t.Context())))
	assert.Equal(t, "make", lanestest.Must(f.Policy()).Gate.Command)
	assert.Empty(t, f.PendingConfig())

	repo.Write(lanestest.Files{config.FileName: "not toml"})
	f = lanestest.OpenFleet(t, repo)
	assert.Equal(t, "make", lanestest.Must(f.Policy()).Gate.Command, "a broken file does not hide the log")
	_, err := f.RecordPolicy(t.Context())
	assert.True(t, errors.Is(err, config.ErrInvalid), err)
}

func TestAMovedBoardIsNotObservedInItsOldPlace(t *testing.T) {
	f, repo := lanestest.NewFleet(t, oneStory)
	head := f.Ledger.Head()
	repo.CommitOnBase(lanestest.Files{config.FileName: lanestest.Config("board.path = 'tasks'"), "stories": "", "tasks/S-1.md": lanestest.Story("First")})
	f = lanestest.OpenFleet(t, repo)

	require.NoError(t, f.Refresh(t.Context()))
	assert.Equal(t, head, f.Ledger.Head())
	assert.Equal(t, "tasks/S-1.md", lanestest.Must(f.Preview(t.Context())).Story("S-1").Card().Path)
	require.ErrorContains(t, f.CheckNotRelocated(f.Ledger.Policy()), "has moved the base or the board")

	defer lanestest.Must(fleet.TakeDriveLock(t.Context(), f.Repo)).Release()
	assert.NoError(t, f.CheckNotRelocated(f.Ledger.Policy()), "a running daemon ignores the file")
}

func TestADecisionIsCheckedAgainstTheLatestCommitAndNamesItsPerson(t *testing.T) {
	f, repo := lanestest.NewFleet(t, nil)
	repo.CommitOnBase(oneStory)
	pause := func(*projections.State) (events.Event, error) { return events.About("S-1", events.Paused{}), nil }
	shown := 0
	show := func(events.Event) error {
		shown++
		return nil
	}

	assert.Contains(t, lanestest.Must(f.SubmitDecision(t.Context(), pause, show)).Actor, "Operator")
	_, err := f.SubmitDecision(t.Context(), pause, show)
	require.ErrorContains(t, err, "cannot be paused")
	assert.Equal(t, 1, shown, "a decision that is refused is not shown")

	t.Setenv("LANDFALL_SLOT", "1")
	_, err = f.AppendAsUser(t.Context(), events.About("S-1", events.Resumed{}))
	require.ErrorContains(t, err, "may not decide for a person")
}

func TestTheDriveLockHasOneHolder(t *testing.T) {
	f, _ := lanestest.NewFleet(t, nil)
	assert.False(t, f.Driven())
	lock := lanestest.Must(fleet.TakeDriveLock(t.Context(), f.Repo))
	require.NoError(t, lock.Update(func(d *fleet.Driver) { d.Ready = true }))

	driver, running := fleet.RunningDriver(f.Repo)
	assert.True(t, running && driver.Ready)
	_, err := fleet.TakeDriveLock(t.Context(), f.Repo)
	require.ErrorContains(t, err, fmt.Sprintf("process %d on %s is already driving", os.Getpid(), driver.Machine))

	lock.Release()
	require.NoError(t, fleet.AwaitNoDriver(t.Context(), f.Repo))
	assert.False(t, f.Driven())
}

func TestADeletedStoreIsDamageAndNoFreshStart(t *testing.T) {
	f, _ := lanestest.NewFleet(t, nil)
	f.Close()
	require.NoError(t, os.RemoveAll(fleet.Dir(f.Repo)))

	_, err := fleet.Open(t.Context(), f.Repo, clock.Clock{})
	assert.NotNil(t, log.AsDamage(err), err)
}
