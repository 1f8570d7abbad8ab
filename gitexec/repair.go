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

// repair settles an update that did not get as far as turning HEAD. If the new index went in, the
// side branch moves up to it; if not, the files go back. Either way the checkout is whole again.
func (v *visit) repair(ctx context.Context) error {
	var u update
	if json.Unmarshal([]byte(readOptional(v.file(journalFile))), &u) != nil {
		return nil //nolint:nilerr // none, or torn before any file was touched
	}
	at, err := v.Resolve(ctx, string(v.side))
	if err != nil {
		return err
	}
	if at == u.At { // otherwise the operator has committed since, and the files are theirs
		installed, err := v.indexHolds(ctx, u)
		if err == nil && installed {
			err = v.updateRefs(ctx, refUpdate{v.side, u.At, u.Tip})
		} else if err == nil {
			err = v.undo(ctx, u)
		}
		if err != nil {
			return err
		}
	}
	return errors.WithStack(os.Remove(v.file(journalFile)))
}

// indexHolds reports whether the real index has the update's result at every path that landed.
func (v *visit) indexHolds(ctx context.Context, u update) (bool, error) {
	landed, err := v.Changes(ctx, u.At, u.Tip)
	if err := errors.CombineErrors(err, v.newDraft()); err != nil {
		return false, err
	}
	out, err := v.draft(ctx, "", "diff-index", "--cached", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", string(u.Index), "--")
	differing := records(out)
	return !slices.ContainsFunc(landed, func(c Change) bool {
		_, differs := slices.BinarySearch(differing, c.Path)
		return differs
	}), err
}

// undo puts back the files that an update had removed, written or begun to write. Any other content
// is an edit that the operator has made since, and stays.
func (v *visit) undo(ctx context.Context, u update) error {
	changes, err := v.Changes(ctx, u.From, u.To)
	if err != nil || len(changes) != len(u.Before) {
		return err
	}
	var touched []Change
	for i, change := range changes {
		if stampAt(v.path(change.Path)) == u.Before[i] || change.Old.Mode == ModeSubmodule {
			continue
		}
		touched = append(touched, change)
		if v.wrote(ctx, change) {
			_ = os.Remove(v.path(change.Path))
		}
		for dir := change.Path; dir != "." && change.Old.Mode == ""; dir = path.Dir(dir) {
			if isDir(v.path(dir)) {
				_ = os.Remove(v.path(dir)) // only if empty
			}
		}
	}
	touched = slices.DeleteFunc(touched, func(c Change) bool {
		_, err := os.Lstat(v.path(c.Path))
		return c.Old.Mode == "" || !os.IsNotExist(err)
	})
	if len(touched) == 0 {
		return nil
	}
	for i := range touched {
		touched[i].New = touched[i].Old
	}
	v.discardDraft()
	if err := writeFiles(v.gitDir, map[string]string{draftIndex: v.encodeIndex(touched)}); err != nil {
		return err
	}
	_, err = v.draft(ctx, "", "checkout-index", "--all")
	return err
}

// wrote reports whether the file at a change's path is its new content, or the start of that.
func (v *visit) wrote(ctx context.Context, change Change) bool {
	blob, err := v.ReadBlob(ctx, change.New.SHA, maxWork)
	if err != nil {
		return false
	}
	if target, err := os.Readlink(v.path(change.Path)); err == nil {
		return target == string(blob)
	}
	if s := stampAt(v.path(change.Path)); s == (stamp{}) || !s.Mode.IsRegular() {
		return false
	}
	content, err := os.ReadFile(v.path(change.Path))
	if err != nil {
		return false
	}
	if strings.HasPrefix(string(blob), string(content)) {
		return true
	}
	converted, err := v.draft(ctx, "", "cat-file", "--filters", "--path="+change.Path, string(change.New.SHA))
	return err == nil && strings.HasPrefix(converted, string(content))
}
