package gitexec

import (
	"context"
	"encoding/json"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
)

// repair finishes or undoes an update that stopped before HEAD was switched back. If the new index was installed, it
// moves the side branch up to match. If not, it restores the files. Either way the checkout is consistent again.
func (cu *checkoutUpdate) repair(ctx context.Context) error {
	var u updateJournal
	if json.Unmarshal([]byte(readOptional(cu.file(journalFile))), &u) != nil {
		return nil //nolint:nilerr // none, or torn before any file was touched
	}
	at, err := cu.Resolve(ctx, string(cu.side))
	if err != nil {
		return err
	}
	if at == u.At { // otherwise the operator has committed since, and the files are theirs
		installed, err := cu.indexHolds(ctx, u)
		if err == nil && installed {
			err = cu.updateRefs(ctx, refUpdate{cu.side, u.At, u.Tip})
		} else if err == nil {
			err = cu.undo(ctx, u)
		}
		if err != nil {
			return err
		}
	}
	return errors.WithStack(os.Remove(cu.file(journalFile)))
}

// indexHolds reports whether the real index has the update's result at every path that the landing changed.
func (cu *checkoutUpdate) indexHolds(ctx context.Context, u updateJournal) (bool, error) {
	landed, err := cu.Changes(ctx, u.At, u.Tip)
	if err := errors.CombineErrors(err, cu.newDraft()); err != nil {
		return false, err
	}
	out, err := cu.runOnDraft(ctx, "", "diff-index", "--cached", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", string(u.Index), "--")
	differing := splitNUL(out)
	return !slices.ContainsFunc(landed, func(c Change) bool {
		_, differs := slices.BinarySearch(differing, c.Path)
		return differs
	}), err
}

// undo restores the files that an update removed, wrote or began to write. A file with any other content has been
// edited by the operator since, and is left alone.
func (cu *checkoutUpdate) undo(ctx context.Context, u updateJournal) error {
	changes, err := cu.Changes(ctx, u.From, u.To)
	if err != nil || len(changes) != len(u.Before) {
		return err
	}
	var touched []Change
	for i, change := range changes {
		if lstat(cu.path(change.Path)) == u.Before[i] || change.Old.Mode == ModeSubmodule {
			continue
		}
		touched = append(touched, change)
		if cu.hasNewContent(ctx, change) {
			_ = os.Remove(cu.path(change.Path))
		}
		for dir := change.Path; dir != "." && change.Old.Mode == ""; dir = path.Dir(dir) {
			if isDir(cu.path(dir)) {
				_ = os.Remove(cu.path(dir)) // only if empty
			}
		}
	}
	touched = slices.DeleteFunc(touched, func(c Change) bool {
		_, err := os.Lstat(cu.path(c.Path))
		return c.Old.Mode == "" || !os.IsNotExist(err)
	})
	if len(touched) == 0 {
		return nil
	}
	for i := range touched {
		touched[i].New = touched[i].Old
	}
	cu.discardDraft()
	if err := writeFiles(cu.gitDir, map[string]string{draftIndex: cu.encodeIndex(touched)}); err != nil {
		return err
	}
	_, err = cu.runOnDraft(ctx, "", "checkout-index", "--all")
	return err
}

// hasNewContent reports whether the file at a change's path holds the new content or a prefix of it, which means that
// the update wrote it.
func (cu *checkoutUpdate) hasNewContent(ctx context.Context, change Change) bool {
	blob, err := cu.ReadBlob(ctx, change.New.SHA, maxWorkBytes)
	if err != nil {
		return false
	}
	if target, err := os.Readlink(cu.path(change.Path)); err == nil {
		return target == string(blob)
	}
	if s := lstat(cu.path(change.Path)); s == (fileStat{}) || !s.Mode.IsRegular() {
		return false
	}
	content, err := os.ReadFile(cu.path(change.Path))
	if err != nil {
		return false
	}
	if strings.HasPrefix(string(blob), string(content)) {
		return true
	}
	converted, err := cu.runOnDraft(ctx, "", "cat-file", "--filters", "--path="+change.Path, string(change.New.SHA))
	return err == nil && strings.HasPrefix(converted, string(content))
}
