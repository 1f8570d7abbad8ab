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

// maxSideWork bounds the side work that one Harvest takes.
const maxSideWork = 100

// OtherCommit is a commit of an agent's that is not among the commits of its Harvest.
type OtherCommit struct {
	Commit events.SHA
	// Description says where the agent had it, such as "the branch spike".
	Description string
	// TooLarge is set if it holds what is too large to send to another machine.
	TooLarge bool
}

// tips returns each place in the agent's .git that may hold a commit of its own, the best named first.
// A commit that an amend or a finished rebase has replaced is not among them.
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

// worktrees returns the folder of each worktree's own files. That of the copy itself is ".".
func (g agentGit) worktrees() []string { return append([]string{"."}, g.list("worktrees")...) }

// mentioned returns the commits that a reflog of the agent's names.
func (g agentGit) mentioned() map[events.SHA]bool {
	commits := map[events.SHA]bool{}
	for _, dir := range g.worktrees() {
		for _, entry := range g.reflog(path.Join(dir, "logs/HEAD")) {
			commits[entry.to] = true
		}
	}
	return commits
}

// unnamedCommits returns the agent's commits that no reflog accounts for, children first.
// Removing a worktree deletes the only reflog of what was committed there, and an agent's reftable is not read.
func (c *Copy) unnamedCommits(ctx context.Context, h harvesting, not []events.SHA) (tips []OtherCommit, _ error) {
	if !h.git.hasFolder("objects") || len(h.git.list("objects")) <= 1 { // the Reset made only info/
		return nil, nil
	}
	where := c.awayFromFiles(h.where)
	out, err := c.repo.run(ctx, where.with("GIT_OBJECT_DIRECTORY="+h.git.objects()),
		"cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objecttype) %(objectname)")
	var input strings.Builder
	mentioned := h.git.mentioned()
	for _, line := range lines(out) {
		if commit, isCommit := strings.CutPrefix(line, "commit "); isCommit && !mentioned[events.SHA(commit)] {
			input.WriteString(commit + "\n")
		}
	}
	if err == nil && input.Len() > 0 {
		input.WriteString(excluding(slices.AppendSeq(slices.Clip(not), maps.Keys(mentioned))))
		// What `git stash` commits, and is not in the stash, has been popped or dropped.
		out, err = c.repo.run(ctx, c.amongObjects(where, h.git).feed(input.String()), "rev-list", "--topo-order", "--ignore-missing",
			"--invert-grep", "--extended-regexp", `--grep=^((WIP on|On|index on|untracked files on) [^:]+: |autostash$)`, "--stdin")
		for _, commit := range lines(out) {
			tips = append(tips, OtherCommit{Commit: events.SHA(commit), Description: "a commit found among the objects"})
		}
	}
	if refused(err) {
		return nil, nil // The agent's objects are damaged.
	}
	return tips, err
}

// A sideImport collects side work. A piece that is damaged or too large is left out, since it must not cost the rest.
type sideImport struct {
	*Copy
	// taken are the commits that need no keeping, with their ancestors, and seen those that have been dealt with.
	taken []events.SHA
	seen  map[events.SHA]bool
	found []OtherCommit
}

// importSideWork brings into the repository the agent's commits that neither taken nor a ref that it was given holds. It also looks in the clones among the bulk.
func (c *Copy) importSideWork(ctx context.Context, h harvesting, taken []events.SHA, bulk []Stray) ([]OtherCommit, error) {
	laid := h.record.refs()
	given := func(ref Ref, commit events.SHA) bool {
		return strings.HasPrefix(string(ref), remotesPrefix) || laid[ref] == commit || h.shared.values[ref] == commit
	}
	taken = slices.AppendSeq(slices.AppendSeq(taken, maps.Values(laid)), maps.Values(h.shared.values))
	w := &sideImport{Copy: c, taken: taken, seen: map[events.SHA]bool{}}
	takeAll := func(h harvesting, where string) error {
		if err := w.take(ctx, h, h.git.tips(given), where); err != nil {
			return err
		}
		unnamed, err := c.unnamedCommits(ctx, h, w.taken)
		if err != nil {
			return err
		}
		return w.take(ctx, h, unnamed, where)
	}
	err := takeAll(h, "")
	for _, item := range bulk {
		if err == nil && item.Description == secondCopy {
			h.git = c.agentGit(item.Path)
			if err = h.git.keepOnlyObjects(); err == nil {
				err = takeAll(h, " of the clone in "+item.Path)
			}
		}
	}
	return w.found, err
}

func (w *sideImport) take(ctx context.Context, h harvesting, tips []OtherCommit, where string) error {
	for _, tip := range tips {
		if w.seen[tip.Commit] || slices.Contains(w.taken, tip.Commit) || len(w.found) == maxSideWork {
			continue
		}
		w.seen[tip.Commit] = true
		if held, err := w.repo.anyHolds(ctx, w.taken, tip.Commit); err != nil {
			return err
		} else if held {
			continue
		}
		commit, err := w.importCommit(ctx, h, tip.Commit)
		if errors.IsAny(err, ErrBadWork, errUnreadable) {
			continue
		} else if err != nil {
			return err
		}
		// Only now is it known which commit an annotated tag names.
		if commit.SHA != tip.Commit {
			if held, err := w.repo.anyHolds(ctx, w.taken, commit.SHA); err != nil {
				return err
			} else if held {
				continue
			}
		}
		w.found, w.taken = append(w.found, OtherCommit{Commit: commit.SHA, Description: tip.Description + where}), append(w.taken, commit.SHA)
	}
	return nil
}

// anyHolds reports whether a commit is one of the tips or their ancestors. One that the repository lacks is not.
func (r *Repo) anyHolds(ctx context.Context, tips []events.SHA, commit events.SHA) (bool, error) {
	if _, err := r.Commit(ctx, commit); errors.IsAny(err, ErrNotFound, ErrTooLarge) {
		return false, nil
	}
	lacking, err := r.countCommits(ctx, commit, tips)
	return lacking == 0, err
}
