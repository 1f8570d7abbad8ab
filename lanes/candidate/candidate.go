// Package candidate reads a story's proposed commit from git: which files it changes, which of those are tests or
// protected, what is wrong with its text, and which trials would prove its tests. It runs no command itself.
package candidate

import (
	"context"
	"slices"

	"landfall/events"
	"landfall/gitexec"
	"landfall/projections"
)

// A Candidate is a commit with the changes that it makes to its base.
type Candidate struct {
	Changes []gitexec.Change

	repo         *gitexec.Repo
	policy       *events.Policy
	base, commit events.SHA
	// tests are the changes to test files, including deletions.
	tests []gitexec.Change
}

// Read compares a commit with its base.
func Read(ctx context.Context, repo *gitexec.Repo, p *events.Policy, base, commit events.SHA) (*Candidate, error) {
	changes, err := repo.Changes(ctx, base, commit)
	c := &Candidate{Changes: changes, repo: repo, policy: p, base: base, commit: commit}
	for _, change := range changes {
		if c.isTest(change) {
			c.tests = append(c.tests, change)
		}
	}
	return c, err
}

// Tests returns the test files that the candidate adds or changes.
func (c *Candidate) Tests() []string { return pathsWhere(c.tests, existsAfter) }

// OldTests returns the base's test files that the candidate changes or deletes.
func (c *Candidate) OldTests() []string { return pathsWhere(c.tests, existsBefore) }

// AllTestsAreNew reports whether the base lacks every file of Tests.
func (c *Candidate) AllTestsAreNew() bool {
	return !slices.ContainsFunc(c.tests, func(change gitexec.Change) bool { return existsBefore(change) && existsAfter(change) })
}

// NeedsNoTest reports whether every changed file is a test, or matches gate.untested.
func (c *Candidate) NeedsNoTest() bool {
	return !slices.ContainsFunc(c.Changes, func(change gitexec.Change) bool {
		return !c.isTest(change) && !projections.MatchesAny(c.policy.Gate.Untested, change.Path)
	})
}

func (c *Candidate) isTest(change gitexec.Change) bool {
	return projections.MatchesAny(c.policy.Gate.Tests, change.Path)
}

func existsAfter(c gitexec.Change) bool  { return c.New.SHA != "" }
func existsBefore(c gitexec.Change) bool { return c.Old.SHA != "" }

func pathsWhere(changes []gitexec.Change, wanted func(gitexec.Change) bool) (paths []string) {
	for _, change := range changes {
		if wanted(change) {
			paths = append(paths, change.Path)
		}
	}
	return paths
}
