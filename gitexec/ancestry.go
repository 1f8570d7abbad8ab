package gitexec

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// IsKnownAncestor is IsAncestor for an older commit that the repository may no longer have. It is then no ancestor.
func (r *Repo) IsKnownAncestor(ctx context.Context, old, commit events.SHA) (bool, error) {
	if _, err := r.Commit(ctx, old); errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return r.IsAncestor(ctx, old, commit)
}

// MergeBase returns the best common ancestor of two commits, or ErrNotFound.
func (r *Repo) MergeBase(ctx context.Context, a, b events.SHA) (events.SHA, error) {
	out, err := r.git(ctx, "merge-base", string(a), string(b))
	if exitCode(err) == 1 {
		return "", mark(errors.Newf("%s and %s have no history in common", a.Short(), b.Short()), ErrNotFound)
	}
	return events.SHA(strings.TrimSpace(out)), err
}

// CommitsSince returns the range of tip's commits that are newer than old. If tip does not descend from old, that is all of them.
func (r *Repo) CommitsSince(ctx context.Context, old, tip events.SHA) (LogOptions, error) {
	descends, err := r.IsKnownAncestor(ctx, old, tip)
	if !descends {
		old = ""
	}
	return LogOptions{From: old, To: tip}, err
}

// Unreachable returns those of some commits that are not in tip's history, including those that the repository lacks.
func (r *Repo) Unreachable(ctx context.Context, tip events.SHA, commits []events.SHA) (map[events.SHA]bool, error) {
	unreachable, wanted := map[events.SHA]bool{}, map[events.SHA]bool{}
	var input strings.Builder
	for _, sha := range commits {
		if _, err := r.Commit(ctx, sha); errors.Is(err, ErrNotFound) {
			unreachable[sha] = true
		} else if err != nil {
			return nil, err
		}
		wanted[sha] = true
		input.WriteString(string(sha) + "\n")
	}
	if len(wanted) == len(unreachable) {
		return unreachable, nil
	}
	out, err := r.run(ctx, r.inCheckout().withInput(input.String()), "rev-list", "--ignore-missing", "^"+string(tip), "--stdin")
	for _, sha := range lines(out) {
		if wanted[events.SHA(sha)] {
			unreachable[events.SHA(sha)] = true
		}
	}
	return unreachable, err
}

// IsShallow reports whether the repository's history has been cut, as by `git fetch --depth`.
func (r *Repo) IsShallow() bool { return r.shallowFile() != "" }

func (r *Repo) shallowFile() string { return readOptional(filepath.Join(r.CommonDir, "shallow")) }

// Paths returns the paths of changes.
func Paths(changes []Change) (paths []string) {
	for _, change := range changes {
		paths = append(paths, change.Path)
	}
	return paths
}
