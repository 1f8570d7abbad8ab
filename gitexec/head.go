package gitexec

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/internal/crashpoint"
)

// placeholderHead is what the file HEAD points to in a repository that does not store its refs as files.
const placeholderHead = branchPrefix + ".invalid"

// errSwitched means that HEAD was not on the expected branch, because the operator has switched branches.
var errSwitched = errors.New("its branch was switched")

// reftable returns the reftable that holds the checkout's HEAD, and false if the refs are stored as files.
func (w worktree) reftable() (reftable, bool) {
	return reftable(w.file("reftable")), exists(w.file("reftable/tables.list"))
}

// readHead returns the branch that is checked out, or "" if HEAD is detached.
func (w worktree) readHead() (Ref, error) {
	if stack, ok := w.reftable(); ok {
		head, err := stack.read("HEAD")
		return head.target, err
	}
	name, symbolic := strings.CutPrefix(strings.TrimSpace(readOptional(w.file("HEAD"))), "ref: ")
	switch {
	case name == placeholderHead:
		return "", errors.WithHint(errors.Newf("%s uses a ref storage that is not supported", w.gitDir),
			"make a clone whose `extensions.refStorage` is unset or `reftable`, and run landfall there")
	case symbolic:
		return Ref(name), nil
	}
	return "", nil
}

// head is readHead, but returns "" if HEAD cannot be read.
func (w worktree) head() Ref {
	head, _ := w.readHead()
	return head
}

// has reports whether the git folder has a file, or a ref such as REVERT_HEAD.
func (w worktree) has(name string) bool {
	if stack, ok := w.reftable(); ok && strings.HasSuffix(name, "_HEAD") {
		if ref, _ := stack.read(name); ref.exists {
			return true
		}
	}
	return exists(w.file(name))
}

// headWritten returns when HEAD was last written. For a reftable it may be up to a second late.
func (r *Repo) headWritten(ctx context.Context, w worktree) time.Time {
	stack, ok := w.reftable()
	if !ok {
		return time.Unix(0, lstat(w.file("HEAD")).Modified)
	}
	head, _ := stack.read("HEAD")
	out, _ := r.run(ctx, invocation{dir: w.root}.withEnv("GIT_DIR="+w.gitDir), "log", "--walk-reflogs", "-1", "--no-show-signature", "--date=unix", "--format=%gd", "HEAD", "--")
	var logged int64
	if _, err := fmt.Sscanf(out, "HEAD@{%d}", &logged); err == nil && head.written.Unix() > logged {
		return time.Unix(logged+1, 0)
	}
	return head.written
}

// switchHead changes HEAD from one branch to another, unless whileLocked returns an error. It touches neither the index
// nor the files. While whileLocked runs, no commit or switch in the checkout can complete. It must be quick and must
// write no ref, because all the refs of a reftable share one lock.
func (r *Repo) switchHead(ctx context.Context, w worktree, from, to Ref, whileLocked func() error) error {
	if _, ok := w.reftable(); ok {
		return r.switchHeadInReftable(ctx, w, from, to, whileLocked)
	}
	// Git before 2.46 cannot change a symbolic ref in a transaction, so we take HEAD.lock ourselves.
	lock := w.gitLock("HEAD")
	defer lock.drop()
	if err := lock.take("ref: "+string(to)+"\n", headLockTimeout); err != nil {
		return err
	}
	if w.head() != from {
		return errSwitched
	}
	if err := whileLocked(); err != nil {
		return err
	}
	return lock.commit()
}

// switchHeadInReftable is switchHead by a `git update-ref` transaction, which holds the lock between its prepare and
// its commit.
func (r *Repo) switchHeadInReftable(ctx context.Context, w worktree, from, to Ref, whileLocked func() error) error {
	defer crashpoint.AroundCall("turn", "HEAD")()
	updater := r.updater
	if w.gitDir != r.gitDir { // git can set only the HEAD of the checkout that it runs in
		updater = &batchProcess{repo: r, args: updater.args, outlivesHost: true, gitDir: w.gitDir}
		defer updater.close()
	}
	var veto error
	agreed := false
	transact := func() error {
		for _, request := range []string{
			"start\x00", fmt.Sprintf("option no-deref\x00symref-update HEAD\x00%s\x00ref\x00%s\x00prepare\x00", to, from),
		} {
			if _, err := updater.ask(request); err != nil {
				return err
			}
		}
		end := "commit\x00"
		veto = whileLocked()
		if veto != nil {
			end = "abort\x00"
		}
		agreed = veto == nil
		_, err := updater.ask(end)
		return err
	}
	err := retryIfKilled(ctx, func() error {
		err := r.withLockIntent(ctx, r.reftableLocks(w), func() error { return updater.doOnce(ctx, transact) })
		if agreed && w.head() == to {
			return nil // HEAD was switched, even if git was killed before it could say so
		}
		return err
	})
	if err != nil && w.head() != from {
		return errSwitched
	}
	return errors.CombineErrors(veto, err)
}
