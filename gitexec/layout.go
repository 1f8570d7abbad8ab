package gitexec

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
)

// A layout is a tree as files on disk. A submodule is a folder of plain files.
type layout struct {
	tracked  []Change         // the tree's own entries, in path order
	files    map[string]Entry // those and the submodules' files, without the submodules themselves
	folders  map[string]bool
	borrowed []string // the object folders of the submodules
}

func (r *Repo) layOut(ctx context.Context, tree SHA) (layout, error) {
	tracked, err := r.Changes(ctx, "", tree)
	if err != nil {
		return layout{}, err
	}
	l := layout{tracked: tracked, files: make(map[string]Entry, len(tracked)), folders: map[string]bool{}}
	err = l.add(ctx, r, "", tracked)
	return l, err
}

func (l *layout) add(ctx context.Context, repo *Repo, prefix string, entries []Change) error {
	for _, entry := range entries {
		name := prefix + entry.Path
		addParents(l.folders, name)
		if entry.New.Mode != ModeSubmodule {
			l.files[name] = entry.New
			continue
		}
		l.folders[name] = true
		if err := l.addSubmodule(ctx, repo, name, entry); err != nil {
			return errors.WithHint(errors.Wrapf(err, "submodule %s", name), "run `git submodule update --init --recursive`")
		}
	}
	return nil
}

// addSubmodule takes the files from the operator's clone of the submodule. One that the operator
// has not initialised stays empty, as in their own checkout: no URL in a tree is ever contacted.
func (l *layout) addSubmodule(ctx context.Context, parent *Repo, name string, link Change) error {
	sub, err := parent.submodule(ctx, link.Path)
	if err != nil || sub == nil {
		return err
	}
	entries, err := sub.Changes(ctx, "", link.New.SHA)
	if errors.Is(err, ErrNotFound) && link.New.SHA.valid() {
		if _, err = sub.git(ctx, "fetch", "--quiet", "--no-write-fetch-head", "--no-recurse-submodules"); err == nil {
			entries, err = sub.Changes(ctx, "", link.New.SHA)
		}
	}
	if err != nil {
		return err
	}
	l.borrowed = append(l.borrowed, quote(sub.objectDir()))
	return l.add(ctx, sub, name+"/", entries)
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

func (l layout) attributes() map[string]SHA {
	found := map[string]SHA{}
	for name, entry := range l.files {
		if path.Base(name) == attributesFile {
			found[name] = entry.SHA
		}
	}
	return found
}

// hasRoomFor reports whether a file can be added without displacing one of the layout's.
func (l layout) hasRoomFor(name string) bool {
	if l.folders[name] || slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return !validName(part) }) {
		return false
	}
	for ; name != "."; name = path.Dir(name) {
		if _, taken := l.files[name]; taken {
			return false
		}
	}
	return true
}
