package gitexec

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/internal/crashpoint"
)

// sidePrefix starts the name of a side branch: landfall/aside-1/main stands in for main.
const sidePrefix = branchPrefix + "landfall/aside-"

func sideBranch(number int, base string) Ref {
	return Ref(fmt.Sprintf("%s%d/%s", sidePrefix, number, base))
}

func baseOfSide(ref Ref) (string, bool) {
	rest, isSide := strings.CutPrefix(string(ref), sidePrefix)
	_, base, ok := strings.Cut(rest, "/")
	return base, isSide && ok
}

func (ref Ref) short() string { return strings.TrimPrefix(string(ref), branchPrefix) }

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

// present is false for a checkout that was deleted or moved, or whose disk is not mounted.
func (w worktree) present() bool { return exists(filepath.Join(w.root, ".git")) }

// asideFrom returns the side branch that the checkout is on in place of branch.
func (w worktree) asideFrom(branch string) (Ref, bool) {
	head := w.head()
	base, ok := baseOfSide(head)
	return head, ok && base == branch
}

func (w worktree) rebasing(branch string) bool {
	return slices.ContainsFunc([]string{"rebase-merge/head-name", "rebase-apply/head-name", "rebase-merge/update-refs"},
		func(name string) bool {
			return slices.Contains(lines(readOptional(w.file(name))), string(Branch(branch)))
		})
}

// CheckoutStatus is how the operator's checkouts stand towards a branch.
type CheckoutStatus struct {
	Rebasing string         // the path of one that is rebasing the branch, which holds every Swap
	Behind   []SideCheckout // those that a landing left on a side branch
}

// An SideCheckout is a checkout on a side branch.
type SideCheckout struct{ Path, Branch string }

// CheckoutStatus can be polled: it reads a few small files, and does more only for a checkout that has
// switched to the branch just as it moved.
func (r *Repo) CheckoutStatus(ctx context.Context, branch string) (CheckoutStatus, error) {
	if r.anyArrived(branch) {
		if err := r.Recover(ctx, branch); err != nil {
			return CheckoutStatus{}, err
		}
	}
	if state := r.checkouts(branch); len(state.Behind) == 0 {
		return state, nil
	}
	// Every Swap has a checkout aside for a moment, which is not being left behind.
	brief, cancel := context.WithTimeout(ctx, headPatience)
	defer cancel()
	if lock, err := hold(brief, r.state("landing")); err == nil {
		defer release(lock)
	}
	return r.checkouts(branch), errors.WithStack(ctx.Err())
}

func (r *Repo) checkouts(branch string) CheckoutStatus {
	var state CheckoutStatus
	for _, w := range r.worktrees() {
		if w.rebasing(branch) {
			state.Rebasing = w.root
		}
		if side, ok := w.asideFrom(branch); ok && w.present() {
			state.Behind = append(state.Behind, SideCheckout{w.root, side.short()})
		}
	}
	return state
}

// A gitLock is one of git's own lock files, held by us. It is a second name for a token file beside
// it, so after a crash the shared inode proves whose it is.
type gitLock struct{ target, token string }

func (w worktree) gitLock(name string) gitLock {
	return gitLock{w.file(name), w.file("landfall-" + name + "-token")}
}

// take waits up to patience for the operator's lock to go.
func (l gitLock) take(content string, patience time.Duration) error {
	defer crashpoint.AroundCall("lock", filepath.Base(l.target))()
	l.drop()
	if err := createFile(l.token, 0o666, strings.NewReader(content)); err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(lockPoll) {
		err := os.Link(l.token, l.target+".lock")
		if errors.Is(err, fs.ErrExist) {
			if time.Now().Before(deadline) {
				continue
			}
			err = errors.WithHintf(errors.Newf("another git command holds %s.lock", l.target),
				"let that command finish; if none is running, remove %s.lock", l.target)
		}
		if err != nil {
			l.drop()
		}
		return errors.WithStack(err)
	}
}

// commit gives the target the lock's content.
func (l gitLock) commit() error {
	defer crashpoint.AroundCall("turn", filepath.Base(l.target))()
	token, err := os.OpenFile(l.token, os.O_WRONLY, 0)
	if err == nil {
		err = errors.Join(token.Sync(), token.Close()) // a power cut must not leave an empty HEAD
	}
	if err == nil {
		err = os.Rename(l.target+".lock", l.target)
	}
	return errors.WithStack(err)
}

// drop removes the lock if it is ours.
func (l gitLock) drop() {
	token := stampAt(l.token)
	if token == (stamp{}) {
		return
	}
	if stampAt(l.target+".lock").Inode == token.Inode {
		_ = os.Remove(l.target + ".lock")
	}
	_ = os.Remove(l.token)
}
