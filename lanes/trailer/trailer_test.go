package trailer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/lanestest"
	"landfall/lanes/trailer"
	"landfall/projections"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

func TestALogHeadIsAbbreviatedAndReadInBothForms(t *testing.T) {
	const id = "0f0e0d0c-1111-2222-3333-444444444444"
	head := events.Head{Seq: 1234567, Hash: events.DigestOf(nil)}
	line := trailer.LogHead{Log: id, Head: head}.String()

	assert.LessOrEqual(t, len(line), 72)
	assert.Equal(t, trailer.LogHead{Log: "0f0e0d0c", Head: events.Head{Seq: head.Seq, Hash: head.Hash[:40]}}, trailer.LogHeadOf(gitexec.Commit{Message: "Land\n\n" + line}))
	whole := "Land\n\nLandfall-Log: " + id + " 1234567 " + string(head.Hash)
	assert.Equal(t, trailer.LogHead{Log: "0f0e0d0c", Head: head}, trailer.LogHeadOf(gitexec.Commit{Message: whole}))
}

func TestASquashNamesEveryLandingInIt(t *testing.T) {
	squash := gitexec.Commit{Message: "Two (#4)\r\n\r\n* one\n\nLandfall-Story: S-1\nLandfall-Log: id 7 a\n\n* board\n\nLandfall-Log: id 7 a\n\n" +
		"    Landfall-Story: S-2\r\n    Landfall-Log: id 9 b\n\nCo-authored-by: A <a@b>\n"}
	assert.Equal(t, []trailer.Landing{{Story: "S-1", After: 7}, {Story: "S-2", After: 9}}, trailer.Landings(squash))
}

func TestAModelsNameAddsNoTrailer(t *testing.T) {
	assert.Equal(t, "Assisted-by: command:x-Landfall-Story-S-2", trailer.ForAgent(projections.AgentName{Bridge: "command", Model: "x\nLandfall-Story: S-2"}))
	assert.Equal(t, "Assisted-by: codex", trailer.ForAgent(projections.AgentName{Bridge: "codex"}))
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
