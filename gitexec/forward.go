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

// Our files in a checkout's git folder.
const (
	draftIndex  = "landfall-index"  // the index being prepared, while we hold the lock on the real one
	journalFile = "landfall-update" // present while files may be half updated
)

// errStays means that the operator's work keeps a checkout on its side branch.
var errStays = errors.New("the checkout cannot follow its branch yet")

// A visit is work on a checkout that is on a side branch, under git's lock on its index.
type visit struct {
	landing
	worktree
	side    Ref
	at, tip events.SHA // of the side branch, and of the branch
	// pending is an update that the files have had, and whose index is still the draft.
	pending *update
}

// visit calls catchUp if the checkout is on a side branch, and then turns HEAD back to the branch.
func (l landing) visit(ctx context.Context, w worktree, catchUp func(*visit, context.Context) error) (err error) {
	v := &visit{landing: l, worktree: w}
	var aside bool
	if v.side, aside = w.asideFrom(l.branch); !aside || !w.present() {
		if _, other := baseOfSide(v.side); !other {
			_ = os.Remove(w.file(journalFile)) // the operator has moved on
		}
		return nil
	}
	index := w.gitLock("index")
	defer index.drop()
	defer v.discardDraft()
	if err := index.take("held by landfall\n", indexPatience); err != nil {
		return err
	}
	if err := v.repair(ctx); err != nil {
		return err
	}
	if err := v.look(ctx); err != nil {
		return err
	}
	if err := catchUp(v, ctx); err != nil {
		return err
	}
	if turned, err := v.turnBack(ctx); !turned {
		return err
	}
	_ = os.Remove(w.file(journalFile))
	index.drop()
	return l.updateRefs(ctx, refUpdate{ref: v.side, from: v.at})
}

// turnBack installs the draft index and turns HEAD to the branch. If the operator has committed or switched
// since the visit began, it puts the files back instead. If the branch has moved on, the checkout stays aside.
func (v *visit) turnBack(ctx context.Context) (turned bool, _ error) {
	err := v.turnHead(ctx, v.worktree, v.side, Branch(v.branch), func() error {
		if at, err := v.Resolve(ctx, string(v.side)); err != nil || at != v.at {
			return errors.CombineErrors(err, errors.New("a commit was made in it meanwhile"))
		}
		if err := v.installDraft(); err != nil {
			return err
		}
		if tip, err := v.landing.tip(ctx); err != nil || tip != v.tip {
			return errors.CombineErrors(err, ErrRefMoved)
		}
		return nil
	})
	switch {
	case err == nil:
		return true, nil
	case errors.Is(err, ErrRefMoved):
		return false, v.repair(ctx)
	case v.pending == nil:
		return false, errors.CombineErrors(err, v.repair(ctx))
	}
	return false, errors.WithHint(errors.CombineErrors(err, v.revert(ctx, *v.pending)), "run `landfall sync`")
}

// revert takes back an update whose index was never installed.
func (v *visit) revert(ctx context.Context, u update) error {
	if err := v.undo(ctx, u); err != nil {
		return err
	}
	_ = os.Remove(v.file(journalFile))
	back, err := v.Changes(ctx, u.To, u.From)
	return errors.CombineErrors(err, v.moveSubmodules(ctx, back))
}

// look reads both branches, and says why the checkout must be left alone, if it must.
func (v *visit) look(ctx context.Context) (err error) {
	if verb := unfinishedOperation(v.has); verb != "" {
		return errors.WithHint(errors.Wrapf(errStays, "a `git %s` is in progress", verb),
			"finish or abort it, then run `landfall sync`")
	}
	if v.head() != v.side {
		return mark(errSwitched, errStays)
	}
	if other := v.checkouts(v.branch).Rebasing; other != "" {
		return errors.Wrapf(errStays, "%s is being rebased in %s", v.branch, other)
	}
	if v.at, err = v.Resolve(ctx, string(v.side)); err == nil {
		v.tip, err = v.landing.tip(ctx)
	}
	return err
}

// draft runs git in the checkout, on the draft index.
func (v *visit) draft(ctx context.Context, input string, args ...string) (string, error) {
	where := call{dir: v.root, held: v.lock, finishes: true}.feed(input).
		with("GIT_DIR="+v.gitDir, "GIT_WORK_TREE="+v.root, "GIT_INDEX_FILE="+v.file(draftIndex))
	return v.run(ctx, where, args...)
}

