package gitexec

import (
	"context"
	"encoding/json"
	"os"
	"path"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// maxSwitchTime is the longest that a `git switch` is assumed to take.
const maxSwitchTime = time.Minute

// A skippedCheckout records that the branch moved away from the commit From while a checkout was on another branch. It
// is stored as JSON in the state file "bypassed".
//
// `git switch` reads its target branch, writes the index and only then sets HEAD, and no lock covers all three steps.
// If the branch moves in between, the checkout ends up on the branch with a stale index, that of the commit before.
// That cannot be prevented, so every such move is recorded, and the checkout's index is checked if it arrives on the
// branch.
type skippedCheckout struct {
	GitDir string
	From   events.SHA
	At     time.Time
}

func (r *Repo) skippedCheckouts() (skipped []skippedCheckout) {
	// If the file is incomplete, the branch was never moved.
	_ = json.Unmarshal([]byte(readOptional(r.statePath("bypassed"))), &skipped)
	return skipped
}

func (lb lockedBranch) writeSkipped(skipped []skippedCheckout) error {
	data, err := json.Marshal(skipped)
	if err == nil {
		err = os.WriteFile(lb.statePath("bypassed"), data, 0o600)
	}
	return errors.WithStack(err)
}

// recordSkipped records each checkout that is not on a side branch. It is called just before the branch moves away from
// the commit from.
func (lb lockedBranch) recordSkipped(from events.SHA) error {
	earlier := lb.skippedCheckouts()
	skipped := earlier
	for _, w := range lb.worktrees() {
		if _, aside := w.sideBranchOf(lb.branch); !aside {
			skipped = append(skipped, skippedCheckout{w.gitDir, from, time.Now()})
		}
	}
	if len(skipped) == len(earlier) {
		return nil
	}
	return lb.writeSkipped(skipped)
}

// anySkippedOnBranch reports whether a skipped checkout is now on the branch.
func (r *Repo) anySkippedOnBranch(branch string) bool {
	return slices.ContainsFunc(r.skippedCheckouts(), func(b skippedCheckout) bool { return worktree{gitDir: b.GitDir}.head() == Branch(branch) })
}

// fixStaleIndexes moves each skipped checkout that has arrived with a stale index to a side branch, at the commit that
// its files really hold. From there it is updated like any other checkout.
func (lb lockedBranch) fixStaleIndexes(ctx context.Context) error {
	skipped := lb.skippedCheckouts()
	if len(skipped) == 0 {
		return nil
	}
	tip, err := lb.tip(ctx)
	if err != nil {
		return err
	}
	var waiting []skippedCheckout
	for _, w := range lb.worktrees() {
		arrived := w.head() == Branch(lb.branch)
		for _, b := range skipped {
			switch {
			case b.GitDir != w.gitDir:
			case !arrived && time.Since(b.At) < maxSwitchTime:
				waiting = append(waiting, b)
			case arrived && lb.hasStaleIndex(ctx, w, b, tip):
				if err := lb.moveToSideBranch(ctx, w, b.From, tip); err != nil {
					return err
				}
			}
		}
	}
	return lb.writeSkipped(waiting)
}

// hasStaleIndex reports whether the checkout's index lacks every change that has landed since it was skipped. An
// operator who has staged an undo of those landings has the same index, but has touched the files after HEAD was set,
// which tells the two cases apart.
func (lb lockedBranch) hasStaleIndex(ctx context.Context, w worktree, b skippedCheckout, tip events.SHA) bool {
	switched := lb.headWritten(ctx, w)
	landed, err := lb.Changes(ctx, b.From, tip)
	if err != nil || len(landed) == 0 || unfinishedOperation(w.has) != "" || switched.Sub(b.At) > maxSwitchTime {
		return false
	}
	out, err := lb.run(ctx, invocation{dir: w.root}.withEnv("GIT_DIR="+w.gitDir),
		"diff-index", "--cached", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", string(b.From), "--")
	differing := splitNUL(out)
	return err == nil && !slices.ContainsFunc(landed, func(c Change) bool {
		_, differs := slices.BinarySearch(differing, c.Path)
		return differs || w.lastTouched(c.Path) > switched.UnixNano()
	})
}

// lastTouched returns the modification time of a file. For a missing file it returns that of the nearest existing
// folder above it, which is the latest time at which the file can have been removed.
func (w worktree) lastTouched(name string) int64 {
	for name != "." && lstat(path.Join(w.root, name)) == (fileStat{}) {
		name = path.Dir(name)
	}
	return lstat(path.Join(w.root, name)).Modified
}
