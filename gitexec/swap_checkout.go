package gitexec

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/crashpoint"
)

// These are the files that we create in a checkout's git folder.
const (
	draftIndex  = "landfall-index"  // the index being prepared, while we hold the lock on the real one
	journalFile = "landfall-update" // present while files may be half updated
)

// errStaysBehind means that the operator's work keeps a checkout on its side branch.
var errStaysBehind = errors.New("the checkout cannot follow its branch yet")

// A checkoutUpdate brings one checkout from its side branch up to the branch. It exists only while we hold git's lock
// on that checkout's index.
type checkoutUpdate struct {
	lockedBranch
	worktree
	side    Ref
	at, tip events.SHA // at is the side branch's commit, and tip is the branch's
	// pending is set while the files have been updated but the draft index has not yet replaced the real one.
	pending *updateJournal
}

// returnCheckout does nothing unless the checkout is on a side branch. Then it calls catchUp to update the files,
// switches HEAD back to the branch, and deletes the side branch.
func (lb lockedBranch) returnCheckout(ctx context.Context, w worktree, catchUp func(*checkoutUpdate, context.Context) error) (err error) {
	cu := &checkoutUpdate{lockedBranch: lb, worktree: w}
	var aside bool
	cu.side, aside = w.sideBranchOf(lb.branch)
	if !aside || !w.present() {
		if _, other := baseOfSide(cu.side); !other {
			_ = os.Remove(w.file(journalFile)) // the operator has switched to another branch
		}
		return nil
	}
	index := w.gitLock("index")
	defer index.drop()
	defer cu.discardDraft()
	if err := index.take("held by landfall\n", indexLockTimeout); err != nil {
		return err
	}
	if err := cu.repair(ctx); err != nil {
		return err
	}
	if err := cu.readState(ctx); err != nil {
		return err
	}
	if err := catchUp(cu, ctx); err != nil {
		return err
	}
	switched, err := cu.switchBack(ctx)
	if !switched {
		return err
	}
	_ = os.Remove(w.file(journalFile))
	index.drop()
	return lb.updateRefs(ctx, refUpdate{ref: cu.side, from: cu.at})
}

// switchBack installs the draft index and switches HEAD to the branch. If the operator has committed or switched since
// the update began, it restores the files instead. If the branch has moved again, the checkout stays on its side
// branch.
func (cu *checkoutUpdate) switchBack(ctx context.Context) (switched bool, _ error) {
	err := cu.switchHead(ctx, cu.worktree, cu.side, Branch(cu.branch), func() error {
		if at, err := cu.Resolve(ctx, string(cu.side)); err != nil || at != cu.at {
			return errors.CombineErrors(err, errors.New("a commit was made in it meanwhile"))
		}
		if err := cu.installDraft(); err != nil {
			return err
		}
		if tip, err := cu.lockedBranch.tip(ctx); err != nil || tip != cu.tip {
			return errors.CombineErrors(err, ErrRefMoved)
		}
		return nil
	})
	switch {
	case err == nil:
		return true, nil
	case errors.Is(err, ErrRefMoved):
		return false, cu.repair(ctx)
	case cu.pending == nil:
		return false, errors.CombineErrors(err, cu.repair(ctx))
	}
	return false, errors.WithHint(errors.CombineErrors(err, cu.revert(ctx, *cu.pending)), "run `landfall sync`")
}

// revert undoes an update whose draft index was never installed.
func (cu *checkoutUpdate) revert(ctx context.Context, u updateJournal) error {
	if err := cu.undo(ctx, u); err != nil {
		return err
	}
	_ = os.Remove(cu.file(journalFile))
	back, err := cu.Changes(ctx, u.To, u.From)
	return errors.CombineErrors(err, cu.moveSubmodules(ctx, back))
}

// readState reads the commits of the side branch and the branch. It returns errStaysBehind if the checkout must not be
// touched now.
func (cu *checkoutUpdate) readState(ctx context.Context) (err error) {
	if verb := unfinishedOperation(cu.has); verb != "" {
		return errors.WithHint(errors.Wrapf(errStaysBehind, "a `git %s` is in progress", verb),
			"finish or abort it, then run `landfall sync`")
	}
	if cu.head() != cu.side {
		return mark(errSwitched, errStaysBehind)
	}
	if other := cu.readCheckoutStatus(cu.branch).Rebasing; other != "" {
		return errors.Wrapf(errStaysBehind, "%s is being rebased in %s", cu.branch, other)
	}
	if cu.at, err = cu.Resolve(ctx, string(cu.side)); err == nil {
		cu.tip, err = cu.lockedBranch.tip(ctx)
	}
	return err
}

// runOnDraft runs git in the checkout, with the draft index in place of the real one.
func (cu *checkoutUpdate) runOnDraft(ctx context.Context, input string, args ...string) (string, error) {
	inv := invocation{dir: cu.root, inherited: cu.lock, outlivesHost: true}.withInput(input).
		withEnv("GIT_DIR="+cu.gitDir, "GIT_WORK_TREE="+cu.root, "GIT_INDEX_FILE="+cu.file(draftIndex))
	return cu.run(ctx, inv, args...)
}

// newDraft makes the draft a hard link to the real index. A link keeps the modification time, which git compares with
// the entries' times to find racily clean files. Git never writes an index in place, so the real one is not changed.
func (cu *checkoutUpdate) newDraft() error {
	cu.discardDraft()
	if err := os.Link(cu.file("index"), cu.file(draftIndex)); !errors.Is(err, fs.ErrNotExist) {
		return errors.WithStack(err)
	}
	return nil
}

