package forgesync_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/lanes/lanestest"
	"landfall/projections"
)

const (
	ci         = ".github/workflows/ci.yml"
	onlyToMain = "on: {pull_request: {branches: [main]}}"
	overdue    = projections.WaitCode(events.ReasonChecksOverdue)
)

func (m team) approve() {
	m.forge.Do("alice", http.MethodPost, "/pulls/2/reviews", `{"event": "APPROVE"}`)
}

func (m team) report(check, state string) {
	m.forge.Do("alice", http.MethodPost, "/statuses/"+string(m.status().Stories[0].Commit), `{"context": "`+check+`", "state": "`+state+`"}`)
}

// settleAfter is settle as if some time had passed. Events keep the real time.
func (m team) settleAfter(passed time.Duration) projections.StoryView {
	m.fleet.Clock.Offset = passed
	defer func() { m.fleet.Clock.Offset = 0 }()
	return m.settle()
}

func TestWithNoCheckNamedTheWorkflowsDecide(t *testing.T) {
	for name, c := range map[string]struct {
		files    lanestest.Files
		settings []string
		want     projections.StoryState
	}{
		"one that runs is waited for":       {files: lanestest.Files{ci: "on: pull_request"}, want: projections.Active},
		"one that skips the base escalates": {files: lanestest.Files{ci: onlyToMain}, want: projections.Escalated},
		"unless workflows are ignored":      {lanestest.Files{ci: onlyToMain}, []string{"forge.ignore_workflows = true"}, projections.Landed},
		"those for other things do not count": {want: projections.Landed, files: lanestest.Files{
			ci: "on: {pull_request: {paths: ['docs/**']}}", ".github/workflows/deploy.yml": "on: {push: {branches: [main]}}", ".gitea/workflows/ci.yml": "on: push",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newReview(t, c.files, c.settings...)
			m.approve()
			assert.Equal(t, c.want, m.settle().State)
		})
	}
}

func TestChecksThatShowNoChangeEscalateUntilTheyEnd(t *testing.T) {
	m := newReview(t, lanestest.Files{"a": "1"}, "forge.checks = ['test']")
	m.approve()
	assert.Equal(t, projections.WaitChecks, m.settleAfter(29*time.Minute).Reason.Code)
	reason := m.settleAfter(31 * time.Minute).Reason
	assert.Equal(t, overdue, reason.Code)
	assert.Contains(t, reason.Message, "/pull/2 has waited 30m0s for test")

	m.report("test", "pending")
	assert.Equal(t, projections.WaitChecks, m.settle().Reason.Code)
	assert.Equal(t, overdue, m.settleAfter(31*time.Minute).Reason.Code)
	m.report("test", "success")
	assert.Equal(t, projections.Landed, m.settle().State)
}

func TestFixingTheWorkflowStartsItOnAnOpenPullRequest(t *testing.T) {
	for _, crashed := range []bool{false, true} {
		m := newReview(t, lanestest.Files{ci: onlyToMain})
		m.approve()
		m.report("licence-bot", "success")
		reason := m.settle().Reason
		require.Equal(t, overdue, reason.Code)
		assert.Contains(t, reason.Message, ci+" will not run")

		m.push(lanestest.Files{ci: "on: {pull_request: {branches: [main, landing]}}\njobs: {test: {}}"})
		if crashed { // It came between closing and reopening.
			m.forge.Do("bot", http.MethodPatch, "/pulls/2", `{"state": "closed"}`)
		}
		m.settle()
		assert.Equal(t, projections.WaitChecks, m.settle().Reason.Code, "another check is no substitute")
		history := m.forge.List("/issues/2/events")
		require.Len(t, history, 2)
		assert.Equal(t, "reopened", history[1]["event"])

		m.report("test", "success")
		assert.Equal(t, projections.Landed, m.settle().State)
	}
}

func TestAConflictIsNamedAsTheCauseOfAMissingCheck(t *testing.T) {
	m := newReview(t, lanestest.Files{ci: "on: pull_request"})
	m.push(lanestest.Files{"S-1.src": "taken"})
	assert.Contains(t, m.settleAfter(time.Hour).Reason.Message, "which conflicts with landing: cancel and resume")
}
