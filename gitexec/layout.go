package gitexec

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// A folder is a tree with all the trees below it. It never changes, so the
// folders that two commits have in common are read and checked once.
type folder struct {
	sha     events.SHA
	entries []treeEntry
	subs    []*folder // at the index of each entry that is a tree
	// files counts the entries of an index, and paths and depth are what the limits bound.
	files, paths, depth int
	// attributes stands for the attribute files in it and below it. It is empty if there are none.
	attributes string
}

// folder returns a tree as a folder. It refuses one that git could not safely check out.
func (r *Repo) folder(ctx context.Context, tree events.SHA) (*folder, error) {
	return r.folderAt(ctx, tree, 0)
}

// topFolder is folder for a commit or a tree.
func (r *Repo) topFolder(ctx context.Context, treeish events.SHA) (*folder, error) {
	tree, err := r.treeOf(ctx, treeish)
	if err != nil {
		return nil, err
	}
	return r.folder(ctx, tree)
}

func (r *Repo) folderAt(ctx context.Context, tree events.SHA, level int) (*folder, error) {
	if f, ok := r.folders.get(tree); ok {
		return f, nil
	}
	entries, err := r.tree(ctx, tree)
	if err != nil {
		return nil, err
	}
	f := &folder{sha: tree, entries: entries, subs: make([]*folder, len(entries)), paths: len(entries)}
	for i, entry := range entries {
		switch {
		case !validName(entry.name):
			return nil, forbiddenPath(entry.name)
		case entry.Mode != modeTree:
			if f.files++; entry.name == attributesFile {
				f.attributes += string(entry.SHA)
			}
			continue
		case level >= maxDepth:
			return nil, treeTooLarge()
		}
		sub, err := r.folderAt(ctx, entry.SHA, level+1)
		if err != nil {
			return nil, err
		}
		f.subs[i], f.files, f.paths, f.depth = sub, f.files+sub.files, f.paths+sub.paths, max(f.depth, sub.depth+1)
		if f.paths > maxPaths || f.depth > maxDepth {
			return nil, treeTooLarge()
		}
		if sub.attributes != "" {
			f.attributes += entry.name + "/" + sub.attributes
		}
	}
	if f.attributes != "" {
		id, _ := r.format.id(blobType, 0, strings.NewReader(f.attributes)) // only to keep it short
		f.attributes = string(id)
	}
	// A reset visits every folder below this one, and so should find them all.
	const pathCost = 128
	r.folders.reserve(versions * pathCost * f.paths)
	r.folders.put(tree, f, pathCost*len(entries))
	return f, nil
}

// hasRoomFor reports whether a file can be added without displacing one of the folder's.
func (f *folder) hasRoomFor(name string) bool {
	first, rest, nested := strings.Cut(name, "/")
	i, taken := search(f.entries, first)
	switch {
	case !validName(first):
		return false
	case !taken:
		return !nested || new(folder).hasRoomFor(rest)
	case nested && f.entries[i].Mode == ModeSubmodule:
		return new(folder).hasRoomFor(rest)
	default:
		return nested && f.subs[i] != nil && f.subs[i].hasRoomFor(rest)
	}
}

// submoduleFolder returns the files of a submodule, from the operator's clone of it. One that the
// operator has not initialised stays empty, as in their own checkout: no URL in a tree is ever contacted.
func (r *Repo) submoduleFolder(ctx context.Context, name string, commit events.SHA) (*Repo, *folder, error) {
	sub, err := r.submodule(ctx, name)
	if err != nil || sub == nil {
		return r, &folder{}, err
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
	f, err := sub.folder(ctx, tree)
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
