package gitexec

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
)

// sidePrefix starts the name of a side branch. A side branch, such as landfall/aside-1/main for main, is where a
// checkout waits at its old commit while the real branch moves (see lockedBranch).
const sidePrefix = branchPrefix + "landfall/aside-"

func sideBranch(number int, base string) Ref {
	return Ref(fmt.Sprintf("%s%d/%s", sidePrefix, number, base))
}

func baseOfSide(ref Ref) (string, bool) {
	rest, isSide := strings.CutPrefix(string(ref), sidePrefix)
	_, base, ok := strings.Cut(rest, "/")
	return base, isSide && ok
}

// A worktree is one of the operator's checkouts.
type worktree struct {
	root   string
	gitDir string
}

func (r *Repo) worktrees() []worktree {
	var found []worktree
	switch {
	case r.gitDir == r.CommonDir:
		found = append(found, worktree{r.Root, r.CommonDir})
	case exists(filepath.Join(r.CommonDir, "index")): // a bare repository has none
		found = append(found, worktree{filepath.Dir(r.CommonDir), r.CommonDir})
	}
	entries, _ := os.ReadDir(filepath.Join(r.CommonDir, "worktrees"))
	for _, entry := range entries {
		gitDir := filepath.Join(r.CommonDir, "worktrees", entry.Name())
		link := strings.TrimSuffix(readOptional(filepath.Join(gitDir, "gitdir")), "\n")
		found = append(found, worktree{filepath.Dir(absolute(gitDir, link)), gitDir})
	}
	return found
}

func (w worktree) file(name string) string { return filepath.Join(w.gitDir, name) }

// present reports whether the checkout is on disk. It is not if it was deleted or moved, or its disk is not mounted.
func (w worktree) present() bool { return exists(filepath.Join(w.root, ".git")) }

// sideBranchOf returns the branch that is checked out, and whether it is a side branch of branch.
func (w worktree) sideBranchOf(branch string) (Ref, bool) {
	head := w.head()
	base, ok := baseOfSide(head)
	return head, ok && base == branch
}

func (w worktree) rebasing(branch string) bool {
	return slices.Contains(w.rebasedBranches(), string(Branch(branch)))
}

// rebasedBranches returns the lines of the files in which a rebase names the refs that it will move.
func (w worktree) rebasedBranches() (refs []string) {
	for _, name := range []string{"rebase-merge/head-name", "rebase-apply/head-name", "rebase-merge/update-refs"} {
		refs = append(refs, lines(readOptional(w.file(name)))...)
	}
	return refs
}

// A CheckoutStatus lists the operator's checkouts that block a branch or lag behind it.
type CheckoutStatus struct {
	Rebasing string         // the path of a checkout that is rebasing the branch, which blocks SwapBranch
	Behind   []SideCheckout // the checkouts that a landing left on a side branch
}

// A SideCheckout is a checkout that is on a side branch.
type SideCheckout struct{ Path, Branch string }

// CheckoutStatus returns the state of the operator's checkouts for a branch. It is cheap enough to poll: it reads a few
// small files, and does more only for a checkout that switched to the branch just as the branch moved.
func (r *Repo) CheckoutStatus(ctx context.Context, branch string) (CheckoutStatus, error) {
	if r.anySkippedOnBranch(branch) {
		if err := r.Recover(ctx, branch); err != nil {
			return CheckoutStatus{}, err
		}
	}
	if state := r.readCheckoutStatus(branch); len(state.Behind) == 0 {
		return state, nil
	}
	// Every SwapBranch puts a checkout on a side branch for a moment. Wait for it to finish, so that this is not
	// reported.
	brief, cancel := context.WithTimeout(ctx, headLockTimeout)
	defer cancel()
	if lock, err := lockFile(brief, r.statePath("landing")); err == nil {
		defer unlockFile(lock)
	}
	return r.readCheckoutStatus(branch), errors.WithStack(ctx.Err())
}

func (r *Repo) readCheckoutStatus(branch string) CheckoutStatus {
	var state CheckoutStatus
	for _, w := range r.worktrees() {
		if w.rebasing(branch) {
			state.Rebasing = w.root
		}
		if side, ok := w.sideBranchOf(branch); ok && w.present() {
			state.Behind = append(state.Behind, SideCheckout{w.root, side.short()})
		}
	}
	return state
}

// Worktrees returns the top folder of each of the operator's checkouts.
func (r *Repo) Worktrees() (roots []string) {
	for _, w := range r.worktrees() {
		roots = append(roots, w.root)
	}
	return roots
}
