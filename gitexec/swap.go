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
	// headPatience is how long we wait for HEAD.lock, which git holds only for an instant.
	headPatience = 2 * time.Second
	// indexPatience outlasts an editor's `git status`, but not a commit message being written.
	indexPatience = 50 * time.Millisecond
)

// A landing is the sole right, among all processes, to move a branch and the checkouts on it.
//
// A checkout that is on the branch never has an index that is behind it. So HEAD is turned to a side
// branch before the branch moves, and is turned back only after the index and files have caught up.
// A crash at any point leaves a checkout that is consistent, or one that repair makes so.
type landing struct {
	*Repo
	branch string
	lock   *os.File
	// stopping ends with the caller's context. It cancels only waits for a network.
	stopping context.Context
}

// land calls do after finishing what a killed process left. Once begun, it is not cancelled.
func (r *Repo) land(ctx context.Context, branch string, do func(context.Context, landing) error) error {
	if !Branch(branch).valid() {
		return errors.Newf("%q cannot be the name of a branch", branch)
	}
	lock, err := hold(ctx, r.state("landing"))
	if err != nil {
		return err
	}
	defer release(lock)
	if err := ctx.Err(); err != nil {
		return errors.WithStack(err)
	}
	for _, w := range r.worktrees() {
		w.gitLock("HEAD").drop()
		w.gitLock("index").drop()
	}
	ctx, l := context.WithoutCancel(ctx), landing{r, branch, lock, ctx}
	_ = l.catchLatecomers(ctx) // one that cannot be caught now stays noted
	return do(ctx, l)
}

// SwapBranch moves a branch from one commit to another, or returns ErrRefMoved or ErrRebasing. A checkout
// of the branch follows if that overwrites nothing of the operator's. Otherwise it stays on a side
// branch, which Checkouts reports, until a later Swap or Sync brings it back.
func (r *Repo) SwapBranch(ctx context.Context, branch string, from, to events.SHA) error {
	if err := r.mustExist(ctx, from, to); err != nil {
		return err
	}
	return r.land(ctx, branch, func(ctx context.Context, l landing) error {
		defer l.bringAllBack(ctx)
		return l.move(ctx, from, to)
	})
}

// Recover clears the locks of a killed process and finishes with the checkouts that it was moving.
// A checkout that cannot follow is no error here either.
func (r *Repo) Recover(ctx context.Context, branch string) error {
	r.sweepScratch()
	return r.land(ctx, branch, func(ctx context.Context, l landing) error {
		defer l.bringAllBack(ctx)
		return r.withIntent(ctx, r.refLocks(), func() error { return nil })
	})
}

func (l landing) tip(ctx context.Context) (events.SHA, error) {
	return l.Resolve(ctx, string(Branch(l.branch)))
}

// mayMove says why the branch cannot be moved from a commit.
func (l landing) mayMove(ctx context.Context, from events.SHA) error {
	if state := l.checkouts(l.branch); state.Rebasing != "" {
		return errors.WithHint(mark(errors.Newf("%s is being rebased in %s", l.branch, state.Rebasing), ErrRebasing),
			"finish with `git rebase --continue` or `git rebase --abort`")
	}
	tip, err := l.tip(ctx)
	if err == nil && tip != from {
		return mark(errors.Newf("%s has moved from %.12s to %.12s", l.branch, from, tip), ErrRefMoved)
	}
	return err
}

func (l landing) move(ctx context.Context, from, to events.SHA) error {
	if err := l.mayMove(ctx, from); err != nil || from == to {
		return err
	}
	for _, w := range l.worktrees() {
		head, err := w.readHead()
		if err != nil && w.present() {
			return err
		}
		if head == Branch(l.branch) {
			if err := l.stepAside(ctx, w, from, from); err != nil {
				return err
			}
		}
	}
	if err := l.noteBypasses(from); err != nil {
		return err
	}
	update := refUpdate{Branch(l.branch), from, to}
	err := l.withIntent(ctx, l.refLocks(update), func() error {
		// A rebase that began while we stepped aside has read the old tip.
		if err := l.mayMove(ctx, from); err != nil {
			return err
		}
		where := l.own()
		where.held, where.finishes = l.lock, true
		_, err := l.run(ctx, where, "update-ref", "-m", "landfall: land", string(update.ref), string(to), string(from))
		return err
	})
	if err == nil || errors.IsAny(err, ErrRefMoved, ErrRebasing) {
		return err
	}
	if tip, _ := l.tip(ctx); tip == to {
		return nil // git was killed just after it had finished
	}
	return errors.CombineErrors(l.mayMove(ctx, from), err)
}

// stepAside turns HEAD to a side branch at the commit that the checkout holds, if the branch is still at
// tip. A commit that is under way either got in first, and the swap is lost, or goes to the side branch.
func (l landing) stepAside(ctx context.Context, w worktree, at, tip events.SHA) error {
	side, err := l.freeSide(ctx, tip)
	if err != nil {
		return err
	}
	if err := l.updateRefs(ctx, refUpdate{ref: side, to: at}); err != nil {
		return err
	}
	err = l.turnHead(ctx, w, Branch(l.branch), side, func() error { return l.mayMove(ctx, tip) })
	if err == nil {
		return nil
	}
	if errors.Is(err, errSwitched) {
		err = l.mayMove(ctx, tip)
	}
	return errors.CombineErrors(err, l.updateRefs(ctx, refUpdate{ref: side, from: at}))
}

// freeSide names a side branch that nobody is on and that holds no commit of its own.
func (l landing) freeSide(ctx context.Context, tip events.SHA) (Ref, error) {
	for number := 1; ; number++ {
		side := sideBranch(number, l.branch)
		if slices.ContainsFunc(l.worktrees(), func(w worktree) bool { return w.head() == side || w.rebasing(side.short()) }) {
			continue
		}
		at, err := l.Resolve(ctx, string(side))
		if errors.Is(err, ErrNotFound) {
			return side, nil
		}
		if err != nil {
			return "", err
		}
		if spent, err := l.IsAncestor(ctx, at, tip); spent || err != nil {
			return side, err
		}
	}
}

// bringAllBack brings back the checkouts for which that is safe. No checkout's trouble holds a
// delivery: Checkouts shows one that stays, and Sync names the cause.
func (l landing) bringAllBack(ctx context.Context) {
	_ = l.catchLatecomers(ctx)
	for _, w := range l.worktrees() {
		_ = despiteKills(ctx, func() error { return l.visit(ctx, w, (*visit).fastForward) })
	}
}
