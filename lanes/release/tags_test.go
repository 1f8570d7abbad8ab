package release_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/lanestest"
	"landfall/lanes/release"
	"landfall/projections"
)

// commit makes a commit with a message, and moves no ref.
func (x fixture) commit(message string, parents ...events.SHA) events.SHA {
	return lanestest.Must(x.CommitTree(x.t.Context(), lanestest.Must(x.Commit(x.t.Context(), x.First)).Tree, message, parents...))
}

func (x fixture) tag(name string, commit events.SHA) {
	lanestest.Must(x.CreateTag(x.t.Context(), name, commit, name))
}

func taggedView(head events.SHA) projections.ReleaseView {
	view := viewAt(head)
	view.Settings.Tag = "v{version}"
	return view
}

func TestNotesNameEachStoryFromItsTrailer(t *testing.T) {
	x := newFixture(t)
	const log = "Landfall-Log: id 1 h\n"
	squashed := x.commit("feat(parser): read refunds\n\nLandfall-Story: S-1\n"+log, x.First)
	together := x.commit("Next (#7)\n\n* fix: a\n\nLandfall-Story: S-2\n"+log+"\n    fix: b\n\n    Landfall-Story: S-3\n    "+log+"\nCo-authored-by: Ann <a@b>", squashed)
	reverted := x.commit("Revert S-1: Refunds\n\nLandfall-Story: S-1\n"+log, together)
	assert.Equal(t, []projections.BatchEntry{
		{Commit: squashed, Story: "S-1", Subject: "S-1: feat(parser): read refunds"},
		{Commit: together, Story: "S-2", Subject: "S-2: Next (#7)"},
		{Commit: together, Story: "S-3", Subject: "S-3: Next (#7)"},
		{Commit: reverted, Story: "S-1", Subject: "Revert S-1: Refunds"},
	}, x.batch(viewAt(reverted)).Stories)
}

func TestALandingThatWasRewrittenCountsWithItsOwnMessage(t *testing.T) {
	x := newFixture(t)
	x.tag("v1.0.0", x.First)
	landing, copied := x.commit("feat: read refunds\n\nLandfall-Story: S-1\nLandfall-Log: id 1 h", x.First), x.commit("wip", x.First)
	view := taggedView(copied)
	view.Moved = map[events.SHA][]projections.Landing{copied: {{Story: "S-1", Commit: landing, Moved: copied}}}

	batch := x.batch(view)

	assert.Equal(t, []projections.BatchEntry{{Commit: copied, Story: "S-1", Subject: "S-1: feat: read refunds"}}, batch.Stories)
	assert.Empty(t, batch.Commits)
	assert.Equal(t, "v1.1.0", batch.Tag)
}

func TestNoVersionIsGuessedInAShallowClone(t *testing.T) {
	x := newFixture(t)
	x.tag("v1.0.0", x.commit("Elsewhere", x.First))
	head := x.commit("fix: b", x.commit("feat: a", x.First))
	x.Sh("echo " + string(head) + " >.git/shallow")

	batch := x.batch(taggedView(head))

	assert.Empty(t, batch.Tag)
	assert.Contains(t, batch.TagConflict, "git fetch --unshallow")
}

func TestTheFirstReleaseStartsFromTheLastTag(t *testing.T) {
	x := newFixture(t)
	second := x.commit("Second", x.First)
	third := x.commit("Third", second)
	head := x.commit("Fourth", third)
	x.tag("v1.0.0", second)
	x.tag("v9.0.0", x.commit("Elsewhere", third))
	x.Sh("git tag nightly " + string(third) + "; git tag on-head " + string(head) + "; git tag a-tree HEAD^{tree}")

	batch := x.batch(viewAt(head))
	assert.Equal(t, "nightly", batch.SinceTag)
	assert.Equal(t, []projections.BatchEntry{{Commit: head, Subject: "Fourth"}}, batch.Commits)
	assert.Empty(t, batch.Previous, "a tag does not show that its commit was deployed")
	assert.Empty(t, batch.Tag)

	batch = x.batch(taggedView(head))
	assert.Equal(t, "v1.0.0", batch.SinceTag, "a tag of the pattern comes first")
	assert.Len(t, batch.Commits, 2)

	x.moveBranch(x.First)
	batch = x.batch(taggedView(head))
	assert.Empty(t, batch.SinceTag, "a later release starts from the one before")
	assert.Len(t, batch.Commits, 3)
}

