package gitexec

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// moveSubmodules checks out the new commit in each changed submodule that the operator has initialised. A submodule
// left at its old commit would show as modified, and `git commit -a` would commit it.
func (cu *checkoutUpdate) moveSubmodules(ctx context.Context, changes []Change) error {
	for _, change := range changes {
		if change.Old.Mode != ModeSubmodule || change.New.Mode != ModeSubmodule || !exists(cu.path(change.Path+"/.git")) {
			continue
		}
		if err := cu.moveSubmodule(ctx, change); err != nil {
			return errors.WithHintf(mark(errors.Wrapf(err, "move submodule %s to %.12s", change.Path, change.New.SHA), errStaysBehind),
				"keep your work in %s, check that commit out there, then run `landfall sync`", change.Path)
		}
	}
	return nil
}

func (cu *checkoutUpdate) moveSubmodule(ctx context.Context, link Change) error {
	hooks, err := cu.submoduleHooks(ctx, cu.path(link.Path))
	if err != nil {
		return err
	}
	inv := invocation{dir: cu.path(link.Path), inherited: cu.lock, hooks: hooks}
	head, err := cu.run(ctx, inv, "rev-parse", "HEAD")
	switch at := events.SHA(strings.TrimSpace(head)); {
	case err != nil || at == link.New.SHA:
		return err
	case at != link.Old.SHA:
		return errors.Newf("you have checked out another commit there, %.12s", at)
	}
	if _, err := cu.run(ctx, inv, "cat-file", "-e", string(link.New.SHA)); err != nil {
		if _, err := cu.run(cu.callerCtx, inv, "fetch", "--quiet", "--no-write-fetch-head"); err != nil {
			return err
		}
	}
	inv.outlivesHost = true
	_, err = cu.run(ctx, inv, "checkout", "--quiet", "--detach", "--no-overwrite-ignore", "--recurse-submodules", string(link.New.SHA))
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

// submoduleTree returns the tree of a submodule's commit, read from the operator's clone of the submodule. If the
// operator has not initialised the submodule, the tree is empty, as in their own checkout. The URLs in .gitmodules are
// never contacted.
func (r *Repo) submoduleTree(ctx context.Context, name string, commit events.SHA) (*Repo, *treeNode, error) {
	sub, err := r.submodule(ctx, name)
	if err != nil || sub == nil {
		return r, &treeNode{}, err
	}
	tree, err := sub.treeOf(ctx, commit)
	if errors.Is(err, ErrNotFound) && validSHA(commit) {
		if _, err = sub.git(ctx, "fetch", "--quiet", "--no-write-fetch-head", "--no-recurse-submodules"); err == nil {
			tree, err = sub.treeOf(ctx, commit)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	f, err := sub.loadTree(ctx, tree)
	return sub, f, err
}

// submodule opens the operator's clone of a submodule, or returns nil if there is none.
func (r *Repo) submodule(ctx context.Context, name string) (*Repo, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if sub := r.submodules[name]; sub != nil {
		return sub, nil
	}
	for _, checkout := range append([]worktree{{root: r.Root}}, r.worktrees()...) {
		dir := filepath.Join(checkout.root, name)
		if real, _ := filepath.EvalSymlinks(dir); real != dir || !exists(filepath.Join(dir, ".git")) {
			continue
		}
		sub := &Repo{Root: dir, program: r.program, env: r.env, processes: r.processes}
		if err := sub.discover(ctx); err != nil {
			return nil, err
		}
		if r.submodules == nil {
			r.submodules = map[string]*Repo{}
		}
		r.submodules[name] = sub
		return sub, nil
	}
	return nil, nil
}
