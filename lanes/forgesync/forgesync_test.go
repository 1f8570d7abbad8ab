package forgesync_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/forge/forgetest"
	"landfall/lanes/fleet"
	"landfall/lanes/forgesync"
	"landfall/lanes/jobs/jobstest"
	"landfall/lanes/lanestest"
	"landfall/lanes/ledger"
	"landfall/projections"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

const readyIssue = `{"title": "First", "body": "## Goal\nDo it.\n\n## Acceptance criteria\n- [ ] Done", "labels": ["landfall:ready"]}`

// syncOnce does one round, and returns the decisions of people that it recorded.
func syncOnce(t *testing.T, f *fleet.Fleet) []events.Event {
	t.Helper()
	head := f.Ledger.Head()
	require.NoError(t, forgesync.New(f, new(f.Ledger.Policy())).Sync(t.Context()))
	return slices.DeleteFunc(lanestest.EventsAfter(t, f, head), func(e events.Event) bool { return !e.ByPerson() })
}

func TestReviewsOfAPullRequestBecomeDecisions(t *testing.T) {
	f, _, forge := lanestest.NewForgeFleet(t, lanestest.Files{"stories/S-1.md": lanestest.Story("First")},
		jobstest.Settings("forge.pull_requests = true", "forge.approvers = ['alice']")...)
	jobstest.RunUntilIdle(t, f)

	syncOnce(t, f)
	head := f.Ledger.Head()
	syncOnce(t, f)
	assert.Equal(t, head, f.Ledger.Head(), "an unchanged forge adds no event")
	pulls := forge.List("/pulls")
	require.Len(t, pulls, 1)
	assert.Contains(t, pulls[0]["title"], "First")
	candidate := events.Target(pulls[0]["head"].(forgetest.Object)["sha"].(string))

	forge.Do("bob", http.MethodPost, "/pulls/1/reviews", `{"event": "APPROVE"}`)
	assert.Empty(t, syncOnce(t, f), "bob is no approver")

	forge.Do("alice", http.MethodPost, "/pulls/1/reviews", `{"event": "APPROVE"}`)
	forge.Do("alice", http.MethodPost, "/statuses/"+string(candidate), `{"context": "ci", "state": "failure"}`)
	assert.Empty(t, syncOnce(t, f), "a check has failed")

	forge.Do("alice", http.MethodPost, "/statuses/"+string(candidate), `{"context": "ci", "state": "success"}`)
	decided := syncOnce(t, f)
	require.Len(t, decided, 1)
	assert.Equal(t, events.Approval{Gate: events.MergeApproval, Target: candidate}, decided[0].Data)
	assert.Contains(t, decided[0].Actor, "alice")

	forge.Do("alice", http.MethodPost, "/pulls/1/reviews", `{"event": "REQUEST_CHANGES", "body": "Too long."}`)
	decided = syncOnce(t, f)
	require.Len(t, decided, 1)
	assert.Contains(t, decided[0].Data.(events.Rejection).Reason, "Too long.")
}

func TestAStopIsPostedOnceAndEndedByAWritersReply(t *testing.T) {
	f, _, forge := lanestest.NewForgeFleet(t, lanestest.Files{"a": "1"}, "board.kind = 'github'")
	forge.Do("alice", http.MethodPost, "/issues", readyIssue)
	lanestest.Must(f.Observe(t.Context()))
	lanestest.Must(f.AppendAsUser(t.Context(), events.About("1", events.Paused{})))

	forge.Fail(forgetest.Revoked)
	syncOnce(t, f)
	isDown := func(s *projections.State) bool { return s.Forge.IsDown(events.ServiceForge) }
	assert.True(t, ledger.Read(f.Ledger, isDown))

	forge.Fail(forgetest.None)
	syncOnce(t, f)
	syncOnce(t, f)
	assert.False(t, ledger.Read(f.Ledger, isDown))
	comments := forge.List("/issues/1/comments")
	require.Len(t, comments, 1)
	assert.Contains(t, comments[0]["body"], "/resume")

	forge.Do("triager", http.MethodPost, "/issues/1/comments", `{"body": "/resume"}`)
	assert.Empty(t, syncOnce(t, f), "that account has no write access")

	forge.Do("bob", http.MethodPost, "/issues/1/comments", `{"body": "/resume"}`)
	decided := syncOnce(t, f)
	require.Len(t, decided, 1)
	assert.Equal(t, events.Resumed{}, decided[0].Data)
	assert.Contains(t, decided[0].Actor, "bob")
}

func TestOnePullRequestProposesTheBaseToTheTrunk(t *testing.T) {
	f, repo, forge := lanestest.NewForgeFleet(t, lanestest.Files{"a": "1"}, "base = 'landing'", "forge.trunk = 'main'")
	push := func(content string) events.SHA {
		commit := repo.CommitOn(f.Ledger.BaseCommit(), lanestest.Files{"a": content})
		repo.Sh("git push -q origin " + string(commit) + ":landing")
		lanestest.Must(f.Observe(t.Context()))
		syncOnce(t, f)
		return commit
	}
	syncOnce(t, f)
	assert.Empty(t, forge.List("/pulls"), "the base has nothing that the trunk lacks")

	first, second := push("2"), push("3")
	pulls := forge.List("/pulls")
	require.Len(t, pulls, 1)
	assert.Contains(t, pulls[0]["body"], first.Short())
	assert.Contains(t, pulls[0]["body"], second.Short())

	forge.Do("alice", http.MethodPatch, "/pulls/1", `{"state": "closed"}`)
	syncOnce(t, f)
	assert.Empty(t, forge.List("/pulls"), "only a newer commit is a reason to open another")
	push("4")
	assert.Len(t, forge.List("/pulls"), 1)
}
