package gitexec

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/cockroachdb/errors"
)

const attributesFile = ".gitattributes"

// Merged is the result of a merge. If there are conflicts, Tree has markers in those files.
type Merged struct {
	Tree      SHA
	Conflicts []string
}

// Replayed is the result of a replay. Without conflicts, Tree is Head's. With them, Head is the last
// commit that replayed cleanly, and Tree has all the remaining work, with markers.
type Replayed struct {
	Head      SHA
	Tree      SHA
	Conflicts []string
}

// mergeRules say how one merge is made.
type mergeRules struct {
	union        []string // globs of the files that keep both sides
	ours, theirs string   // the names on conflict markers
	config       settings
}

func landingRules(union []string) mergeRules {
	return mergeRules{union: union, ours: "base", theirs: "story"}
}

// Merge merges two commits without a checkout. Files that match a glob of union keep both sides.
// The attributes are those committed in ours, and no merge driver runs a program.
func (r *Repo) Merge(ctx context.Context, ours, theirs SHA, union []string) (Merged, error) {
	if err := r.mustExist(ctx, ours, theirs); err != nil {
		return Merged{}, err
	}
	if _, ahead := r.chain(ctx, ours, theirs, 0); ahead {
		tree, err := r.treeOf(ctx, theirs)
		return Merged{Tree: tree}, err
	}
	return r.merge(ctx, ours, theirs, landingRules(union))
}

func (r *Repo) merge(ctx context.Context, ours, theirs SHA, rules mergeRules) (Merged, error) {
	config, err := r.settings(ctx)
	if err != nil {
		return Merged{}, err
	}
	files, err := r.mergeAttributes(ctx, ours, theirs, rules.union)
	if err != nil {
		return Merged{}, err
	}
	files[".git/refs/"+rules.ours], files[".git/refs/"+rules.theirs] = string(ours), string(theirs)
	// The customary driver for "keep ours" is the shell's own `true`, which is no program.
	drivers := slices.DeleteFunc(config.only("merge."), func(s setting) bool {
		return !strings.HasSuffix(s.key, ".driver") || s.value != "true"
	})
	var out string
	err = r.inScratch(ctx, slices.Concat(drivers, rules.config), files, func(where call) (err error) {
		out, err = r.run(ctx, where, "merge-tree", "--write-tree", "-z", "--name-only", rules.ours, rules.theirs)
		return err
	})
	fields := strings.Split(out, "\x00")
	merged := Merged{Tree: SHA(fields[0])}
	if err == nil {
		return merged, nil
	}
	if exitCode(err) != 1 || !merged.Tree.valid() {
		return Merged{}, err
	}
	merged.Conflicts = conflictedPaths(fields[1:])
	return merged, nil
}

// conflictedPaths is never empty: some conflicts, as over a renamed folder, belong to no file.
func conflictedPaths(fields []string) []string {
	if end := slices.Index(fields, ""); end > 0 {
		return fields[:end]
	}
	return []string{"."}
}

// mergeAttributes returns the attribute files that bear on a merge, by their paths in a checkout.
func (r *Repo) mergeAttributes(ctx context.Context, ours, theirs SHA, union []string) (map[string]string, error) {
	changes, err := r.Changes(ctx, ours, theirs)
	if err != nil {
		return nil, err
	}
	overrides := readOptional(filepath.Join(r.CommonDir, "info", "attributes")) + "\n"
	folders := map[string]bool{".": true}
	for _, change := range changes {
		if matchesAny(union, change.Path) {
			overrides += quote(literalPattern(change.Path)) + " merge=union\n"
		}
		addParents(folders, change.Path)
	}
	files := map[string]string{".git/info/attributes": overrides}
	for folder := range folders {
		name := path.Join(folder, attributesFile)
		data, err := r.ReadFile(ctx, ours, name, maxMetadata)
		if err == nil {
			files[name] = string(data)
		} else if !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	return files, nil
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := doublestar.Match(glob, name) // a malformed glob matches nothing
		return matched
	})
}

// literalPattern matches just this path, in an attribute or ignore file.
func literalPattern(name string) string {
	return "/" + strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(name)
}

// addParents adds the folders above a path, without the top.
func addParents(folders map[string]bool, name string) {
	for end := strings.LastIndexByte(name, '/'); end > 0 && !folders[name[:end]]; end = strings.LastIndexByte(name[:end], '/') {
		folders[name[:end]] = true
	}
}

