package candidate

import (
	"context"
	"slices"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/machine"
	"landfall/projections/evidence"
)

// TrialOf returns the trial that a handoff's recorded run was made for, so that it can be repeated.
func (c *Candidate) TrialOf(ctx context.Context, run events.CommandRun) (t machine.Trial, err error) {
	if run.Purpose == events.ForDone || run.Purpose == events.ForBuild {
		return machine.Trial{Purpose: run.Purpose, Commit: run.Commit, Base: run.Base, Command: run.Command}, nil
	}
	if c.policy.Gate.Runner == "" {
		return c.trialWithoutRunners(ctx, run)
	}
	t, err = c.Trial(ctx, evidence.Request{Purpose: run.Purpose, Select: run.Selection, Only: run.Only})
	t.Base, t.NoHooks = run.Base, run.NoHooks
	return t, err
}

// trialWithoutRunners is TrialOf for a stored handoff whose policy has no gate.runner. Its runs do not name their
// selection, it knew no inline tests, and it ran the old tests beside the candidate's new test files.
func (c *Candidate) trialWithoutRunners(ctx context.Context, run events.CommandRun) (machine.Trial, error) {
	stored := *c
	stored.inline = nil
	if run.Purpose == events.ForOldTests {
		stored.tests = slices.DeleteFunc(slices.Clone(c.tests), func(change gitexec.Change) bool { return !existsBefore(change) })
	}
	request := evidence.Request{Purpose: run.Purpose}
	if run.Command != c.policy.Gate.Command {
		request.Select = pathsWhere(stored.tests, func(change gitexec.Change) bool { return existsAfter(change) || run.Purpose == events.ForOldTests })
	}
	t, err := stored.Trial(ctx, request)
	if t.Base = run.Base; err == nil && run.Purpose == events.ForRedCommit {
		t.Commit, t.CheckBuild = c.Base, true
		t.Tree, err = c.redCommitTree(ctx, run.Commit)
	}
	return t, err
}

// redCommitTree returns the tree in which the candidate's tests were run at one of its earlier commits. If the base was
// merged into the work after that commit, it is the candidate's tree with the commits between the two undone.
func (c *Candidate) redCommitTree(ctx context.Context, commit events.SHA) (events.SHA, error) {
	if onBase, err := c.repo.IsKnownAncestor(ctx, c.Base, commit); onBase || err != nil {
		return commit, err
	}
	later, err := c.repo.Log(ctx, gitexec.LogOptions{From: commit, To: c.Commit, FirstParent: true})
	slices.Reverse(later)
	merge := slices.IndexFunc(later, func(c gitexec.Commit) bool { return len(c.Parents) > 1 })
	if merge < 0 {
		return commit, err
	}
	undone, err := c.repo.MergeSince(ctx, later[merge].Parents[0], c.Commit, commit, nil)
	if err != nil {
		return "", err
	}
	return c.repo.TakeSide(ctx, undone, commit)
}
