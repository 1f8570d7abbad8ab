package gitexec

import (
	"context"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// moveSubmodules checks out, in each submodule that the operator has initialised, the commit that the
// changes give it. One that stayed behind would look like an edit, which `git commit -a` would commit.
func (v *visit) moveSubmodules(ctx context.Context, changes []Change) error {
	for _, change := range changes {
		if change.Old.Mode != ModeSubmodule || change.New.Mode != ModeSubmodule || !exists(v.path(change.Path+"/.git")) {
			continue
		}
		if err := v.moveSubmodule(ctx, change); err != nil {
			return errors.WithHintf(mark(errors.Wrapf(err, "move submodule %s to %.12s", change.Path, change.New.SHA), errStays),
				"keep your work in %s, check that commit out there, then run `landfall sync`", change.Path)
		}
	}
	return nil
}

func (v *visit) moveSubmodule(ctx context.Context, link Change) error {
	hooks, err := v.submoduleHooks(ctx, v.path(link.Path))
	if err != nil {
		return err
	}
	where := call{dir: v.path(link.Path), held: v.lock, hooks: hooks}
	head, err := v.run(ctx, where, "rev-parse", "HEAD")
	switch at := events.SHA(strings.TrimSpace(head)); {
	case err != nil || at == link.New.SHA:
		return err
	case at != link.Old.SHA:
		return errors.Newf("it is at %.12s, a commit of your choosing", at)
	}
	if _, err := v.run(ctx, where, "cat-file", "-e", string(link.New.SHA)); err != nil {
		if _, err := v.run(v.stopping, where, "fetch", "--quiet", "--no-write-fetch-head"); err != nil {
			return err
		}
	}
	where.finishes = true
	_, err = v.run(ctx, where, "checkout", "--quiet", "--detach", "--no-overwrite-ignore", "--recurse-submodules", string(link.New.SHA))
	return err
}

// AbsentSubmodules returns the submodules among entries that stay empty in a copy, because no checkout has initialised them.
func (r *Repo) AbsentSubmodules(ctx context.Context, entries []Change) (absent []string, err error) {
	for _, entry := range entries {
		if entry.New.Mode != ModeSubmodule {
			continue
		}
		sub, err := r.submodule(ctx, entry.Path)
		if err != nil {
			return nil, err
		}
		if sub == nil {
			absent = append(absent, entry.Path)
		}
	}
	return absent, nil
}
