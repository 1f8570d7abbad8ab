package gitexec

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// maxOtherCommits is the most OtherCommits that one CollectWork imports from the agent's .git.
const maxOtherCommits = 100

// An OtherCommit is a commit that is saved with an agent's Work but is not part of its Head, such as a stash.
type OtherCommit struct {
	Commit events.SHA
	// Description says where the agent had it, such as "the branch spike".
	Description string
	// TooLarge is set for a commit of files that may be too large to push to another machine.
	TooLarge bool
}

// tips returns the commits that the agent's refs, stashes, state files and reflogs point to, those with the most useful
// descriptions first. It skips the refs for which given is true. A commit that an amend or a finished rebase has
// replaced is not included.
func (g agentGit) tips(given func(Ref, events.SHA) bool) (tips []OtherCommit) {
	add := func(commit events.SHA, what string) {
		if validSHA(commit) && strings.Trim(string(commit), "0") != "" {
			tips = append(tips, OtherCommit{Commit: commit, Description: what})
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
	for _, dir := range g.worktrees() {
		suffix := ""
		if dir != "." {
			suffix = " in the worktree " + path.Base(dir)
		}
		for _, file := range [][2]string{
			{"HEAD", "the last commit"}, {"MERGE_HEAD", "what was being merged"}, {"MERGE_AUTOSTASH", "the autostash of a merge"},
			{"rebase-merge/orig-head", "the commits before the rebase"}, {"rebase-merge/autostash", "the autostash of a rebase"},
			{"rebase-apply/orig-head", "the commits before the rebase"}, {"rebase-apply/autostash", "the autostash of a rebase"},
		} {
			add(g.resolve(path.Join(dir, file[0])), file[1]+suffix)
		}
		for _, entry := range g.reflog(path.Join(dir, "logs/HEAD")) {
			if verb, _, _ := strings.Cut(entry.message, ": "); verb == "reset" || verb == "checkout" {
				add(entry.from, "what a `git "+verb+"` left behind"+suffix)
			}
		}
	}
	return tips
}

// worktrees returns the folder, inside .git, of each of the agent's worktrees. That of the copy itself is ".".
func (g agentGit) worktrees() []string { return append([]string{"."}, g.list("worktrees")...) }

// reflogCommits returns the commits that the HEAD of any of the agent's worktrees has been at.
func (g agentGit) reflogCommits() map[events.SHA]bool {
	commits := map[events.SHA]bool{}
	for _, dir := range g.worktrees() {
		for _, entry := range g.reflog(path.Join(dir, "logs/HEAD")) {
			commits[entry.to] = true
		}
	}
	return commits
}

// ScratchMessage is the message of a commit that Landfall makes only in order to read a checkout. It is never kept as work.
const ScratchMessage = "Scratch commit of uncommitted files, made by Landfall"

// danglingCommits returns the agent's commits that neither its reflogs nor the commits in not can reach, children
// first. They can be real work: removing a worktree deletes the only reflog of what was committed there, and we cannot
// read the refs of an agent's .git that uses a reftable.
func (c *Copy) danglingCommits(ctx context.Context, col collection, not []events.SHA) (tips []OtherCommit, _ error) {
	if !col.agent.hasFolder("objects") || len(col.agent.list("objects")) <= 1 { // the Reset made only info/
		return nil, nil
	}
	inv := c.withoutWorkTree(col.hostGit)
	out, err := c.repo.run(ctx, inv.withEnv("GIT_OBJECT_DIRECTORY="+col.agent.objects()),
		"cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objecttype) %(objectname)")
	var input strings.Builder
	inReflog := col.agent.reflogCommits()
	for _, line := range lines(out) {
		if commit, isCommit := strings.CutPrefix(line, "commit "); isCommit && !inReflog[events.SHA(commit)] {
			input.WriteString(commit + "\n")
		}
	}
	if err == nil && input.Len() > 0 {
		input.WriteString(excluding(slices.AppendSeq(slices.Clip(not), maps.Keys(inReflog))))
		// Skip commits made by `git stash`. One that is no longer in the stash was popped or dropped on purpose.
		out, err = c.repo.run(ctx, c.withAgentObjects(inv, col.agent).withInput(input.String()), "rev-list", "--topo-order", "--ignore-missing",
			"--invert-grep", "--extended-regexp", `--grep=^((WIP on|On|index on|untracked files on) [^:]+: |autostash$)`,
			"--grep=^"+ScratchMessage+"$", "--stdin")
		for _, commit := range lines(out) {
			tips = append(tips, OtherCommit{Commit: events.SHA(commit), Description: "a commit found among the objects"})
		}
	}
	if isInputError(err) {
		return nil, nil // The agent's objects are damaged.
	}
	return tips, err
}

// An otherCommitImport collects OtherCommits. It skips a commit that is damaged or too large, so that the rest are
// still saved.
type otherCommitImport struct {
	*Copy
	// covered are the commits that need not be saved, and neither need their ancestors. seen are the tips that have
	// been handled.
	covered []events.SHA
	seen    map[events.SHA]bool
	found   []OtherCommit
}

// importOtherCommits imports the agent's commits that are reachable neither from covered nor from a ref that the copy
// started with. It also searches each clone among the strays.
func (c *Copy) importOtherCommits(ctx context.Context, col collection, covered []events.SHA, strays []Stray) ([]OtherCommit, error) {
	initialRefs := col.record.refs()
	given := func(ref Ref, commit events.SHA) bool {
		return strings.HasPrefix(string(ref), remotesPrefix) || initialRefs[ref] == commit || col.shared.values[ref] == commit
	}
	covered = slices.AppendSeq(slices.AppendSeq(covered, maps.Values(initialRefs)), maps.Values(col.shared.values))
	imp := &otherCommitImport{Copy: c, covered: covered, seen: map[events.SHA]bool{}}
	takeAll := func(col collection, suffix string) error {
		if err := imp.importTips(ctx, col, col.agent.tips(given), suffix); err != nil {
			return err
		}
		dangling, err := c.danglingCommits(ctx, col, imp.covered)
		if err != nil {
			return err
		}
		return imp.importTips(ctx, col, dangling, suffix)
	}
	err := takeAll(col, "")
	for _, item := range strays {
		if err == nil && item.Description == secondCopy {
			col.agent = c.agentGit(item.Path)
			if err = col.agent.keepOnlyObjects(); err == nil {
				err = takeAll(col, " of the clone in "+item.Path)
			}
		}
	}
	return imp.found, err
}

func (imp *otherCommitImport) importTips(ctx context.Context, col collection, tips []OtherCommit, suffix string) error {
	for _, tip := range tips {
		if imp.seen[tip.Commit] || slices.Contains(imp.covered, tip.Commit) || len(imp.found) == maxOtherCommits {
			continue
		}
		imp.seen[tip.Commit] = true
		if held, err := imp.repo.isReachable(ctx, imp.covered, tip.Commit); err != nil {
			return err
		} else if held {
			continue
		}
		commit, err := imp.importCommit(ctx, col, tip.Commit)
		if errors.IsAny(err, ErrBadWork, errUnreadable) {
			continue
		} else if err != nil {
			return err
		}
		// The tip was an annotated tag, so check the commit that it turned out to point to.
		if commit.SHA != tip.Commit {
			if held, err := imp.repo.isReachable(ctx, imp.covered, commit.SHA); err != nil {
				return err
			} else if held {
				continue
			}
		}
		imp.found, imp.covered = append(imp.found, OtherCommit{Commit: commit.SHA, Description: tip.Description + suffix}), append(imp.covered, commit.SHA)
	}
	return nil
}

// isReachable reports whether a commit is one of the tips or an ancestor of one. A commit that the repository lacks is
// not.
func (r *Repo) isReachable(ctx context.Context, tips []events.SHA, commit events.SHA) (bool, error) {
	if _, err := r.Commit(ctx, commit); errors.IsAny(err, ErrNotFound, ErrTooLarge) {
		return false, nil
	}
	lacking, err := r.countCommits(ctx, commit, tips)
	return lacking == 0, err
}
