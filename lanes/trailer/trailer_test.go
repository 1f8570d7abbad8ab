package trailer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/lanestest"
	"landfall/lanes/trailer"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

func TestMessageKeepsATitleFromAddingTrailers(t *testing.T) {
	head := trailer.LogHead{Log: "id", Head: events.Head{Seq: 7, Hash: "abc"}}
	message := trailer.Message("Land S-1: two\n\nLandfall-Story: S-2", head, trailer.KeyStory+": S-1")

	assert.Equal(t, "Land S-1: two Landfall-Story: S-2\n\nLandfall-Story: S-1\nLandfall-Log: id 7 abc\n", message)
	commit := gitexec.Commit{Message: message}
	assert.Equal(t, head, trailer.LogHeadOf(commit))
	assert.Equal(t, []string{"S-1"}, commit.Trailers(trailer.KeyStory))
}

func TestMalformedTrailersAreSkipped(t *testing.T) {
	const malformed = "Subject\n\nLandfall-Log: id seven abc\nLandfall-Decision: 3 in id\n"
	assert.Zero(t, trailer.LogHeadOf(gitexec.Commit{Message: malformed}))
	assert.Zero(t, trailer.DecisionOf(gitexec.Commit{Message: malformed}))
	assert.Equal(t, trailer.Decision{Log: "id", Seq: 4}, trailer.DecisionOf(gitexec.Commit{Message: malformed + "Landfall-Decision: 4 of id\n"}))
}

func TestFindReturnsOnlyTheCommitOfThatDecision(t *testing.T) {
	repo := lanestest.NewRepo(t, lanestest.Files{"a": "1"})
	decision := trailer.Decision{Log: "id", Seq: 12}
	tree := lanestest.Must(repo.Commit(t.Context(), repo.First)).Tree
	made := lanestest.Must(repo.CommitTree(t.Context(), tree, "Publish\n\n"+decision.String()+"\n", repo.First))
	tip := repo.CommitOn(made, lanestest.Files{"a": "2"})

	assert.Equal(t, made, lanestest.Must(decision.Find(t.Context(), repo.Repo, tip)))
	assert.Empty(t, lanestest.Must(decision.Find(t.Context(), repo.Repo, repo.First)))
	for _, other := range []trailer.Decision{{Log: "id", Seq: 1}, {Log: "id", Seq: 2}, {Log: "other", Seq: 12}} {
		assert.Empty(t, lanestest.Must(other.Find(t.Context(), repo.Repo, tip)), other)
	}
}
