package lanes

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/projections"
	"landfall/projections/wording"
)

const (
	// maxDiff bounds the diff of one candidate.
	maxDiff = 32 << 20
	// maxTestList keeps $LANDFALL_TESTS within what a process can be given. Past it, the whole gate validates.
	maxTestList = 100 << 10
	// garble is no valid program, fixture or snapshot in any language, and fails if a shell runs it.
	garble = "\x01)}]\"'` garbled by Landfall to see whether this file is read\nexit 1\n"
)

// A candidate is a commit with its write set, as git shows it.
type candidate struct {
	*Machine
	base, commit events.SHA
	changes      []gitexec.Change
	// tests are the changes to test files, deletions among them.
	tests []gitexec.Change
}

func (m *Machine) candidate(ctx context.Context, base, commit events.SHA) (*candidate, error) {
	changes, err := m.Repo.Changes(ctx, base, commit)
	c := &candidate{Machine: m, base: base, commit: commit, changes: changes}
	for _, change := range changes {
		if c.isTest(change) {
			c.tests = append(c.tests, change)
		}
	}
	return c, err
}

func (c *candidate) isTest(change gitexec.Change) bool {
	return projections.MatchesAny(c.policy.Gate.Tests, change.Path)
}

func anyChange(gitexec.Change) bool     { return true }
func present(c gitexec.Change) bool     { return c.New.SHA != "" }
func preexisting(c gitexec.Change) bool { return c.Old.SHA != "" }

func pathsOf(changes []gitexec.Change, wanted func(gitexec.Change) bool) (paths []string) {
	for _, change := range changes {
		if wanted(change) {
			paths = append(paths, change.Path)
		}
	}
	return paths
}

// needsNoTest reports whether every write is a test, or of a kind that no test is asked for.
func (c *candidate) needsNoTest() bool {
	return !slices.ContainsFunc(c.changes, func(change gitexec.Change) bool {
		return !c.isTest(change) && !projections.MatchesAny(c.policy.Gate.Untested, change.Path)
	})
}

// validation returns the trial that validates a commit, or a tree that stands in for its own.
func (c *candidate) validation(purpose events.Purpose, commit events.SHA, tree events.SHA, tests []string) trial {
	t := trial{purpose: purpose, commit: commit, base: c.base, tree: tree}
	if c.policy.Gate.Validate != "" && len(tests) > 0 && len(strings.Join(tests, "\n")) < maxTestList {
		t.command, t.tests = c.policy.Gate.Validate, tests
	}
	return t
}

// command returns the trial of a command at the candidate.
func (c *candidate) command(purpose events.Purpose, command string) trial {
	return trial{purpose: purpose, commit: c.commit, base: c.base, command: command}
}

// trial returns the run that answers one question about the candidate's tests.
func (c *candidate) trial(ctx context.Context, purpose events.Purpose) (trial, error) {
	tests := pathsOf(c.tests, present)
	if purpose == events.ForCandidate {
		return c.validation(purpose, c.commit, "", tests), nil
	}
	if purpose == events.ForBuild {
		return trial{purpose: purpose, commit: c.base, command: c.policy.Gate.Build}, nil
	}
	var garbled events.SHA
	if purpose == events.ForGarbledOnBase || purpose == events.ForGarbledCandidate {
		var err error
		if garbled, err = c.Repo.WriteBlob(ctx, []byte(garble)); err != nil {
			return trial{}, err
		}
	}
	edits := map[string]gitexec.Entry{}
	for _, change := range c.tests {
		switch {
		case purpose == events.ForOldTests && preexisting(change):
			edits[change.Path] = change.Old
		case garbled != "" && present(change) && change.New.Mode != gitexec.ModeSubmodule:
			edits[change.Path] = gitexec.Entry{Mode: change.New.Mode, SHA: garbled}
		default:
			edits[change.Path] = change.New
		}
	}
	under := c.base
	if purpose == events.ForOldTests || purpose == events.ForGarbledCandidate {
		under = c.commit
	}
	if purpose == events.ForOldTests {
		tests = pathsOf(c.tests, preexisting)
	}
	tree, err := c.Repo.EditTree(ctx, under, edits)
	t := c.validation(purpose, under, tree, tests)
	t.askBuild = purpose == events.ForTestsOnBase || purpose == events.ForOldTests
	return t, err
}

