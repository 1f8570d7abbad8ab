package release_test

import (
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/lanestest"
	"landfall/lanes/refstore"
	"landfall/lanes/release"
	"landfall/lanes/trailer"
	"landfall/projections"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

const branch = "production"

type fixture struct {
	*lanestest.Repo
	t      *testing.T
	stores *refstore.Stores
}

func newFixture(t *testing.T) fixture {
	repo := lanestest.NewRepo(t, lanestest.Files{"a": "1"})
	return fixture{repo, t, refstore.New(repo.Repo, nil, false)}
}

func (x fixture) moveBranch(to events.SHA) {
	require.NoError(x.t, x.SetRefs(x.t.Context(), map[gitexec.Ref]events.SHA{gitexec.Branch(branch): to}))
}

func (x fixture) batch(view projections.ReleaseView) projections.Batch {
	return lanestest.Must(release.ReadBatch(x.t.Context(), x.Repo.Repo, x.stores, view))
}

func viewAt(head events.SHA) projections.ReleaseView {
	return projections.ReleaseView{Base: lanestest.Base, Head: head, Settings: events.Release{Branch: branch, Deploy: "deploy"}}
}

func TestABatchListsLandingsAndOtherCommitsSinceTheLastRelease(t *testing.T) {
	x := newFixture(t)
	tree, logHead := lanestest.Must(x.Commit(t.Context(), x.First)).Tree, trailer.LogHead{Log: "id", Head: events.Head{Seq: 1, Hash: "h"}}
	landing := lanestest.Must(x.CommitTree(t.Context(), tree, "Land S-1: First\n\n"+trailer.KeyStory+": S-1\n"+logHead.String(), x.First))
	boardCommit := lanestest.Must(x.CommitTree(t.Context(), tree, "Advance the board: S-1\n\n"+logHead.String(), landing))
	head := x.CommitOn(boardCommit, lanestest.Files{"a": "2"})

	first := x.batch(viewAt(head))
	assert.Equal(t, []projections.BatchEntry{{Commit: x.First, Subject: "Change"}, {Commit: head, Subject: "Change"}}, first.Commits)

	x.moveBranch(x.First)
	assert.Equal(t, projections.Batch{
		Tip: x.First, Previous: x.First,
		Stories: []projections.BatchEntry{{Commit: landing, Story: "S-1", Subject: "S-1: First"}},
		Commits: []projections.BatchEntry{{Commit: head, Subject: "Change"}},
	}, x.batch(viewAt(head)))
}

func TestAReleaseThatWouldDropCommitsIsRefused(t *testing.T) {
	x := newFixture(t)
	view, other := viewAt(x.CommitOn(x.First, lanestest.Files{"a": "2"})), x.CommitOn(x.First, lanestest.Files{"a": "hotfix"})
	require.NoError(t, release.CheckBatch(view, x.batch(view)))

	x.moveBranch(other)
	err := release.CheckBatch(view, x.batch(view))
	require.ErrorContains(t, err, "a promotion would drop them")
	assert.Contains(t, errors.FlattenHints(err), "git merge production")

	view.Last = &projections.Promotion{PromotionIntent: events.PromotionIntent{Commit: other, Branch: branch, Previous: x.First}}
	err = release.CheckBatch(view, x.batch(view))
	assert.Contains(t, errors.FlattenHints(err), "git branch -f production "+x.First.Short(), "a failed promotion is given up, and not merged")
}

func TestTheRefsSayWhatIsDeployedWhenTheLogHasLostAPromotion(t *testing.T) {
	x := newFixture(t)
	head := x.CommitOn(x.First, lanestest.Files{"a": "2"})
	view := viewAt(head)
	view.Gap = &projections.ReleaseGap{Head: x.First}
	x.moveBranch(head)
	assert.Empty(t, x.batch(view).Previous, "without the refs, the branch's tip does not count as deployed")

	intent := events.PromotionIntent{Commit: head, Branch: branch, Previous: x.First}
	require.NoError(t, release.MarkBegun(t.Context(), x.Repo.Repo, x.stores.On(""), intent))
	batch := x.batch(view)
	assert.Equal(t, x.First, batch.Previous)
	assert.True(t, batch.Unfinished)

	release.MarkDeployed(t.Context(), x.stores.On(""), intent)
	batch = x.batch(view)
	assert.Equal(t, head, batch.Previous)
	assert.False(t, batch.Unfinished)
}
