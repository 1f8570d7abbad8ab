package gitexec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// savedPrefix starts the refs that hold what a checkout had before a Sync merged its edits.
const savedPrefix = "refs/landfall/before-sync/"

// A SyncReport lists the checkouts that Sync brought back. It is empty if none was behind.
type SyncReport struct{ Checkouts []Synced }

// Synced is what Sync did to one checkout.
type Synced struct {
	Path      string
	Head      events.SHA
	Replayed  int      // commits of the operator's that were put on the branch
	Conflicts []string // files in which the operator's edits conflict with what landed
	Saved     Ref      // a commit of the files as they were, if edits were merged; its parent is the index
}

// Sync brings the checkouts that a landing left on side branches back to the branch. Commits made on a side branch are
// carried over to the branch; if they conflict, nothing changes. Uncommitted edits are merged with what landed, with
// markers where they conflict.
func (r *Repo) Sync(ctx context.Context, branch string) (SyncReport, error) {
	var report SyncReport
	err := r.withBranchLock(ctx, branch, func(ctx context.Context, lb lockedBranch) error {
		for _, w := range lb.worktrees() {
			done := Synced{Path: w.root}
			err := lb.returnCheckout(ctx, w, func(cu *checkoutUpdate, ctx context.Context) error { return cu.sync(ctx, &done) })
			if err != nil {
				return errors.Wrapf(err, "sync %s", w.root)
			}
			if done.Head != "" {
				report.Checkouts = append(report.Checkouts, done)
			}
		}
		lb.returnCheckouts(ctx) // a later checkout's commits may have left an earlier one behind again
		return nil
	})
	return report, err
}

func (cu *checkoutUpdate) sync(ctx context.Context, done *Synced) error {
	err := cu.fastForward(ctx)
	if !errors.Is(err, errStaysBehind) {
		done.Head = cu.tip
		return err
	}
	replayed, how, err := cu.carryOverCommits(ctx)
	if err != nil {
		return err
	}
	if len(replayed.Conflicts) > 0 {
		return errors.WithHintf(errors.Newf("your commits on %s conflict with %s in %s",
			cu.side.short(), cu.branch, strings.Join(replayed.Conflicts, ", ")),
			"run `git %s --autostash %s`, resolve the conflicts, then run `landfall sync` again", how, cu.branch)
	}
	own, err := cu.Commits(ctx, cu.tip, replayed.Head)
	if err != nil {
		return err
	}
	done.Head, done.Replayed = replayed.Head, len(own)
	if how == "merge" {
		done.Replayed-- // Do not count our own merge commit.
	}
	u, err := cu.mergeEdits(ctx, done)
	if err != nil {
		return err
	}
	if err := cu.move(ctx, cu.tip, done.Head); err != nil {
		return err
	}
	cu.tip = done.Head
	if err := cu.updateFiles(ctx, u); err != nil {
		return err
	}
	if err := cu.restage(ctx, u); err != nil {
		return errors.CombineErrors(err, cu.revert(ctx, *cu.pending))
	}
	return nil
}

// carryOverCommits returns the side branch's commits on top of the branch. It replays them, unless one of them merges
// another branch: a replay would keep that branch's files but drop its history, so it merges instead. The result how is
// the equivalent git command, "rebase" or "merge".
func (cu *checkoutUpdate) carryOverCommits(ctx context.Context) (_ Replayed, how string, _ error) {
	all, err := cu.Commits(ctx, cu.tip, cu.at)
	if err != nil {
		return Replayed{}, "", err
	}
	line, err := cu.Log(ctx, LogOptions{From: cu.tip, To: cu.at, FirstParent: true})
	if err != nil {
		return Replayed{}, "", err
	}
	if len(line) == len(all) {
		replayed, err := cu.Replay(ctx, cu.tip, cu.at, cu.tip, nil)
		if err == nil && len(replayed.Conflicts) == 0 {
			replayed.Head, err = cu.SignRange(ctx, cu.tip, replayed.Head, nil)
		}
		return replayed, "rebase", err
	}
	merged, err := cu.Merge(ctx, cu.tip, cu.at, nil)
	if err != nil || len(merged.Conflicts) > 0 {
		return Replayed{Conflicts: merged.Conflicts}, "merge", err
	}
	head, err := cu.WriteSigned(ctx, Commit{Tree: merged.Tree, Message: "Merge branch '" + cu.side.short() + "'", Parents: []events.SHA{cu.tip, cu.at}})
	return Replayed{Head: head, Tree: merged.Tree}, "merge", err
}

