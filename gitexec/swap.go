package gitexec

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

const (
	// headLockTimeout is how long we wait for HEAD.lock, which git holds only for an instant.
	headLockTimeout = 2 * time.Second
	// indexLockTimeout is how long we wait for index.lock: long enough for an editor's `git status`, but not for a
	// commit whose message is being written.
	indexLockTimeout = 50 * time.Millisecond
)

// A lockedBranch is a branch while this process holds the lock, shared by all processes, for moving it and the
// checkouts that are on it.
//
// The invariant is that a checkout on the branch never has an index that is behind the branch; its next commit would
// otherwise undo the landing. So HEAD is switched to a side branch before the branch moves, and is switched back only
// after the index and the files have been updated. A crash at any point leaves a checkout that is consistent, or one
// that checkoutUpdate.repair makes consistent.
type lockedBranch struct {
	*Repo
	branch string
	lock   *os.File
	// callerCtx is the caller's context. Only network operations use it; local steps are not cancelled.
	callerCtx context.Context
}

// withBranchLock takes the lock, cleans up after any killed process, and calls do. Once it has the lock, it ignores the
// cancellation of ctx.
func (r *Repo) withBranchLock(ctx context.Context, branch string, do func(context.Context, lockedBranch) error) error {
	if !Branch(branch).valid() {
		return errors.Newf("%q cannot be the name of a branch", branch)
	}
	lock, err := lockFile(ctx, r.statePath("landing"))
	if err != nil {
		return err
	}
	defer unlockFile(lock)
	if err := ctx.Err(); err != nil {
		return errors.WithStack(err)
	}
	for _, w := range r.worktrees() {
		w.gitLock("HEAD").drop()
		w.gitLock("index").drop()
	}
	ctx, lb := context.WithoutCancel(ctx), lockedBranch{r, branch, lock, ctx}
	_ = lb.fixStaleIndexes(ctx) // a checkout that cannot be fixed now stays recorded for the next time
	return do(ctx, lb)
}

// SwapBranch moves a branch from one commit to another, or returns ErrRefMoved or ErrRebasing. A checkout of the branch
// is updated too, if that overwrites none of the operator's work. Otherwise it is left on a side branch, which
// CheckoutStatus reports, until a later SwapBranch or Sync brings it back.
func (r *Repo) SwapBranch(ctx context.Context, branch string, from, to events.SHA) error {
	if err := r.mustExist(ctx, from, to); err != nil {
		return err
	}
	return r.withBranchLock(ctx, branch, func(ctx context.Context, lb lockedBranch) error {
		defer lb.returnCheckouts(ctx)
		return lb.move(ctx, from, to)
	})
}

// Recover removes the locks of a killed process, and finishes updating the checkouts that it was moving. As with
// SwapBranch, it is not an error if a checkout has to stay on its side branch.
func (r *Repo) Recover(ctx context.Context, branch string) error {
	r.removeOldScratch()
	return r.withBranchLock(ctx, branch, func(ctx context.Context, lb lockedBranch) error {
		defer lb.returnCheckouts(ctx)
		return r.withLockIntent(ctx, r.refLocks(), func() error { return nil })
	})
}

func (lb lockedBranch) tip(ctx context.Context) (events.SHA, error) {
	return lb.Resolve(ctx, string(Branch(lb.branch)))
}

// checkMovable returns an error if the branch is being rebased, or is not at from.
func (lb lockedBranch) checkMovable(ctx context.Context, from events.SHA) error {
	if state := lb.readCheckoutStatus(lb.branch); state.Rebasing != "" {
		return errors.WithHint(mark(errors.Newf("%s is being rebased in %s", lb.branch, state.Rebasing), ErrRebasing),
			"finish with `git rebase --continue` or `git rebase --abort`")
	}
	tip, err := lb.tip(ctx)
	if err == nil && tip != from {
		return mark(errors.Newf("%s has moved from %.12s to %.12s", lb.branch, from, tip), ErrRefMoved)
	}
	return err
}

func (lb lockedBranch) move(ctx context.Context, from, to events.SHA) error {
	if err := lb.checkMovable(ctx, from); err != nil || from == to {
		return err
	}
	for _, w := range lb.worktrees() {
		head, err := w.readHead()
		if err != nil && w.present() {
			return err
		}
		if head == Branch(lb.branch) {
			if err := lb.moveToSideBranch(ctx, w, from, from); err != nil {
				return err
			}
		}
	}
	if err := lb.recordSkipped(from); err != nil {
		return err
	}
	update := refUpdate{Branch(lb.branch), from, to}
	err := lb.withLockIntent(ctx, lb.refLocks(update), func() error {
		// Check again: a rebase that began while we switched the checkouts has read the old tip.
		if err := lb.checkMovable(ctx, from); err != nil {
			return err
		}
		inv := lb.inCheckout()
		inv.inherited, inv.outlivesHost = lb.lock, true
		_, err := lb.run(ctx, inv, "update-ref", "-m", "landfall: land", string(update.ref), string(to), string(from))
		return err
	})
	if err == nil || errors.IsAny(err, ErrRefMoved, ErrRebasing) {
		return err
	}
	if tip, _ := lb.tip(ctx); tip == to {
		return nil // git was killed just after it had finished
	}
	return errors.CombineErrors(lb.checkMovable(ctx, from), err)
}

// moveToSideBranch creates a side branch at the commit at, which the checkout's files hold, and switches HEAD to it if
// the branch is still at tip. A concurrent commit by the operator either completes first, and then this returns
// ErrRefMoved, or goes on to the side branch.
func (lb lockedBranch) moveToSideBranch(ctx context.Context, w worktree, at, tip events.SHA) error {
	side, err := lb.unusedSideBranch(ctx, tip)
	if err != nil {
		return err
	}
	if err := lb.updateRefs(ctx, refUpdate{ref: side, to: at}); err != nil {
		return err
	}
	err = lb.switchHead(ctx, w, Branch(lb.branch), side, func() error { return lb.checkMovable(ctx, tip) })
	if err == nil {
		return nil
	}
	if errors.Is(err, errSwitched) {
		err = lb.checkMovable(ctx, tip)
	}
	return errors.CombineErrors(err, lb.updateRefs(ctx, refUpdate{ref: side, from: at}))
}

// unusedSideBranch returns the name of a side branch that no checkout is on, and that either does not exist or has no
// commit that tip lacks.
func (lb lockedBranch) unusedSideBranch(ctx context.Context, tip events.SHA) (Ref, error) {
	for number := 1; ; number++ {
		side := sideBranch(number, lb.branch)
		if slices.ContainsFunc(lb.worktrees(), func(w worktree) bool { return w.head() == side || w.rebasing(side.short()) }) {
			continue
		}
		at, err := lb.Resolve(ctx, string(side))
		if errors.Is(err, ErrNotFound) {
			return side, nil
		}
		if err != nil {
			return "", err
		}
		if spent, err := lb.IsAncestor(ctx, at, tip); spent || err != nil {
			return side, err
		}
	}
}

// returnCheckouts brings each checkout back from its side branch, if that is safe. It ignores errors, because a problem
// in a checkout must not fail a landing. CheckoutStatus reports a checkout that stays behind, and Sync returns the
// cause.
func (lb lockedBranch) returnCheckouts(ctx context.Context) {
	_ = lb.fixStaleIndexes(ctx)
	for _, w := range lb.worktrees() {
		_ = retryIfKilled(ctx, func() error { return lb.returnCheckout(ctx, w, (*checkoutUpdate).fastForward) })
	}
}
