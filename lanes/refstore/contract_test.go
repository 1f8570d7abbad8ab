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
	"landfall/lanes/refstore"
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
				assert.Equal(t, branches, lanestest.Must(f.Refs.Attempts(ctx, nil)))
				assert.Equal(t, map[gitexec.Ref]events.SHA{"refs/landfall/impl/one": rival}, lanestest.Must(f.Refs.Pinned(ctx, remote, "refs/landfall/impl/")))
			})
		})
	}
}

func TestPruningKeepsEveryCommitAndEveryBranchThatAPersonUses(t *testing.T) {
	f, repo := lanestest.NewFleet(t, lanestest.Files{"a": "1"})
	ctx, work := t.Context(), repo.CommitOn(repo.Tip(), lanestest.Files{"a": "2"}, lanestest.Files{"a": "3"}, lanestest.Files{"a": "4"})
	recorded := map[string]events.SHA{"impl/gone": work}
	for _, name := range []string{"plain", "no-mirror", "changed", "changed-no-mirror", "checked-out", "rebased", "bisected"} {
		recorded["impl/"+name] = work
		require.NoError(t, f.Refs.On("").Pin(ctx, gitexec.Branch("impl/"+name), work))
	}
	mine := string(repo.CommitOn(work, lanestest.Files{"a": "mine"}))
	repo.Sh(`git branch impl/unknown; git branch -f impl/changed ` + mine + `; git branch -f impl/changed-no-mirror ` + mine + `
		git update-ref -d refs/landfall/impl/no-mirror; git update-ref -d refs/landfall/impl/changed-no-mirror
		for name in checked-out rebased bisected; do git worktree add -q ../$name impl/$name; done
		! git -C ../rebased rebase --exec false main
		git -C ../bisected bisect start HEAD main`)

	assert.Equal(t, refstore.PrunedBranches{
		Deleted: 2, Changed: []string{"impl/changed", "impl/changed-no-mirror"}, CheckedOut: []string{"impl/bisected", "impl/checked-out", "impl/rebased"},
	}, lanestest.Must(f.Refs.PruneBranches(ctx, recorded)))
	assert.Len(t, lanestest.Must(repo.Refs(ctx, "refs/heads/impl/")), 6)
	for _, name := range []string{"impl/plain", "impl/no-mirror"} {
		assert.Equal(t, gitexec.Ref("refs/landfall/"+name), f.Refs.AttemptRef(ctx, name))
		assert.Equal(t, work, lanestest.Must(f.Refs.Attempts(ctx, nil))[gitexec.Branch(name)])
	}

	_, err := repo.DeleteBranches(ctx, map[gitexec.Ref]events.SHA{gitexec.Branch("impl/changed"): work})
	require.Error(t, err, "a commit that comes after the check is not lost")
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