// mergeEdits computes the files and the index that the checkout will have at done.Head. It leaves the draft index
// describing the files as they are now.
func (cu *checkoutUpdate) mergeEdits(ctx context.Context, done *Synced) (updateJournal, error) {
	staged, files, err := cu.snapshot(ctx, done.Head)
	if err != nil {
		return updateJournal{}, err
	}
	// The operator's side is "ours", so their version is kept of a file that cannot hold conflict markers.
	rules := mergeRules{ours: "yours", theirs: "landed", config: settings{{"merge.directoryRenames", "false"}}}
	merged, err := cu.mergeFrom(ctx, cu.at, files, done.Head, rules)
	if err != nil {
		return updateJournal{}, err
	}
	index, err := cu.mergeFrom(ctx, cu.at, staged, done.Head, rules)
	if err != nil {
		return updateJournal{}, err
	}
	u := updateJournal{From: files, To: merged.Tree, Index: index.Tree}
	if len(index.Conflicts) > 0 {
		u.Index = done.Head // markers are never staged
	}
	done.Conflicts = merged.Conflicts
	if clean, _ := cu.treeOf(ctx, cu.at); staged != clean || files != clean {
		done.Saved, err = cu.save(ctx, staged, files)
	}
	return u, err
}

// snapshot returns the index and the working files as trees. The files include any untracked file that is in the way of
// target.
func (cu *checkoutUpdate) snapshot(ctx context.Context, target events.SHA) (staged, files events.SHA, err error) {
	changes, err := cu.Changes(ctx, cu.at, target)
	if err := errors.CombineErrors(err, cu.newDraft()); err != nil {
		return "", "", err
	}
	out, err := cu.runOnDraft(ctx, "", "write-tree")
	if err != nil {
		return "", "", errors.WithHint(err, "resolve the conflicts that `git status` shows, then run `landfall sync` again")
	}
	staged = events.SHA(strings.TrimSpace(out))
	if _, err := cu.runOnDraft(ctx, "", "add", "--update"); err != nil {
		return "", "", err
	}
	inTheWay := cu.obstacles(changes)
	for _, change := range changes { // a file may have been removed from the index and still be on disk
		if s := lstat(cu.path(change.Path)); change.Old.Mode != "" && s != (fileStat{}) && !s.Mode.IsDir() {
			inTheWay = append(inTheWay, change.Path)
		}
	}
	slices.Sort(inTheWay)
	if _, err := cu.runOnDraft(ctx, joinNUL(inTheWay), "update-index", "--add", "--replace", "-z", "--stdin"); err != nil {
		return "", "", err
	}
	out, err = cu.runOnDraft(ctx, "", "write-tree")
	return staged, events.SHA(strings.TrimSpace(out)), err
}

// save commits the index and the files under a ref, so that the operator can get back what they had before the Sync.
func (cu *checkoutUpdate) save(ctx context.Context, staged, files events.SHA) (Ref, error) {
	index, err := cu.CommitTree(ctx, staged, "The index before landfall sync", cu.at)
	if err != nil {
		return "", err
	}
	saved, err := cu.CommitTree(ctx, files, "The files before landfall sync", index)
	if err != nil {
		return "", err
	}
	ref := Ref(fmt.Sprintf("%s%.12s", savedPrefix, saved))
	return ref, cu.updateRefs(ctx, refUpdate{ref: ref, to: saved})
}

// restage changes the draft index from u.To to u.Index, so that edits that the operator had not staged are unstaged
// again.
func (cu *checkoutUpdate) restage(ctx context.Context, u updateJournal) error {
	changes, err := cu.Changes(ctx, u.To, u.Index)
	if err != nil {
		return err
	}
	var removals, additions strings.Builder
	for _, change := range changes {
		if change.New.Mode == "" {
			fmt.Fprintf(&removals, "0 %s\t%s\x00", change.Old.SHA, change.Path)
		} else {
			fmt.Fprintf(&additions, "%s %s\t%s\x00", change.New.Mode, change.New.SHA, change.Path)
		}
	}
	_, err = cu.runOnDraft(ctx, removals.String()+additions.String(), "update-index", "-z", "--index-info")
	return err
}
