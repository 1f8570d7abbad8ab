package gitexec

import (
	"context"
	"strings"

	"landfall/events"
)

// DeleteBranches deletes branches in one transaction, which fails if one of them is no longer at the given commit. Like
// `git branch -D`, it leaves a branch that a checkout is on, or is rebasing or bisecting. It returns those.
func (r *Repo) DeleteBranches(ctx context.Context, branches map[Ref]events.SHA) (checkedOut []Ref, err error) {
	inUse := map[Ref]bool{}
	for _, w := range r.worktrees() {
		head, err := w.readHead()
		if err != nil {
			return nil, err
		}
		inUse[head], inUse[Branch(strings.TrimSpace(readOptional(w.file("BISECT_START"))))] = true, true
		for _, rebased := range w.rebasedBranches() {
			inUse[Ref(rebased)] = true
		}
	}
	var deletions []refUpdate
	for branch, commit := range branches {
		if inUse[branch] {
			checkedOut = append(checkedOut, branch)
		} else {
			deletions = append(deletions, refUpdate{ref: branch, from: commit})
		}
	}
	if len(deletions) == 0 {
		return checkedOut, nil
	}
	return checkedOut, r.updateRefs(ctx, deletions...)
}