func (cu *checkoutUpdate) discardDraft() {
	_ = os.Remove(cu.file(draftIndex))
	_ = os.Remove(cu.file(draftIndex + ".lock"))
}

func (cu *checkoutUpdate) installDraft() error {
	if cu.pending == nil {
		return nil
	}
	defer crashpoint.AroundCall("install index")()
	err := os.Rename(cu.file(draftIndex), cu.file("index"))
	if err == nil {
		cu.pending = nil
	}
	return errors.WithStack(err)
}

func (cu *checkoutUpdate) path(name string) string { return filepath.Join(cu.root, name) }

// fastForward updates the files to the branch's tip. It returns errStaysBehind if the side branch has commits of its
// own, or the operator has touched a path that the update changes.
func (cu *checkoutUpdate) fastForward(ctx context.Context) error {
	if behind, err := cu.IsAncestor(ctx, cu.at, cu.tip); err != nil || !behind {
		return errors.CombineErrors(err, errors.Wrap(errStaysBehind, "it has commits of its own"))
	}
	changes, err := cu.Changes(ctx, cu.at, cu.tip)
	if err != nil || len(changes) == 0 {
		return err
	}
	// Check two cases that git does not: it would overwrite an ignored file, and restore a file that the operator has
	// deleted.
	sparse := exists(cu.file("info/sparse-checkout"))
	deleted := slices.ContainsFunc(changes, func(c Change) bool {
		return !sparse && c.Old.Mode != "" && c.New.Mode != "" && !exists(cu.path(c.Path))
	})
	if deleted || len(cu.obstacles(changes)) > 0 {
		return errStaysBehind
	}
	if err := cu.newDraft(); err != nil {
		return err
	}
	return cu.updateFiles(ctx, updateJournal{From: cu.at, To: cu.tip, Index: cu.tip})
}

// obstacles returns the files on disk that are in the way of a path that the changes add, and that the changes do not
// remove.
func (cu *checkoutUpdate) obstacles(changes []Change) []string {
	removed := map[uint64]bool{} // by inode, since the file system may ignore letter case
	for _, change := range changes {
		if change.New.Mode == "" {
			removed[lstat(cu.path(change.Path)).Inode] = true
		}
	}
	var found []string
	note := func(name string) {
		if s := lstat(cu.path(name)); s != (fileStat{}) && !s.Mode.IsDir() && !removed[s.Inode] {
			found = append(found, name)
		}
	}
	for _, change := range changes {
		if change.New.Mode == "" || change.Old.Mode != "" && change.Old.Mode != ModeSubmodule {
			continue
		}
		for dir := path.Dir(change.Path); dir != "."; dir = path.Dir(dir) {
			note(dir)
		}
		if change.New.Mode == ModeSubmodule {
			note(change.Path)
			continue
		}
		_ = filepath.WalkDir(cu.path(change.Path), func(name string, _ fs.DirEntry, _ error) error {
			note(strings.TrimPrefix(name, cu.root+"/"))
			return nil
		})
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// An updateJournal describes an update of a checkout's files. It is stored as JSON in journalFile before any file is
// touched, so that repair can finish or undo the update after a crash.
type updateJournal struct {
	At, Tip  events.SHA // the side branch's commit, and the commit that it is being updated to
	From, To events.SHA // the files before and after
	Index    events.SHA // the index after
	Before   []fileStat // the state before the update of each path that differs between From and To
}

// updateFiles changes the files and the draft index from the tree u.From to u.To. If it fails, it leaves the files as
// they were.
func (cu *checkoutUpdate) updateFiles(ctx context.Context, u updateJournal) error {
	changes, err := cu.Changes(ctx, u.From, u.To)
	if err != nil {
		return err
	}
	u.At, u.Tip = cu.at, cu.tip
	for _, change := range changes {
		u.Before = append(u.Before, lstat(cu.path(change.Path)))
	}
	journal, err := json.Marshal(u)
	if err == nil {
		err = os.WriteFile(cu.file(journalFile), journal, 0o600)
	}
	if err != nil {
		return errors.WithStack(err)
	}
	readTree := []string{"read-tree", "-m", "-u", string(u.From), string(u.To)}
	_, err = cu.runOnDraft(ctx, "", readTree...)
	if errorMentions(err, "not uptodate") {
		// The file's time may have changed without its content. Refresh the index and try again.
		if _, err = cu.runOnDraft(ctx, "", "update-index", "-q", "--ignore-submodules", "--refresh"); err == nil {
			_, err = cu.runOnDraft(ctx, "", readTree...)
		}
	}
	if err == nil {
		if err = cu.moveSubmodules(ctx, changes); err == nil {
			cu.pending = &u
			return nil
		}
		return errors.CombineErrors(err, cu.repair(ctx))
	}
	// Git checks every path before it writes any, so after these errors it has written nothing and there is nothing to
	// undo.
	if errorMentions(err, "not uptodate", "would be overwritten", "would be removed", "resolve your current index") {
		err = mark(err, errStaysBehind)
	} else if undoErr := cu.undo(ctx, u); undoErr != nil {
		return errors.CombineErrors(err, undoErr)
	}
	_ = os.Remove(cu.file(journalFile))
	return err
}
