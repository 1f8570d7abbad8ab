package refstore_test

import (
	"os"
	"strings"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/fleet"
	"landfall/lanes/lanestest"
	"landfall/lanes/ledger"
	"landfall/projections"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

// TestContract runs the same tests on the local and the remote store.
func TestContract(t *testing.T) {
	for name, open := range map[string]func(testing.TB, lanestest.Files, ...string) (*fleet.Fleet, *lanestest.Repo){
		"local": lanestest.NewFleet, "remote": lanestest.NewRemoteFleet,
	} {
		t.Run(name, func(t *testing.T) {
			f, repo := open(t, lanestest.Files{"a": "1"})
			ctx, remote := t.Context(), f.Ledger.Policy().Remote
			store, first := f.Refs.On(remote), repo.Tip()
			second, rival := repo.CommitOn(first, lanestest.Files{"a": "2"}), repo.CommitOn(first, lanestest.Files{"a": "rival"})

			t.Run("a branch is created once", func(t *testing.T) {
				_, err := store.Tip(ctx, "new")
				assert.True(t, errors.Is(err, gitexec.ErrNotFound), err)
				require.NoError(t, store.Move(ctx, "new", "", first))
				require.Error(t, store.Move(ctx, "new", "", second))
				assert.Equal(t, first, lanestest.Must(store.Tip(ctx, "new")))
			})
			t.Run("a move is a compare-and-swap", func(t *testing.T) {
				require.NoError(t, store.Move(ctx, lanestest.Base, first, second))
				err := store.Move(ctx, lanestest.Base, first, rival)
				assert.True(t, errors.Is(err, gitexec.ErrRefMoved), err)

				assert.Equal(t, second, lanestest.Must(store.CachedTip(ctx, lanestest.Base)))
				assert.Equal(t, second, lanestest.Must(store.Tip(ctx, lanestest.Base)))
				assert.Equal(t, "2", repo.Sh("git status --porcelain; cat a"), "the operator's checkout follows")
				assert.True(t, lanestest.Must(store.DidMove(ctx, lanestest.Base, first, second)))
				assert.False(t, lanestest.Must(store.DidMove(ctx, lanestest.Base, first, rival)))
			})
			t.Run("the answer of DidMove is final", func(t *testing.T) {
				require.NoError(t, store.Move(ctx, "unsure", "", first))
				moved := lanestest.Must(store.DidMove(ctx, "unsure", first, second))
				assert.Equal(t, moved, lanestest.Must(store.Tip(ctx, "unsure")) == second)
			})
			t.Run("a pinned branch has a mirror", func(t *testing.T) {
				require.NoError(t, store.Pin(ctx, gitexec.Branch("impl/one"), rival))
				require.NoError(t, store.Fetch(ctx, rival, ""))
				branches := map[gitexec.Ref]events.SHA{gitexec.Branch("impl/one"): rival}
				assert.Equal(t, branches, lanestest.Must(f.Refs.AttemptBranches(ctx, nil)))
				assert.Equal(t, branches, lanestest.Must(f.Refs.AttemptMirrors(ctx)))
				assert.Equal(t, map[gitexec.Ref]events.SHA{"refs/landfall/impl/one": rival}, lanestest.Must(f.Refs.Pinned(ctx, remote, "refs/landfall/impl/")))
			})
		})
	}
}

func TestAPinWaitsForTheRemoteAndIsNeverPushedAsABranch(t *testing.T) {
	f, repo := lanestest.NewRemoteFleet(t, lanestest.Files{"a": "1"})
	remote, work := f.Refs.Remote("origin"), repo.CommitOn(repo.Tip(), lanestest.Files{"a": "2"})
	isDown := func(s *projections.State) bool { return s.Forge.IsDown(events.ServiceAttempts) }

	require.NoError(t, os.Rename(repo.RemoteDir(), repo.RemoteDir()+".away"))
	require.NoError(t, remote.Pin(t.Context(), gitexec.Branch("impl/one"), work))
	assert.True(t, ledger.Read(f.Ledger, isDown))

	require.NoError(t, os.Rename(repo.RemoteDir()+".away", repo.RemoteDir()))
	assert.Len(t, lanestest.Must(f.Refs.Pinned(t.Context(), "origin", "refs/heads/impl/")), 1, "a pin that is not yet pushed counts")
	require.NoError(t, remote.PushUnsent(t.Context()))
	assert.False(t, ledger.Read(f.Ledger, isDown))
	assert.Equal(t, "refs/heads/main\nrefs/landfall/impl/one", repo.Sh("git ls-remote --refs origin | cut -f2"))
	assert.Empty(t, repo.Sh("git for-each-ref refs/landfall/unsent"))
}

func TestOnlyTheBasesInUseStayPinned(t *testing.T) {
	f, repo := lanestest.NewFleet(t, nil)
	var tips []string
	for _, content := range []string{"1", "2"} {
		tips = append(tips, string(repo.CommitOnBase(lanestest.Files{"a": content})))
		lanestest.Must(f.Observe(t.Context()))
	}
	assert.ElementsMatch(t, tips, strings.Fields(repo.Sh("git for-each-ref --format='%(objectname)' refs/landfall/bases")))
}
