package gitexec

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
)

// maxSideWork bounds the side work that one Harvest takes.
const maxSideWork = 100

// SideWork is a commit of an agent's that is not among the commits of its Harvest.
type SideWork struct {
	Commit SHA
	// What says where the agent had it, such as "the branch spike".
	What string
	// Bulky is set if it holds what is too large to send to another machine.
	Bulky bool
}

// tips returns each place in the agent's .git that may hold a commit of its own, the best named first.
// A commit that an amend or a finished rebase has replaced is not among them.
func (g agentGit) tips(given func(Ref, SHA) bool) (tips []SideWork) {
	add := func(commit SHA, what string) {
		if commit.valid() && strings.Trim(string(commit), "0") != "" {
			tips = append(tips, SideWork{Commit: commit, What: what})
		}
	}
	for _, ref := range g.refs() {
		commit := g.resolve(string(ref))
		if name, isBranch := strings.CutPrefix(string(ref), branchPrefix); given(ref, commit) || ref == "refs/stash" {
			continue
		} else if isBranch {
			add(commit, "the branch "+name)
		} else {
			add(commit, "the ref "+string(ref))
		}
	}
	for _, entry := range g.reflog("logs/refs/stash") {
		add(entry.to, fmt.Sprintf("the stash %q", entry.message))
	}
	add(g.resolve("refs/stash"), "the stash")
	for _, dir := range append([]string{"."}, g.list("worktrees")...) {
		where := ""
		if dir != "." {
			where = " in the worktree " + path.Base(dir)
		}
		for _, file := range [][2]string{
			{"HEAD", "the last commit"}, {"MERGE_HEAD", "what was being merged"}, {"MERGE_AUTOSTASH", "the autostash of a merge"},
			{"rebase-merge/orig-head", "the commits before the rebase"}, {"rebase-merge/autostash", "the autostash of a rebase"},
			{"rebase-apply/orig-head", "the commits before the rebase"}, {"rebase-apply/autostash", "the autostash of a rebase"},
		} {
			add(g.resolve(path.Join(dir, file[0])), file[1]+where)
		}
		for _, entry := range g.reflog(path.Join(dir, "logs/HEAD")) {
			if verb, _, _ := strings.Cut(entry.message, ": "); verb == "reset" || verb == "checkout" {
				add(entry.from, "what a `git "+verb+"` left behind"+where)
			}
		}
	}
	return tips
}

// importSideWork brings into the repository the agent's commits that are not ancestors of any of taken.
// One that is damaged or too large is left out, since it must not cost the rest of the work.
func (c *Copy) importSideWork(ctx context.Context, h harvesting, taken []SHA) (found []SideWork, err error) {
	shared, err := c.shared.get(ctx, c.repo)
	if err != nil {
		return nil, err
	}
	laid := h.record.refs()
	given := func(ref Ref, commit SHA) bool {
		return strings.HasPrefix(string(ref), remotesPrefix) || laid[ref] == commit || shared.values[ref] == commit
	}
	seen := map[SHA]bool{h.record.Head: true, h.record.Base: true}
	for _, commit := range laid {
		seen[commit] = true
	}
	for _, tip := range h.git.tips(given) {
		if seen[tip.Commit] || slices.Contains(taken, tip.Commit) || len(found) == maxSideWork {
			continue
		}
		seen[tip.Commit] = true
		if held, err := c.repo.anyHolds(ctx, taken, tip.Commit); err != nil {
			return nil, err
		} else if held {
			continue
		}
		commit, err := c.importCommit(ctx, h, tip.Commit)
		if errors.IsAny(err, ErrBadWork, errUnreadable) {
			continue
		} else if err != nil {
			return nil, err
		}
		// An annotated tag is known to be a commit of the others only now.
		if held, err := c.repo.anyHolds(ctx, taken, commit.SHA); err != nil {
			return nil, err
		} else if !held {
			tip.Commit = commit.SHA
			found, taken = append(found, tip), append(taken, commit.SHA)
		}
	}
	return found, nil
}

// anyHolds reports whether a commit is one of the tips or their ancestors. One that the repository lacks is not.
func (r *Repo) anyHolds(ctx context.Context, tips []SHA, commit SHA) (bool, error) {
	if _, err := r.Commit(ctx, commit); errors.IsAny(err, ErrNotFound, ErrTooLarge) {
		return false, nil
	}
	for _, tip := range tips {
		if held, err := r.IsAncestor(ctx, commit, tip); held || err != nil {
			return held, err
		}
	}
	return false, nil
}