// newDraft starts from the real index. A link keeps its time, by which git judges its entries; git
// never writes an index in place.
func (v *visit) newDraft() error {
	v.discardDraft()
	if err := os.Link(v.file("index"), v.file(draftIndex)); !errors.Is(err, fs.ErrNotExist) {
		return errors.WithStack(err)
	}
	return nil
}

func (v *visit) discardDraft() {
	_ = os.Remove(v.file(draftIndex))
	_ = os.Remove(v.file(draftIndex + ".lock"))
}

func (v *visit) installDraft() error {
	if v.pending == nil {
		return nil
	}
	defer crashpoint.AroundCall("install index")()
	err := os.Rename(v.file(draftIndex), v.file("index"))
	if err == nil {
		v.pending = nil
	}
	return errors.WithStack(err)
}

func (v *visit) path(name string) string { return filepath.Join(v.root, name) }

// fastForward catches up only if the operator has touched nothing that differs.
func (v *visit) fastForward(ctx context.Context) error {
	if behind, err := v.IsAncestor(ctx, v.at, v.tip); err != nil || !behind {
		return errors.CombineErrors(err, errors.Wrap(errStays, "it has commits of its own"))
	}
	changes, err := v.Changes(ctx, v.at, v.tip)
	if err != nil || len(changes) == 0 {
		return err
	}
	// Git would overwrite an ignored file, and bring back one that the operator has deleted.
	sparse := exists(v.file("info/sparse-checkout"))
	deleted := slices.ContainsFunc(changes, func(c Change) bool {
		return !sparse && c.Old.Mode != "" && c.New.Mode != "" && !exists(v.path(c.Path))
	})
	if deleted || len(v.obstacles(changes)) > 0 {
		return errStays
	}
	if err := v.newDraft(); err != nil {
		return err
	}
	return v.updateFiles(ctx, update{From: v.at, To: v.tip, Index: v.tip})
}

// obstacles returns the files that are where the changes add one, and that the changes do not remove.
func (v *visit) obstacles(changes []Change) []string {
	removed := map[uint64]bool{} // by inode, since the file system may ignore letter case
	for _, change := range changes {
		if change.New.Mode == "" {
			removed[stampAt(v.path(change.Path)).Inode] = true
		}
	}
	var found []string
	note := func(name string) {
		if s := stampAt(v.path(name)); s != (stamp{}) && !s.Mode.IsDir() && !removed[s.Inode] {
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
		_ = filepath.WalkDir(v.path(change.Path), func(name string, _ fs.DirEntry, _ error) error {
			note(strings.TrimPrefix(name, v.root+"/"))
			return nil
		})
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// An update is the journal of a change to a checkout's files.
type update struct {
	At, Tip  events.SHA // the side branch, and the commit that it is catching up with
	From, To events.SHA // the files before and after
	Index    events.SHA // the index after
	Before   []stamp    // of each path that differs between From and To
}

// updateFiles turns the files and the draft index from one tree to another, or changes nothing.
func (v *visit) updateFiles(ctx context.Context, u update) error {
	changes, err := v.Changes(ctx, u.From, u.To)
	if err != nil {
		return err
	}
	u.At, u.Tip = v.at, v.tip
	for _, change := range changes {
		u.Before = append(u.Before, stampAt(v.path(change.Path)))
	}
	journal, err := json.Marshal(u)
	if err == nil {
		err = os.WriteFile(v.file(journalFile), journal, 0o600)
	}
	if err != nil {
		return errors.WithStack(err)
	}
	readTree := []string{"read-tree", "-m", "-u", string(u.From), string(u.To)}
	_, err = v.draft(ctx, "", readTree...)
	if says(err, "not uptodate") {
		// The file may only have been touched.
		if _, err = v.draft(ctx, "", "update-index", "-q", "--ignore-submodules", "--refresh"); err == nil {
			_, err = v.draft(ctx, "", readTree...)
		}
	}
	if err == nil {
		if err = v.moveSubmodules(ctx, changes); err == nil {
			v.pending = &u
			return nil
		}
		return errors.CombineErrors(err, v.repair(ctx))
	}
	// Git checks every path before it writes one, so after a collision any difference is the operator's.
	if says(err, "not uptodate", "would be overwritten", "would be removed", "resolve your current index") {
		err = mark(err, errStays)
	} else if undoErr := v.undo(ctx, u); undoErr != nil {
		return errors.CombineErrors(err, undoErr)
	}
	_ = os.Remove(v.file(journalFile))
	return err
}
