package forgesync

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"landfall/events"
	"landfall/internal/forge"
	"landfall/internal/forge/workflow"
	"landfall/projections"
	"landfall/projections/wording"
)

// moveToBase is the advice for a candidate that needs the base's newer commits. A rejection would keep it where it is.
const moveToBase = "cancel and resume the story, which moves its work to the new base"

// readChecks fills in what seen says about checks: those that are not green, those that should have reported, and
// whether they are overdue.
func (s *Syncer) readChecks(ctx context.Context, client *forge.Client, task projections.PullTask, pull forge.Pull, seen *events.PullSeen) error {
	checks, err := client.Checks(ctx, seen.Commit)
	if err != nil {
		return err
	}
	workflows, err := s.workflowsFor(ctx, client, task)
	if err != nil {
		return err
	}
	seen.Pending, seen.Failed = checks.Pending, checks.Failed
	var never bool
	seen.Missing, never = s.missingChecks(checks, workflows, task.Writes)
	awaited, timeout := slices.Concat(seen.Pending, seen.Missing), s.policy.Forge.ChecksTimeout
	overdue := func(format string, args ...any) {
		seen.Overdue = &events.OverdueChecks{Message: fmt.Sprintf(format, args...), Workflows: workflows.digest}
	}
	switch {
	case never && !client.WorkflowSource().Merged:
		overdue("%s will not run on %s, because of a filter on branches: once that is fixed, %s", wording.List(seen.Missing), pull.URL, moveToBase)
	case never:
		overdue("%s will not run on %s, because of a filter on branches", wording.List(seen.Missing), pull.URL)
	case len(seen.Missing) > 0 && task.Overdue != nil && task.Overdue.Workflows != workflows.digest:
		seen.Restarting = true
	case len(awaited) == 0 || !task.WaitsForSameChecks(*seen) || s.fleet.Clock.Since(task.ChecksSince) < time.Duration(timeout):
	case len(seen.Missing) > 0 && pull.Conflicts:
		overdue("%s has not reported on %s, which conflicts with %s: %s", wording.List(seen.Missing), pull.URL, s.policy.Base, moveToBase)
	default:
		overdue("%s has waited %s for %s", pull.URL, timeout, wording.List(awaited))
	}
	return nil
}

// missingChecks returns the required checks that have not reported. With none required, a story must get the workflows
// that a person's pull request gets, so it returns those. Never is set if their triggers rule that out.
func (s *Syncer) missingChecks(checks forge.Checks, workflows Workflows, writes []string) (missing []string, never bool) {
	reported := checks.Reported()
	if settings := s.policy.Forge; len(settings.Checks) > 0 || settings.IgnoreWorkflows {
		for _, name := range settings.Checks {
			if !slices.Contains(reported, name) {
				missing = append(missing, name)
			}
		}
		return missing, false
	}
	running, skipping := workflows.ForStory(s.policy, writes)
	if len(skipping) > 0 {
		return workflow.Paths(skipping), true
	}
	return workflow.Paths(slices.DeleteFunc(running, func(w workflow.Workflow) bool { return w.HasReported(reported) })), false
}

// workflowsFor returns the workflows that the forge finds for a candidate. Those of its merge with the base are taken to
// be the base's, unless it changes any.
func (s *Syncer) workflowsFor(ctx context.Context, client *forge.Client, task projections.PullTask) (Workflows, error) {
	commit, source := s.fleet.Ledger.BaseCommit(), client.WorkflowSource()
	if !source.Merged || slices.ContainsFunc(task.Writes, func(file string) bool { return slices.Contains(source.Dirs, path.Dir(file)) }) {
		commit = task.Commit
	}
	if s.workflowsAt == commit {
		return s.workflows, nil
	}
	if err := s.fleet.Refs.On(s.policy.Remote).Fetch(ctx, commit); err != nil {
		return Workflows{}, err
	}
	workflows, err := ReadWorkflows(ctx, s.fleet.Repo, client, commit)
	if err == nil {
		s.workflows, s.workflowsAt = workflows, commit
	}
	return workflows, err
}