func TestTheNextVersionFollowsTheHighestThatTheHeadContains(t *testing.T) {
	x := newFixture(t)
	next := func(head events.SHA) string { return x.batch(taggedView(head)).Tag }
	assert.Equal(t, "v0.1.0", next(x.First))

	last := x.commit("feat!: released already", x.First)
	x.tag("v1.9.0", x.First)
	x.tag("v1.10.0", last)
	x.tag("v3.0.0", x.commit("Elsewhere", last))
	fix := x.commit("fix: a", last)
	assert.Equal(t, "v1.10.0", next(last), "a head keeps the tag that it has")
	assert.Equal(t, "v1.10.1", next(fix))
	assert.Equal(t, "v1.11.0", next(x.commit("Land S-1: Refunds\n\nLandfall-Story: S-1", fix, x.commit("feat: merged", last))))
	assert.Equal(t, "v2.0.0", next(x.commit("Land S-1: fix!: a title\n\nLandfall-Story: S-1\nLandfall-Log: id 1 h", fix)))
	assert.Equal(t, "v3.0.1", next(x.commit("fix: a rewritten history")))

	x.tag("v1.10.1", x.commit("A hotfix elsewhere", last))
	view := taggedView(fix)
	require.ErrorContains(t, release.CheckBatch(view, x.batch(view)), "the tag v1.10.1 is already on")
	view.ChosenTag = new("v1.9.0/b")
	require.ErrorContains(t, release.CheckBatch(view, x.batch(view)), "beside the tag v1.9.0")
	view.ChosenTag = new("")
	require.NoError(t, release.CheckBatch(view, x.batch(view)))
}

func TestTaggingCanBeRepeatedAndNeverMovesATag(t *testing.T) {
	f, repo := lanestest.NewRemoteFleet(t, lanestest.Files{"a": "1"})
	head, onRemote := repo.Tip(), "git -C "+repo.RemoteDir()+" "
	tag := func(name string) (events.Tagged, error) {
		return release.Tag(t.Context(), repo.Repo, f.Refs, "origin", &projections.Promotion{
			PromotionIntent: events.PromotionIntent{Commit: head, Tag: name}, Notes: "## Stories\n- S-1: First",
		})
	}
	// A signer that would wait for a passphrase must not be started.

	made := lanestest.Must(tag("v1.0.0"))
	assert.Equal(t, "v1.0.0\n\n## Stories\n- S-1: First\n", repo.Sh(onRemote+"tag --list --format='%(contents)' v1.0.0"))
	assert.Equal(t, made, lanestest.Must(tag("v1.0.0")), "after a crash that followed the push")
	repo.Sh(onRemote + "tag -d v1.0.0")
	assert.Equal(t, made, lanestest.Must(tag("v1.0.0")), "after a crash before the push")
	assert.Equal(t, string(made.Object), repo.Sh("git fsck --strict --no-dangling; "+onRemote+"rev-parse v1.0.0"))

	repo.Sh(onRemote + "tag theirs " + string(repo.First))
	_, err := tag("theirs")
	require.ErrorContains(t, err, "a tag is never moved")
	assert.NotContains(t, lanestest.Must(repo.Tags(t.Context())), "theirs")
	require.ErrorIs(t, repo.Remote("origin").PushTag(t.Context(), "theirs", gitexec.Tag{Object: head}), gitexec.ErrRefMoved)
	_, err = repo.CreateTag(t.Context(), "v1.0.0", repo.First, "again")
	require.Error(t, err)
}
