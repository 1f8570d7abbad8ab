// Package candidate reads a story's proposed commit from git: which files it changes, which of those are tests or
// protected, what is wrong with its text, and which trials would prove its tests. It runs no command itself.
package candidate

import (
	"context"
	"path"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/source"
	"landfall/projections"
	"landfall/projections/evidence"
)

// A Candidate is a commit with the changes that it makes to its base.
type Candidate struct {
	Changes      []gitexec.Change
	Base, Commit events.SHA

	repo   *gitexec.Repo
	policy *events.Policy
	// tests are the changes to test files, including deletions, and inline those to the tests in other files.
	tests, inline []gitexec.Change
	// code are the changes that need a test, unless they are protected.
	code []gitexec.Change
}

// Read compares a commit with its base.
func Read(ctx context.Context, repo *gitexec.Repo, p *events.Policy, base, commit events.SHA) (*Candidate, error) {
	changes, err := repo.Changes(ctx, base, commit)
	if err != nil {
		return nil, err
	}
	c := &Candidate{Changes: changes, Base: base, Commit: commit, repo: repo, policy: p}
	for _, change := range changes {
		if c.isTest(change.Path) {
			c.tests = append(c.tests, change)
		} else if !c.isUntested(change.Path) && !c.switchesUntestedFiles(ctx, change) {
			err = errors.CombineErrors(err, c.classify(ctx, change))
		}
	}
	return c, err
}

// switchesUntestedFiles reports whether a change only points a link at another file that needs no test. Some tools pin a
// version that way.
func (c *Candidate) switchesUntestedFiles(ctx context.Context, change gitexec.Change) bool {
	linksToUntested := func(entry gitexec.Entry) bool {
		if entry.Mode != gitexec.ModeSymlink {
			return false
		}
		target, err := c.repo.ReadBlob(ctx, entry.SHA, source.MaxSize)
		name := path.Join(path.Dir(change.Path), string(target))
		return err == nil && !path.IsAbs(string(target)) && filepath.IsLocal(name) && c.isUntested(name)
	}
	return linksToUntested(change.Old) && linksToUntested(change.New)
}

// classify notes whether a change to a file of code touches the code, the tests that are written in it, or only comments.
func (c *Candidate) classify(ctx context.Context, change gitexec.Change) error {
	file, readable, err := c.readSource(ctx, change)
	differs := source.Change{Code: true}
	if readable {
		differs = source.Compare(file)
	}
	// Adding a file, deleting it or changing its mode can alter a program whatever it holds.
	onlyTests := differs.InlineTests && !differs.Code
	if differs.Code || change.Old.Mode != change.New.Mode && !onlyTests {
		c.code = append(c.code, change)
	}
	if differs.InlineTests {
		c.inline = append(c.inline, change)
	}
	return err
}

// readSource returns both versions of a changed file, unless one is too large or is no regular file.
func (c *Candidate) readSource(ctx context.Context, change gitexec.Change) (_ source.File, readable bool, err error) {
	var versions [2][]byte
	for i, entry := range []gitexec.Entry{change.Old, change.New} {
		if entry.SHA == "" {
			continue
		}
		if entry.Mode != gitexec.ModeFile && entry.Mode != gitexec.ModeExecutable {
			return source.File{}, false, nil
		}
		content, err := c.repo.ReadBlob(ctx, entry.SHA, source.MaxSize)
		if errors.Is(err, gitexec.ErrTooLarge) {
			return source.File{}, false, nil
		} else if err != nil {
			return source.File{}, false, err
		}
		versions[i] = append([]byte{}, content...)
	}
	return source.File{Path: change.Path, Before: versions[0], After: versions[1]}, true, nil
}

// TestFiles returns the files whose tests or fixtures the candidate adds, changes or deletes.
func (c *Candidate) TestFiles() (files []evidence.TestFile) {
	for i, change := range slices.Concat(c.tests, c.inline) {
		files = append(files, evidence.TestFile{Path: change.Path, New: !existsBefore(change), Deleted: !existsAfter(change), Inline: i >= len(c.tests)})
	}
	return files
}

// Code returns the files whose code the candidate changes, other than these protected ones. Without any, it needs no test.
func (c *Candidate) Code(protected []string) (paths []string) {
	for _, change := range c.code {
		if !slices.Contains(protected, change.Path) {
			paths = append(paths, change.Path)
		}
	}
	return paths
}

// Mutants returns up to gate.mutants small wrong edits to the code that the candidate adds, outside these protected files.
func (c *Candidate) Mutants(ctx context.Context, protected []string) ([]events.Mutant, error) {
	// maxFiles bounds what is held in memory. A few mutants need no more.
	const maxFiles = 100
	var files []source.File
	for _, change := range c.code {
		if !existsAfter(change) || slices.Contains(protected, change.Path) || len(files) == maxFiles {
			continue
		}
		if file, readable, err := c.readSource(ctx, change); err != nil {
			return nil, err
		} else if readable {
			files = append(files, file)
		}
	}
	return source.Mutants(files, c.policy.Gate.Mutants), nil
}

func (c *Candidate) isTest(name string) bool {
	return projections.MatchesAny(c.policy.Gate.Tests, name)
}

func (c *Candidate) isUntested(name string) bool {
	return projections.MatchesAny(c.policy.Gate.Untested, name)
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
