package gitexec

import (
	"context"
	"strings"

	"landfall/events"
)

// A treeNode is a tree object with all its subtrees loaded. It is immutable and cached by id, so the subtrees that two
// commits share are read and validated once.
type treeNode struct {
	sha     events.SHA
	entries []treeEntry
	subs    []*treeNode // parallel to entries; nil where the entry is not a tree
	// files is the number of index entries in and below the tree. paths also counts the folders, and depth is the
	// deepest nesting; maxPaths and maxDepth bound those two.
	files, paths, depth int
	// attributes is a hash of the .gitattributes files in and below the tree. It is empty if there are none.
	attributes string
}

// loadTree loads a tree recursively. It returns ErrBadWork for a tree that is too large or has an unsafe name.
func (r *Repo) loadTree(ctx context.Context, tree events.SHA) (*treeNode, error) {
	return r.loadTreeAtDepth(ctx, tree, 0)
}

// loadTreeOf is loadTree for a commit or a tree.
func (r *Repo) loadTreeOf(ctx context.Context, treeish events.SHA) (*treeNode, error) {
	tree, err := r.treeOf(ctx, treeish)
	if err != nil {
		return nil, err
	}
	return r.loadTree(ctx, tree)
}

func (r *Repo) loadTreeAtDepth(ctx context.Context, tree events.SHA, level int) (*treeNode, error) {
	if f, ok := r.treeNodes.get(tree); ok {
		return f, nil
	}
	entries, err := r.tree(ctx, tree)
	if err != nil {
		return nil, err
	}
	f := &treeNode{sha: tree, entries: entries, subs: make([]*treeNode, len(entries)), paths: len(entries)}
	for i, entry := range entries {
		switch {
		case !validName(entry.name):
			return nil, forbiddenPath(entry.name)
		case entry.Mode != modeTree:
			f.files++
			if entry.name == attributesFile {
				f.attributes += string(entry.SHA)
			}
			continue
		case level >= maxDepth:
			return nil, treeTooLarge()
		}
		sub, err := r.loadTreeAtDepth(ctx, entry.SHA, level+1)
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
		id, _ := r.format.id(blobType, 0, strings.NewReader(f.attributes)) // hashed only to keep it short
		f.attributes = string(id)
	}
	// A Reset visits every subtree, so make the cache large enough for all of them.
	const pathCost = 128
	r.treeNodes.reserve(valuesPerGeneration * pathCost * f.paths)
	r.treeNodes.put(tree, f, pathCost*len(entries))
	return f, nil
}

// hasRoomFor reports whether a file could be added at a path without replacing anything in the tree.
func (f *treeNode) hasRoomFor(name string) bool {
	first, rest, nested := strings.Cut(name, "/")
	i, taken := searchEntries(f.entries, first)
	switch {
	case !validName(first):
		return false
	case !taken:
		return !nested || new(treeNode).hasRoomFor(rest)
	case nested && f.entries[i].Mode == ModeSubmodule:
		return new(treeNode).hasRoomFor(rest)
	default:
		return nested && f.subs[i] != nil && f.subs[i].hasRoomFor(rest)
	}
}
