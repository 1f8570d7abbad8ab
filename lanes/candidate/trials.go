package candidate

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/machine"
)

const (
	// Garbled replaces a file's content to see whether the gate reads that file. It is not a valid
	// program, fixture or snapshot in any language, and fails if a shell runs it.
	Garbled = "\x01)}]\"'` garbled by Landfall to see whether this file is read\nexit 1\n"
	// maxTestList keeps $LANDFALL_TESTS within what a process can be given. Past it, the whole gate is run instead of gate.validate.
	maxTestList = 100 << 10
	// maxRedCommits bounds the earlier commits that are tried for a red.
	maxRedCommits = 3
)

// Command returns the trial of a command at the candidate. An empty command is the gate.
func (c *Candidate) Command(purpose events.Purpose, command string) machine.Trial {
	return machine.Trial{Purpose: purpose, Commit: c.commit, Base: c.base, Command: command}
}

// Trial returns the trial that answers one question about the candidate's tests.
func (c *Candidate) Trial(ctx context.Context, purpose events.Purpose) (machine.Trial, error) {
	tests := c.Tests()
	if purpose == events.ForCandidate {
		return c.validation(purpose, c.commit, "", tests), nil
	}
	if purpose == events.ForBuild {
		return machine.Trial{Purpose: purpose, Commit: c.base, Command: c.policy.Gate.Build}, nil
	}
	var garbled events.SHA
	if purpose == events.ForGarbledOnBase || purpose == events.ForGarbledCandidate {
		var err error
		if garbled, err = c.repo.WriteBlob(ctx, []byte(Garbled)); err != nil {
			return machine.Trial{}, err
		}
	}
	edits := map[string]gitexec.Entry{}
	for _, change := range c.tests {
		switch {
		case purpose == events.ForOldTests && existsBefore(change):
			edits[change.Path] = change.Old
		case garbled != "" && existsAfter(change) && change.New.Mode != gitexec.ModeSubmodule:
			edits[change.Path] = gitexec.Entry{Mode: change.New.Mode, SHA: garbled}
		default:
			edits[change.Path] = change.New
		}
	}
	code := c.base
	if purpose == events.ForOldTests || purpose == events.ForGarbledCandidate {
		code = c.commit
	}
	if purpose == events.ForOldTests {
		tests = c.OldTests()
	}
	tree, err := c.repo.EditTree(ctx, code, edits)
	t := c.validation(purpose, code, tree, tests)
	t.CheckBuild = purpose == events.ForTestsOnBase || purpose == events.ForOldTests
	return t, err
}

// TrialOf returns the trial that a handoff's recorded run was made for, so that it can be repeated.
func (c *Candidate) TrialOf(ctx context.Context, run events.CommandRun) (t machine.Trial, err error) {
	switch run.Purpose {
	case events.ForDone, events.ForBuild:
		t = machine.Trial{Purpose: run.Purpose, Commit: run.Commit, Command: run.Command}
	case events.ForRedCommit:
		t, err = c.redCommitTrial(ctx, run.Commit)
	default:
		t, err = c.Trial(ctx, run.Purpose)
	}
	t.Base = run.Base
	return t, err
}

// validation returns the trial that runs gate.validate on the given tests, or the whole gate if that is not possible.
func (c *Candidate) validation(purpose events.Purpose, commit, tree events.SHA, tests []string) machine.Trial {
	t := machine.Trial{Purpose: purpose, Commit: commit, Base: c.base, Tree: tree}
	if c.policy.Gate.Validate != "" && len(tests) > 0 && len(strings.Join(tests, "\n")) < maxTestList {
		t.Command, t.Tests = c.policy.Gate.Validate, tests
	}
	return t
}

// RedCommitTrials returns trials of the candidate's earlier commits that already have its final tests, oldest first.
// It leaves out merges: one can be red because of what it brought in, as after a lost race.
func (c *Candidate) RedCommitTrials(ctx context.Context) (trials []machine.Trial, err error) {
	commits, err := c.repo.Log(ctx, gitexec.LogOptions{From: c.base, To: c.commit})
	if err != nil {
		return nil, err
	}
	for _, commit := range slices.Backward(commits) {
		if len(commit.Parents) > 1 {
			continue
		}
		t, err := c.redCommitTrial(ctx, commit.SHA)
		if err != nil {
			return nil, err
		}
		since, err := c.repo.Changes(ctx, cmp.Or(t.Tree, commit.SHA), c.commit)
		if err != nil {
			return nil, err
		}
		if len(since) > 0 && !slices.ContainsFunc(since, c.isTest) {
			trials = append(trials, t)
		}
		if len(trials) == maxRedCommits {
			break
		}
	}
	return trials, nil
}

// redCommitTrial returns the trial that asks whether the candidate's tests build and fail at an earlier commit.
// A commit from before the base was merged into the work lacks the base's code and tests. The trial
// then uses the candidate's tree, with the commits between that one and the merge undone.
func (c *Candidate) redCommitTrial(ctx context.Context, commit events.SHA) (t machine.Trial, _ error) {
	t = c.validation(events.ForRedCommit, commit, "", c.Tests())
	t.CheckBuild = true
	if onBase, err := c.repo.IsKnownAncestor(ctx, c.base, commit); onBase || err != nil {
		return t, err
	}
	later, err := c.repo.Log(ctx, gitexec.LogOptions{From: commit, To: c.commit, FirstParent: true})
	slices.Reverse(later)
	merge := slices.IndexFunc(later, func(c gitexec.Commit) bool { return len(c.Parents) > 1 })
	if merge < 0 {
		return t, err
	}
	undone, err := c.repo.MergeSince(ctx, later[merge].Parents[0], c.commit, commit, nil)
	if err == nil {
		t.Tree, err = c.repo.TakeSide(ctx, undone, commit)
	}
	return t, err
}