// redCommit returns the trial that asks whether the candidate's tests build and fail at an earlier commit.
// One from before the base was merged into the work lacks the base's code and tests, so the
// candidate stands in for it, with the commits between that one and the merge undone.
func (c *candidate) redCommit(ctx context.Context, commit events.SHA) (t trial, _ error) {
	t = c.validation(events.ForRedCommit, commit, "", pathsOf(c.tests, present))
	t.askBuild = true
	if onBase, err := c.Follows(ctx, c.base, commit); onBase || err != nil {
		return t, err
	}
	later, err := c.Repo.Log(ctx, gitexec.LogOptions{From: commit, To: c.commit, FirstParent: true})
	slices.Reverse(later)
	merge := slices.IndexFunc(later, func(c gitexec.Commit) bool { return len(c.Parents) > 1 })
	if merge < 0 {
		return t, err
	}
	undone, err := c.Repo.MergeSince(ctx, later[merge].Parents[0], c.commit, commit, nil)
	if err == nil {
		t.tree, err = c.Repo.TakeSide(ctx, undone, commit)
	}
	return t, err
}

// redCommits returns the trials of the candidate's earlier commits that have the same tests, oldest first.
// A merge is not among them: it is red for what it brought in, as after a lost race.
func (c *candidate) redCommits(ctx context.Context) (trials []trial, err error) {
	const most = 3
	commits, err := c.Repo.Log(ctx, gitexec.LogOptions{From: c.base, To: c.commit})
	if err != nil {
		return nil, err
	}
	for _, commit := range slices.Backward(commits) {
		if len(commit.Parents) > 1 {
			continue
		}
		t, err := c.redCommit(ctx, commit.SHA)
		if err != nil {
			return nil, err
		}
		since, err := c.Repo.Changes(ctx, cmp.Or(t.tree, commit.SHA), c.commit)
		if err != nil {
			return nil, err
		}
		if len(since) > 0 && !slices.ContainsFunc(since, c.isTest) {
			trials = append(trials, t)
		}
		if len(trials) == most {
			break
		}
	}
	return trials, nil
}

// gainedMarkers reports whether a file has conflict markers that its first version lacked. One that began with them is a fixture or an example.
func (c *candidate) gainedMarkers(ctx context.Context, change gitexec.Change) (bool, error) {
	first := c.base
	if !c.Repo.HasConflictMarkers(ctx, c.commit, change.Path) {
		return false, nil
	}
	if !preexisting(change) {
		writes, err := c.Repo.Log(ctx, gitexec.LogOptions{From: first, To: c.commit, Path: change.Path})
		if len(writes) == 0 || err != nil {
			return false, err
		}
		first = writes[len(writes)-1].SHA
	}
	return !c.Repo.HasConflictMarkers(ctx, first, change.Path), nil
}

// textDefects returns what is wrong with the write set and its added lines:
// conflict markers that were left in, and the definition of done.
func (c *candidate) textDefects(ctx context.Context, conflicts []string) (defects []string, err error) {
	writes := pathsOf(c.changes, anyChange)
	for _, check := range c.policy.Done {
		if check.Changed != "" && !slices.ContainsFunc(writes, func(path string) bool { return projections.MatchesAny([]string{check.Changed}, path) }) {
			defects = append(defects, "the definition of done needs a change to a file that matches "+check.Changed)
		}
	}
	for _, change := range c.changes {
		if slices.Contains(conflicts, change.Path) {
			continue
		}
		if marked, err := c.gainedMarkers(ctx, change); err != nil {
			return nil, err
		} else if marked {
			defects = append(defects, change.Path+" has conflict markers: resolve them. If they are meant, indent them, or put them in a new file whose first commit has them")
		}
	}
	if len(conflicts) == 0 && !slices.ContainsFunc(c.policy.Done, func(check events.DoneCheck) bool { return check.Absent != "" }) {
		return defects, nil
	}
	patch, err := c.Repo.Diff(ctx, c.base, c.commit, maxDiff)
	if err != nil {
		return nil, err
	}
	if patch.Truncated {
		return append(defects, fmt.Sprintf("the diff is larger than %d MiB, which is more than can be checked: leave generated files out", maxDiff>>20)), nil
	}
	for _, file := range patch.Files {
		if slices.Contains(conflicts, file.Path) && slices.ContainsFunc(file.Added, gitexec.IsConflictMarker) {
			defects = append(defects, file.Path+" still has conflict markers: resolve them")
		}
	}
	for _, check := range c.policy.Done {
		if check.Absent == "" {
			continue
		}
		pattern, err := regexp.Compile(check.Absent)
		if err != nil {
			return nil, errors.WithStack(err)
		}
		for _, file := range patch.Files {
			if i := slices.IndexFunc(file.Added, pattern.MatchString); i >= 0 {
				defects = append(defects, c.masker.String(fmt.Sprintf("the definition of done forbids added lines that match %s, and %s has: %s",
					check.Absent, file.Path, wording.FirstLine(file.Added[i]))))
				break
			}
		}
	}
	return defects, nil
}