// MergeSince is Merge over a given ancestor, even if the two commits share a later one: theirs
// brings just what it has changed since then. It starts no process if they have changed different files.
func (r *Repo) MergeSince(ctx context.Context, ancestor, ours, theirs SHA, union []string) (Merged, error) {
	return r.mergeFrom(ctx, ancestor, ours, theirs, landingRules(union))
}

// mergeApart merges commits or trees without git, or gives errOverlap.
func (r *Repo) mergeApart(ctx context.Context, ancestor, ours, theirs SHA) (_ Merged, err error) {
	for _, side := range []*SHA{&ancestor, &ours, &theirs} {
		if *side, err = r.treeOf(ctx, *side); err != nil {
			return Merged{}, err
		}
	}
	if ours == theirs {
		return Merged{Tree: ours}, nil
	}
	tree, err := r.combine(ctx, ancestor, ours, theirs)
	if err == nil && tree == "" {
		tree, err = r.write(ctx, treeType, nil)
	}
	return Merged{Tree: tree}, err
}

// mergeFrom merges two commits or trees over a chosen ancestor. Git 2.39 cannot be told the
// ancestor, so each side becomes a child of it.
func (r *Repo) mergeFrom(ctx context.Context, ancestor, ours, theirs SHA, rules mergeRules) (Merged, error) {
	if merged, err := r.mergeApart(ctx, ancestor, ours, theirs); !errors.Is(err, errOverlap) {
		return merged, err
	}
	for _, side := range []*SHA{&ours, &theirs} {
		tree, err := r.treeOf(ctx, *side)
		if err == nil {
			*side, err = r.CommitTree(ctx, tree, "One side of a merge", ancestor)
		}
		if err != nil {
			return Merged{}, err
		}
	}
	return r.merge(ctx, ours, theirs, rules)
}

// Revert undoes, on top of onto, what a commit changed from its first parent.
func (r *Repo) Revert(ctx context.Context, landing, onto SHA, union []string) (Merged, error) {
	commit, err := r.Commit(ctx, landing)
	if err != nil {
		return Merged{}, err
	}
	if len(commit.Parents) == 0 {
		return Merged{}, errors.Newf("%.12s is a first commit, which cannot be reverted", landing)
	}
	return r.mergeFrom(ctx, landing, onto, commit.firstParent(), mergeRules{union: union, ours: "base", theirs: "revert"})
}

// Replay applies the commits from base to head, one by one, on top of onto, with their messages and
// authors. A merge counts as its change from its first parent, and a commit whose change is there
// already is dropped.
func (r *Repo) Replay(ctx context.Context, base, head, onto SHA, union []string) (Replayed, error) {
	commits, err := r.Log(ctx, LogOptions{From: base, To: head, FirstParent: true})
	if err != nil {
		return Replayed{}, err
	}
	slices.Reverse(commits)
	tip, err := r.Commit(ctx, onto)
	if err != nil {
		return Replayed{}, err
	}
	done := Replayed{Head: onto, Tree: tip.Tree}
	for i, commit := range commits {
		next, err := r.pick(ctx, commit, done, union)
		if err != nil {
			return Replayed{}, err
		}
		if len(next.Conflicts) > 0 && i < len(commits)-1 {
			// The rest goes in as one change, which is clean if a later commit took the conflict back.
			return r.pick(ctx, squash(commits[i:]), done, union)
		}
		done = next
	}
	return done, nil
}

func (r *Repo) pick(ctx context.Context, commit Commit, onto Replayed, union []string) (Replayed, error) {
	parent := commit.firstParent()
	if parent == "" {
		return Replayed{}, mark(errors.New("the commits share no history with their base"), ErrBadWork)
	}
	if parent == onto.Head && commit.SHA != "" {
		return Replayed{Head: commit.SHA, Tree: commit.Tree}, nil
	}
	merged, err := r.mergeFrom(ctx, parent, onto.Head, commit.Tree, landingRules(union))
	if err != nil || len(merged.Conflicts) > 0 || merged.Tree == onto.Tree {
		return Replayed{onto.Head, merged.Tree, merged.Conflicts}, err
	}
	commit.Tree, commit.Parents = merged.Tree, []SHA{onto.Head}
	head, err := r.writeCommit(ctx, commit)
	return Replayed{Head: head, Tree: merged.Tree}, err
}

func squash(commits []Commit) Commit {
	all := commits[0]
	for _, commit := range commits[1:] {
		all.SHA, all.Tree, all.Message = "", commit.Tree, all.Message+"\n"+commit.Message
	}
	return all
}
