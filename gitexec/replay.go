package gitexec

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// Replayed is work that has been moved to another base. Without conflicts, Tree is Head's tree. With conflicts, Head
// has the new base's version of the conflicting files, and Tree has conflict markers in those that are text.
type Replayed struct {
	Head      events.SHA
	Tree      events.SHA
	Conflicts []string
}

// Replay applies the commits from base to head, one by one, on top of onto, and keeps their messages and authors. A
// commit whose change is already present is dropped. A commit that conflicts is kept, without its changes to the
// conflicting files. A merge commit is applied as its change from its first parent, unless it only merged base or an
// ancestor of base, in which case it is skipped.
func (r *Repo) Replay(ctx context.Context, base, head, onto events.SHA, options *MergeOptions) (Replayed, error) {
	commits, err := r.Log(ctx, LogOptions{From: base, To: head, FirstParent: true})
	if err != nil {
		return Replayed{}, err
	}
	tip, err := r.Commit(ctx, onto)
	if err != nil {
		return Replayed{}, err
	}
	done, whole := Replayed{Head: onto, Tree: tip.Tree}, true
	for _, commit := range slices.Backward(commits) {
		if len(commit.Parents) > 1 {
			whole = false
			if update, err := r.IsAncestor(ctx, commit.Parents[1], base); err != nil {
				return Replayed{}, err
			} else if update {
				continue
			}
		}
		if done, err = r.cherryPick(ctx, commit, done, options); err != nil {
			return Replayed{}, err
		}
		whole = whole && len(done.Conflicts) == 0
	}
	if whole {
		return done, nil
	}
	// The replay left out a conflict or flattened a merge, so merge the work as a whole. That can be clean, if a later
	// commit undid the conflicting change.
	fork, err := r.mergeBase(ctx, base, head)
	if err != nil {
		return Replayed{}, err
	}
	merged, err := r.MergeSince(ctx, fork, onto, head, options)
	if err != nil {
		return Replayed{}, err
	}
	if len(merged.Conflicts) == 0 && merged.Tree != done.Tree {
		done.Head, err = r.CommitTree(ctx, merged.Tree, "Add what the replay of the commits left out", done.Head)
	}
	if err != nil {
		return Replayed{}, err
	}
	return r.PrepareResolution(ctx, done.Head, merged)
}

// cherryPick applies one commit on top of onto.Head. The Tree that it returns is always the tree of the Head that it
// returns.
func (r *Repo) cherryPick(ctx context.Context, commit Commit, onto Replayed, options *MergeOptions) (Replayed, error) {
	parent := commit.firstParent()
	if parent == "" {
		return Replayed{}, errUnrelated()
	}
	// A merge is not reused: it could bring back commits that onto has dropped.
	if parent == onto.Head && len(commit.Parents) == 1 {
		return Replayed{Head: commit.SHA, Tree: commit.Tree}, nil
	}
	merged, err := r.MergeSince(ctx, parent, onto.Head, commit.Tree, options)
	if err != nil || len(merged.Conflicts) == 0 && merged.Tree == onto.Tree {
		return Replayed{Head: onto.Head, Tree: onto.Tree}, err
	}
	if commit.Tree, err = r.TakeSide(ctx, merged, onto.Tree); err != nil {
		return Replayed{}, err
	}
	commit.Parents = []events.SHA{onto.Head}
	head, err := r.writeCommit(ctx, commit)
	return Replayed{Head: head, Tree: commit.Tree, Conflicts: merged.Conflicts}, err
}

// UpdateOptions say how UpdateWork moves work.
type UpdateOptions struct {
	Message string // for the merge commit, if one is needed
	// AlwaysMerge keeps the commits as they were made even where they would replay cleanly.
	AlwaysMerge bool
	Merge       *MergeOptions
}

// UpdateWork moves the work from base to head on to the new base onto. It replays the commits if that causes no
// conflict. Otherwise it merges onto into them, so that they stay in the history as they were made. If the new base no
// longer contains the old one, it always replays, because a merge would bring back the dropped commits.
func (r *Repo) UpdateWork(ctx context.Context, base, head, onto events.SHA, options UpdateOptions) (Replayed, error) {
	mergeable := true
	for _, side := range []events.SHA{head, onto} {
		descends, err := r.IsAncestor(ctx, base, side)
		mergeable = mergeable && descends
		if err != nil {
			return Replayed{}, err
		}
	}
	commits, err := r.Log(ctx, LogOptions{From: base, To: head})
	if err != nil {
		return Replayed{}, err
	}
	if !mergeable || !options.AlwaysMerge && !slices.ContainsFunc(commits, func(c Commit) bool { return len(c.Parents) > 1 }) {
		replayed, err := r.Replay(ctx, base, head, onto, options.Merge)
		if err != nil || !mergeable || len(replayed.Conflicts) == 0 {
			return replayed, err
		}
	}
	merged, err := r.MergeSince(ctx, base, onto, head, options.Merge)
	if err != nil {
		return Replayed{}, err
	}
	tree, err := r.TakeSide(ctx, merged, onto)
	if err == nil {
		head, err = r.CommitTree(ctx, tree, options.Message, head, onto)
	}
	if err != nil {
		return Replayed{}, err
	}
	return r.PrepareResolution(ctx, head, merged)
}

// PrepareResolution turns a merge into the files for an agent that has head checked out and is to resolve the
// conflicts. A conflicting file that has no markers is set to its version in head, because whatever git left there
// could be committed unnoticed.
func (r *Repo) PrepareResolution(ctx context.Context, head events.SHA, merged Merged) (work Replayed, err error) {
	unmarked := slices.DeleteFunc(slices.Clone(merged.Conflicts), func(name string) bool { return r.HasConflictMarkers(ctx, merged.Tree, name) })
	for _, name := range merged.Conflicts {
		work.Conflicts = append(work.Conflicts, intendedPath(name))
	}
	work.Head = head
	work.Tree, err = r.TakeSide(ctx, Merged{Tree: merged.Tree, Conflicts: unmarked}, head)
	return work, err
}

func errUnrelated() error { return badWork(errors.New("the commits share no history with their base")) }

func (r *Repo) mergeBase(ctx context.Context, a, b events.SHA) (events.SHA, error) {
	if _, ahead := r.firstParentChain(ctx, a, b, 0); ahead {
		return a, nil
	}
	out, err := r.git(ctx, "merge-base", string(a), string(b))
	if foundNoMergeBase(err) {
		return "", errUnrelated()
	}
	return events.SHA(strings.TrimSpace(out)), err
}

// forkPoint returns the merge base of base and commit, or base if they are unrelated. A commit's own changes are
// measured from there, because a commit from before base was merged into the work differs from base in files that it
// never touched.
func (r *Repo) forkPoint(ctx context.Context, base, commit events.SHA) (events.SHA, error) {
	fork, err := r.mergeBase(ctx, base, commit)
	if errors.Is(err, ErrBadWork) {
		return base, nil
	}
	return fork, err
}
