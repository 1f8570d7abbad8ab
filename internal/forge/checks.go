package forge

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/cockroachdb/errors"
	"github.com/google/go-github/v93/github"

	"landfall/events"
	"landfall/internal/truncate"
)

// Checks are the names of the check runs and statuses that have reported on a commit. Each list is sorted.
type Checks struct{ Passed, Pending, Failed []string }

// Reported returns the names of all the checks.
func (c Checks) Reported() []string { return slices.Concat(c.Passed, c.Pending, c.Failed) }

// Checks reads a commit's checks.
func (c *Client) Checks(ctx context.Context, commit events.SHA) (checks Checks, err error) {
	// The result is in the state on GitHub, and in the status on Gitea. Both list only the latest of each context.
	type status struct{ Context, State, Status string }
	statuses, err := listIn(ctx, c, "/commits/"+string(commit)+"/status", nil,
		func(page struct{ Statuses []status }) ([]status, bool) { return page.Statuses, true })
	if err != nil {
		return checks, err
	}
	runs, err := c.dialect.checkRuns(ctx, commit)
	if err == nil {
		runs, err = c.latestRuns(ctx, commit, runs)
	}
	for _, run := range runs {
		statuses = append(statuses, status{Context: run.GetName(), State: cmp.Or(run.GetConclusion(), "pending")})
	}
	slices.SortFunc(statuses, func(a, b status) int { return cmp.Compare(a.Context, b.Context) })
	for _, s := range statuses {
		switch name := truncate.Bytes(s.Context, maxTitle); cmp.Or(s.State, s.Status) {
		case "success", "neutral", "skipped":
			checks.Passed = append(checks.Passed, name)
		case "pending":
			checks.Pending = append(checks.Pending, name)
		default:
			checks.Failed = append(checks.Failed, name)
		}
	}
	return checks, err
}

// A WorkflowSource says where a forge finds the workflows for a pull request.
type WorkflowSource struct {
	// Dirs are the folders that it looks in. It uses the first that has any.
	Dirs []string
	// Merged is set if it looks in the merge of the head and the base, and not in the head.
	Merged bool
}

// WorkflowSource returns where the forge finds workflows.
func (c *Client) WorkflowSource() WorkflowSource { return c.dialect.workflowSource() }

// latestRuns keeps the newest run of each check. GitHub's own filter does that only within one check suite, and each run
// of a workflow is a new suite. Jobs of two workflows are different checks, even if they have one name.
func (c *Client) latestRuns(ctx context.Context, commit events.SHA, runs []*github.CheckRun) ([]*github.CheckRun, error) {
	if latest := newestOfEach(runs, func(*github.CheckRun) int64 { return 0 }); len(latest) == len(runs) {
		return latest, nil
	}
	started, err := listIn(ctx, c, "/actions/runs", url.Values{"head_sha": {string(commit)}},
		func(page github.WorkflowRuns) ([]*github.WorkflowRun, bool) { return page.WorkflowRuns, true })
	if fault := new(events.Fault); errors.As(err, &fault) && fault.Kind == events.FaultDenied {
		// The token may not read workflows' runs, so only a run that never came to a result gives way to a newer one.
		return newestOfEach(runs, func(run *github.CheckRun) int64 {
			if slices.Contains([]string{"failure", "timed_out", "action_required", ""}, run.GetConclusion()) {
				return run.GetCheckSuite().GetID()
			}
			return 0
		}), nil
	}
	workflowOf := map[int64]int64{}
	for _, run := range started {
		workflowOf[run.GetCheckSuiteID()] = run.GetWorkflowID()
	}
	return newestOfEach(runs, func(run *github.CheckRun) int64 { return workflowOf[run.GetCheckSuite().GetID()] }), err
}

// newestOfEach keeps the newest run of each name, app and group.
func newestOfEach(runs []*github.CheckRun, groupOf func(*github.CheckRun) int64) []*github.CheckRun {
	type check struct {
		app, group int64
		name       string
	}
	latest := map[check]*github.CheckRun{}
	for _, run := range runs {
		if key := (check{run.GetApp().GetID(), groupOf(run), run.GetName()}); run.GetID() >= latest[key].GetID() {
			latest[key] = run
		}
	}
	return slices.Collect(maps.Values(latest))
}
