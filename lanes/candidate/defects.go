package candidate

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/proc"
	"landfall/projections"
	"landfall/projections/wording"
)

// MaxDiff bounds the diff of one candidate.
const MaxDiff = 32 << 20

// StaticDefects returns what can be seen to be wrong without running anything: with the commit's history, its changed files
// and their added lines. Conflicts are the files that the worker was given to resolve.
func (c *Candidate) StaticDefects(ctx context.Context, conflicts []string, masker *proc.Masker) (defects []string, err error) {
	switch descends, err := c.repo.IsKnownAncestor(ctx, c.Base, c.Commit); {
	case err != nil:
		return nil, err
	case !descends:
		return []string{"the work does not descend from its base " + c.Base.Short() + ": do not rewrite or leave the commits that you were given"}, nil
	case len(c.Changes) == 0:
		return []string{"no commit changes anything: the story needs a change to the repository, other than to the board"}, nil
	}
	writes := gitexec.Paths(c.Changes)
	for _, check := range c.policy.Done {
		if check.Changed != "" && !slices.ContainsFunc(writes, func(path string) bool { return projections.MatchesAny([]string{check.Changed}, path) }) {
			defects = append(defects, "the definition of done needs a change to a file that matches "+check.Changed)
		}
	}
	for _, change := range c.Changes {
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
	patch, err := c.repo.Diff(ctx, c.Base, c.Commit, MaxDiff)
	if err != nil {
		return nil, err
	}
	if patch.Truncated {
		return append(defects, fmt.Sprintf("the diff is larger than %d MiB, which is more than can be checked: leave generated files out", MaxDiff>>20)), nil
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
				defects = append(defects, masker.String(fmt.Sprintf("the definition of done forbids added lines that match %s, and %s has: %s",
					check.Absent, file.Path, wording.FirstLine(file.Added[i]))))
				break
			}
		}
	}
	return defects, nil
}

// gainedMarkers reports whether a file has conflict markers that its first version lacked. A file that began with them is a fixture or an example.
func (c *Candidate) gainedMarkers(ctx context.Context, change gitexec.Change) (bool, error) {
	if !c.repo.HasConflictMarkers(ctx, c.Commit, change.Path) {
		return false, nil
	}
	first := c.Base
	if !existsBefore(change) {
		writes, err := c.repo.Log(ctx, gitexec.LogOptions{From: first, To: c.Commit, Path: change.Path})
		if len(writes) == 0 || err != nil {
			return false, err
		}
		first = writes[len(writes)-1].SHA
	}
	return !c.repo.HasConflictMarkers(ctx, first, change.Path), nil
}
