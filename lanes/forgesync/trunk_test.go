package forgesync_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/lanes/faults"
	"landfall/lanes/fleet"
	"landfall/lanes/jobs/jobstest"
	"landfall/lanes/lanestest"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// A team is a fleet that lands on the branch "landing", beside the trunk "main".
type team struct {
	t     *testing.T
	fleet *fleet.Fleet
	repo  *lanestest.Repo
	forge lanestest.Forge
}

func newTeam(t *testing.T, files lanestest.Files, settings ...string) team {
	f, repo, forge := lanestest.NewForgeFleet(t, files, jobstest.Settings(append(settings, "base = 'landing'", "forge.trunk = 'main'")...)...)
	return team{t, f, repo, forge}
}

// push adds a commit to the base, and does one round.
func (m team) push(change lanestest.Files) events.SHA {
	commit := m.repo.CommitOn(m.fleet.Ledger.BaseCommit(), change)
	m.repo.Sh("git push -q origin " + string(commit) + ":refs/heads/landing")
	lanestest.Must(m.fleet.Observe(m.t.Context()))
	syncOnce(m.t, m.fleet)
	return commit
}

func (m team) status() projections.Status {
	return ledger.Read(m.fleet.Ledger, func(s *projections.State) projections.Status { return s.Status(m.fleet.Clock.Now()) })
}

func TestALandingWaitsForTheMergeQueue(t *testing.T) {
	m := newTeam(t, lanestest.Files{"a": "1"}, "gate.always_rerun = true")
	base := m.push(lanestest.Files{"stories/S-1.md": lanestest.Story("First")})
	require.NoError(t, m.forge.Enqueue(1))
	jobstest.RunUntilIdle(t, m.fleet)

	head := m.fleet.Ledger.Head()
	<-time.After(time.Until(m.status().Stories[0].Reason.Until))
	jobstest.RunUntilIdle(t, m.fleet)
	var retry []events.Type
	for _, e := range lanestest.EventsAfter(t, m.fleet, head) {
		retry = append(retry, e.Type())
	}
	assert.Contains(t, retry, events.SwapLost{}.Type())
	assert.NotContains(t, retry, events.GateResult{}.Type())

	// Following the trunk and editing the board push in this way.
	err := m.fleet.Refs.MoveBase(t.Context(), new(m.fleet.Ledger.Policy()), base, m.repo.CommitOn(base, lanestest.Files{"a": "2"}))
	assert.Equal(t, events.FaultMergeQueue, faults.Kind(err))
	assert.Empty(t, m.status().Attention)

	m.forge.Do("alice", http.MethodPut, "/pulls/1/merge", "{}")
	syncOnce(t, m.fleet)
	jobstest.RunUntilIdle(t, m.fleet)
	assert.Equal(t, projections.Landed, m.status().Stories[0].State)
	assert.Equal(t, 1, m.status().Stories[0].Attempts)
}

func TestATransferredRepositoryIsFollowed(t *testing.T) {
	m := newTeam(t, lanestest.Files{"a": "1"}, "board.kind = 'github'", "forge.pull_requests = true", "forge.approvers = ['alice']")
	m.forge.Do("alice", http.MethodPost, "/issues", readyIssue)
	m.push(lanestest.Files{"a": "2"})
	jobstest.RunUntilIdle(t, m.fleet)
	syncOnce(t, m.fleet)

	m.forge.Do("alice", http.MethodPost, "/transfer", `{"new_owner": "company", "new_name": "product"}`)
	syncOnce(t, m.fleet)
	m.forge.Do("alice", http.MethodPost, "/pulls/3/reviews", `{"event": "APPROVE"}`)
	syncOnce(t, m.fleet)
	jobstest.RunUntilIdle(t, m.fleet)

	assert.Empty(t, m.status().Attention)
	require.Len(t, m.status().Stories, 1)
	story := m.status().Stories[0]
	assert.Equal(t, projections.Landed, story.State)
	assert.Equal(t, 1, story.Attempts)
	assert.Contains(t, story.Path, "/company/product/issues/1")
	assert.Len(t, m.forge.List("/pulls?state=all"), 2)
}

// editTrunkPull edits the pull request to the trunk as a person does on the web.
func (m team) editTrunkPull(field string, edit func(string) string) {
	text := strings.ReplaceAll(edit(m.trunkPull(field)), "\n", "\r\n")
	m.forge.Do("alice", http.MethodPatch, "/pulls/1", string(lanestest.Must(json.Marshal(map[string]string{field: text}))))
}

func (m team) trunkPull(field string) string { return m.forge.List("/pulls")[0][field].(string) }

func TestEditsToTheTrunksPullRequestAreKept(t *testing.T) {
	m := newTeam(t, lanestest.Files{"a": "1"})
	m.push(lanestest.Files{"a": "2"})
	m.editTrunkPull("body", func(body string) string { return "Ship on Friday.\n" + body + "\nThanks." })
	second := m.push(lanestest.Files{"a": "3"})
	assert.Regexp(t, `(?s)\AShip on Friday.*`+second.Short()+`.*Thanks.\z`, m.trunkPull("body"))
	assert.Contains(t, m.trunkPull("title"), "and 1 more")

	m.editTrunkPull("title", func(string) string { return "feat: refunds" })
	third := m.push(lanestest.Files{"a": "4"})
	assert.Equal(t, "feat: refunds", m.trunkPull("title"))
	assert.Contains(t, m.trunkPull("body"), third.Short())

	m.editTrunkPull("body", func(body string) string { return strings.Replace(body, "Each of these", "Every one", 1) })
	syncOnce(t, m.fleet)
	assert.Empty(t, m.forge.List("/issues/1/comments"), "nothing new has landed")
	fourth := m.push(lanestest.Files{"a": "5"})
	assert.Contains(t, m.trunkPull("body"), "Every one")

	m.editTrunkPull("body", func(string) string { return "Refunds." })
	syncOnce(t, m.fleet)
	assert.Equal(t, "Refunds.", m.trunkPull("body"))
	assert.Equal(t, "feat: refunds", m.trunkPull("title"))
	comments := m.forge.List("/issues/1/comments")
	require.Len(t, comments, 1)
	assert.Contains(t, comments[0]["body"], fourth.Short())

	m.forge.Do("alice", http.MethodPatch, "/pulls/1", `{"state": "closed"}`)
	syncOnce(t, m.fleet)
	assert.Empty(t, m.forge.List("/pulls"), "it stays closed, whatever its body says")
}
