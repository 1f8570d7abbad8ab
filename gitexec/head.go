package gitexec

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/internal/crashpoint"
)

// placeholderHead is what the file HEAD names where refs are not kept in files.
const placeholderHead = branchPrefix + ".invalid"

// errSwitched means that HEAD is not on the branch that it was to be turned from.
var errSwitched = errors.New("its branch was switched")

// reftable returns the stack that holds the checkout's HEAD, if it has one.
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
		return "", errors.WithHint(errors.Newf("%s keeps its refs in another place, which is not supported", w.gitDir),
			"make a clone whose `extensions.refStorage` is unset or `reftable`, and run landfall there")
	case symbolic:
		return Ref(name), nil
	}
	return "", nil
}

// head is readHead for those to whom a HEAD that cannot be read is on no branch.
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
		return time.Unix(0, stampAt(w.file("HEAD")).Modified)
	}
	head, _ := stack.read("HEAD")
	out, _ := r.run(ctx, call{dir: w.root}.with("GIT_DIR="+w.gitDir), "log", "--walk-reflogs", "-1", "--no-show-signature", "--date=unix", "--format=%gd", "HEAD", "--")
	var logged int64
	if _, err := fmt.Sscanf(out, "HEAD@{%d}", &logged); err == nil && head.written.Unix() > logged {
		return time.Unix(logged+1, 0)
	}
	return head.written
}

// turnHead points HEAD from one branch at another, if whileLocked agrees. While that runs, no commit or
// switch in the checkout can complete. It must be brief and write no ref: in a reftable, all refs share the lock.
func (r *Repo) turnHead(ctx context.Context, w worktree, from, to Ref, whileLocked func() error) error {
	if _, ok := w.reftable(); ok {
		return r.turnHeadByGit(ctx, w, from, to, whileLocked)
	}
	// Before 2.46, git cannot change a symbolic ref in a transaction.
	lock := w.gitLock("HEAD")
	defer lock.drop()
	if err := lock.take("ref: "+string(to)+"\n", headPatience); err != nil {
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

func (r *Repo) turnHeadByGit(ctx context.Context, w worktree, from, to Ref, whileLocked func() error) error {
	defer crashpoint.AroundCall("turn", "HEAD")()
	updater := r.updater
	if w.gitDir != r.gitDir { // git lets nobody set another checkout's HEAD
		updater = &server{repo: r, args: updater.args, finishes: true, gitDir: w.gitDir}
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
		if veto = whileLocked(); veto != nil {
			end = "abort\x00"
		}
		agreed = veto == nil
		_, err := updater.ask(end)
		return err
	}
	err := despiteKills(ctx, func() error {
		err := r.withIntent(ctx, r.reftableLocks(w), func() error { return updater.doOnce(ctx, transact) })
		if agreed && w.head() == to {
			return nil // even if git was killed just after it had finished
		}
		return err
	})
	if err != nil && w.head() != from {
		return errSwitched
	}
	return errors.CombineErrors(veto, err)
}
