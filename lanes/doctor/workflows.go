package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/internal/forge/workflow"
	"landfall/lanes/forgesync"
	"landfall/projections/wording"
)

// checkWorkflows warns if the checks that a story's pull request waits for will not come, or if it gets none.
func (d *doctor) checkWorkflows(ctx context.Context) (string, error) {
	p := d.policy
	if !p.Forge.PullRequests || p.Forge.IgnoreWorkflows && len(p.Forge.Checks) == 0 {
		return "", nil
	}
	client, err := d.fleet.Forge(ctx, p)
	if err != nil {
		return "", err
	}
	workflows, err := forgesync.ReadWorkflows(ctx, d.repo, client, d.tip)
	if err != nil || len(workflows.All) == 0 {
		return "", err
	}
	for _, check := range p.Forge.Checks {
		if err := d.checkRequiredCheck(workflows.All, check); err != nil {
			return "", err
		}
	}
	for _, w := range workflows.All {
		if w.Err != nil {
			return "", warning(errors.Wrapf(w.Err, "%s cannot be read", w.Path), "fix it, or remove it")
		}
	}
	running, skipping := workflows.ForStory(p, nil)
	switch {
	case len(p.Forge.Checks) == 0 && len(skipping) > 0:
		return "", warning(errors.Newf("%s will not run for pull requests to %s, so no story can land", wording.List(workflow.Paths(skipping)), p.Base),
			d.triggerFix()+", or name the checks that matter in forge.checks")
	case len(running) == 0:
		return "", warning(errors.Newf("no workflow runs for pull requests to %s", p.Base), d.triggerFix()+", unless another CI reports the checks")
	}
	return fmt.Sprintf("pull requests to %s start %s", p.Base, wording.List(workflow.Paths(running))), nil
}

// checkRequiredCheck warns if the workflows that report a check skip some or all stories. A check that no workflow
// reports may come from another CI.
func (d *doctor) checkRequiredCheck(all []workflow.Workflow, check string) error {
	pull := forgesync.StoryPull(d.policy, nil)
	sources := slices.DeleteFunc(slices.Clone(all), func(w workflow.Workflow) bool { return !w.Reports(check) })
	if len(sources) == 0 || slices.ContainsFunc(sources, func(w workflow.Workflow) bool { return w.RunsFor(pull) && !w.DependsOnPaths(pull) }) {
		return nil
	}
	if i := slices.IndexFunc(sources, func(w workflow.Workflow) bool { return w.RunsFor(pull) }); i >= 0 {
		return warning(errors.Newf("the check %s comes from %s, which runs only for some paths, so other stories cannot land", check, sources[i].Path),
			"remove its filter on paths, or take the check out of forge.checks")
	}
	return warning(errors.Newf("the check %s comes from %s, which does not run for pull requests to %s", check, sources[0].Path, d.policy.Base), d.triggerFix())
}

func (d *doctor) triggerFix() string {
	return fmt.Sprintf("have on.pull_request in the workflow include the branch %s and the type opened", d.policy.Base)
}
