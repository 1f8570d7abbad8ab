package forgesync_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/forge/forgetest"
	"landfall/lanes/jobs/jobstest"
	"landfall/lanes/lanestest"
	"landfall/projections"
)

// newReview returns a team with two pull requests: 1 from the base to the trunk, and 2 for the story S-1.
func newReview(t *testing.T, files lanestest.Files, settings ...string) team {
	m := newTeam(t, files, append(settings, "forge.pull_requests = true", "forge.approvers = ['alice']")...)
	m.push(lanestest.Files{"stories/S-1.md": lanestest.Story("First")})
	jobstest.RunUntilIdle(t, m.fleet)
	syncOnce(t, m.fleet)
	return m
}

// settle does one round, runs what that calls for, and returns the story.
func (m team) settle() projections.StoryView {
	syncOnce(m.t, m.fleet)
	jobstest.RunUntilIdle(m.t, m.fleet)
	return m.status().Stories[0]
}

// mergeAndDelete does to the trunk's pull request what `gh pr merge -d` does.
func (m team) mergeAndDelete() {
	m.forge.Do("alice", http.MethodPatch, "", `{"delete_branch_on_merge": false}`)
	m.forge.Do("alice", http.MethodPut, "/pulls/1/merge", "{}")
	m.forge.Do("alice", http.MethodDelete, "/git/refs/heads%2Flanding", "")
}

func TestDeletingTheBaseDecidesNothingAboutAStory(t *testing.T) {
	for name, c := range map[string]struct {
		deleteBase func(team)
		pull       string
	}{
		"the web retargets its pull request": {func(m team) { m.forge.Do("alice", http.MethodPut, "/pulls/1/merge", "{}") }, "2"},
		"gh closes its pull request":         {team.mergeAndDelete, "2"},
		"one that cannot be reopened is replaced": {func(m team) {
			m.mergeAndDelete()
			m.repo.Sh("git push -q origin :$(git ls-remote origin 'refs/heads/landfall/review/*' | cut -f2)")
		}, "3"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newReview(t, lanestest.Files{"a": "1"})
			c.deleteBase(m)
			assert.Empty(t, syncOnce(t, m.fleet))
			open := m.forge.List("/pulls")
			require.Len(t, open, 1)
			assert.Equal(t, "landing", open[0]["base"].(forgetest.Object)["ref"])

			m.forge.Do("alice", http.MethodPost, "/pulls/"+c.pull+"/reviews", `{"event": "APPROVE"}`)
			story := m.settle()
			assert.Equal(t, projections.Landed, story.State)
			assert.Equal(t, 1, story.Attempts)
		})
	}
}

func TestClosingAReopenedPullRequestCancelsItsStory(t *testing.T) {
	m := newReview(t, lanestest.Files{"a": "1"})
	m.mergeAndDelete()
	syncOnce(t, m.fleet)
	m.forge.Do("bob", http.MethodPatch, "/pulls/2", `{"state": "closed"}`)
	decided := syncOnce(t, m.fleet)
	require.Len(t, decided, 1)
	assert.Equal(t, events.Cancelled{}, decided[0].Data)
	assert.Contains(t, decided[0].Actor, "bob")
}
