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

// A SyncReport lists the checkouts that Sync brought back; none if none was behind.
type SyncReport struct{ Checkouts []Synced }

// Synced is what Sync did to one checkout.
type Synced struct {
	Path      string
	Head      events.SHA
	Replayed  int      // commits of the operator's that were put on the branch
	Conflicts []string // files in which the operator's edits conflict with what landed
	Saved     Ref      // a commit of the files as they were, if edits were merged; its parent is the index
}

// Sync brings the checkouts that a landing left behind back to the branch. Commits made on the side
// branch are carried over to the branch; if they conflict, nothing changes. Uncommitted edits are merged
// with what landed, with markers where they conflict.
func (r *Repo) Sync(ctx context.Context, branch string) (SyncReport, error) {
	var report SyncReport
	err := r.land(ctx, branch, func(ctx context.Context, l landing) error {
		for _, w := range l.worktrees() {
			done := Synced{Path: w.root}
			err := l.visit(ctx, w, func(v *visit, ctx context.Context) error { return v.sync(ctx, &done) })
			if err != nil {
				return errors.Wrapf(err, "sync %s", w.root)
			}
			if done.Head != "" {
				report.Checkouts = append(report.Checkouts, done)
			}
		}
		l.bringAllBack(ctx) // a later checkout's commits may have left an earlier one behind again
		return nil
	})
	return report, err
}

func (v *visit) sync(ctx context.Context, done *Synced) error {
	if err := v.fastForward(ctx); !errors.Is(err, errStays) {
		done.Head = v.tip
		return err
	}
	replayed, how, err := v.carryOver(ctx)
	if err != nil {
		return err
	}
	if len(replayed.Conflicts) > 0 {
		return errors.WithHintf(errors.Newf("your commits on %s conflict with %s in %s",
			v.side.short(), v.branch, strings.Join(replayed.Conflicts, ", ")),
			"run `git %s --autostash %s`, resolve the conflicts, then run `landfall sync` again", how, v.branch)
	}
	own, err := v.Commits(ctx, v.tip, replayed.Head)
	if err != nil {
		return err
	}
	done.Head, done.Replayed = replayed.Head, len(own)
	if how == "merge" {
		done.Replayed-- // The merge is not the operator's.
	}
	u, err := v.mergeEdits(ctx, done)
	if err != nil {
		return err
	}
	if err := v.move(ctx, v.tip, done.Head); err != nil {
		return err
	}
	v.tip = done.Head
	if err := v.updateFiles(ctx, u); err != nil {
		return err
	}
	if err := v.restage(ctx, u); err != nil {
		return errors.CombineErrors(err, v.revert(ctx, *v.pending))
	}
	return nil
}

// carryOver puts the side branch's commits on top of the branch. It replays them, unless one merges
// another branch: a replay would keep that one's files and drop its history, so then it merges.
// How is the git command that does the same.
func (v *visit) carryOver(ctx context.Context) (_ Replayed, how string, _ error) {
	all, err := v.Commits(ctx, v.tip, v.at)
	if err != nil {
		return Replayed{}, "", err
	}
	line, err := v.Log(ctx, LogOptions{From: v.tip, To: v.at, FirstParent: true})
	if err != nil {
		return Replayed{}, "", err
	}
	if len(line) == len(all) {
		replayed, err := v.Replay(ctx, v.tip, v.at, v.tip, nil)
		return replayed, "rebase", err
	}
	merged, err := v.Merge(ctx, v.tip, v.at, nil)
	if err != nil || len(merged.Conflicts) > 0 {
		return Replayed{Conflicts: merged.Conflicts}, "merge", err
	}
	head, err := v.CommitTree(ctx, merged.Tree, "Merge the commits of "+v.side.short(), v.tip, v.at)
	return Replayed{Head: head, Tree: merged.Tree}, "merge", err
}

// mergeEdits works out the files and the index that the checkout will have at done.Head. It leaves
// the draft index holding the files as they are.
func (v *visit) mergeEdits(ctx context.Context, done *Synced) (update, error) {
	staged, files, err := v.snapshot(ctx, done.Head)
	if err != nil {
		return update{}, err
	}
	// The operator's side is ours, so their version stays of a file that cannot take markers.
	rules := mergeRules{ours: "yours", theirs: "landed", config: settings{{"merge.directoryRenames", "false"}}}
	merged, err := v.mergeFrom(ctx, v.at, files, done.Head, rules)
	if err != nil {
		return update{}, err
	}
	index, err := v.mergeFrom(ctx, v.at, staged, done.Head, rules)
	if err != nil {
		return update{}, err
	}
	u := update{From: files, To: merged.Tree, Index: index.Tree}
	if len(index.Conflicts) > 0 {
		u.Index = done.Head // markers are never staged
	}
	done.Conflicts = merged.Conflicts
	if clean, _ := v.treeOf(ctx, v.at); staged != clean || files != clean {
		done.Saved, err = v.save(ctx, staged, files)
	}
	return u, err
}

// snapshot returns the trees of the index and of the files, with any untracked file that is in the
// way of target.
func (v *visit) snapshot(ctx context.Context, target events.SHA) (staged, files events.SHA, err error) {
	changes, err := v.Changes(ctx, v.at, target)
	if err := errors.CombineErrors(err, v.newDraft()); err != nil {
		return "", "", err
	}
	out, err := v.draft(ctx, "", "write-tree")
	if err != nil {
		return "", "", errors.WithHint(err, "resolve the conflicts that `git status` shows, then run `landfall sync` again")
	}
	staged = events.SHA(strings.TrimSpace(out))
	if _, err := v.draft(ctx, "", "add", "--update"); err != nil {
		return "", "", err
	}
	inTheWay := v.obstacles(changes)
	for _, change := range changes { // taken out of the index, perhaps, but still on disk
		if s := stampAt(v.path(change.Path)); change.Old.Mode != "" && s != (stamp{}) && !s.Mode.IsDir() {
			inTheWay = append(inTheWay, change.Path)
		}
	}
	slices.Sort(inTheWay)
	if _, err := v.draft(ctx, terminated(inTheWay), "update-index", "--add", "--replace", "-z", "--stdin"); err != nil {
		return "", "", err
	}
	out, err = v.draft(ctx, "", "write-tree")
	return staged, events.SHA(strings.TrimSpace(out)), err
}

func (v *visit) save(ctx context.Context, staged, files events.SHA) (Ref, error) {
	index, err := v.CommitTree(ctx, staged, "The index before landfall sync", v.at)
	if err != nil {
		return "", err
	}
	saved, err := v.CommitTree(ctx, files, "The files before landfall sync", index)
	if err != nil {
		return "", err
	}
	ref := Ref(fmt.Sprintf("%s%.12s", savedPrefix, saved))
	return ref, v.updateRefs(ctx, refUpdate{ref: ref, to: saved})
}

// restage takes out of the draft index again what the operator had not staged.
func (v *visit) restage(ctx context.Context, u update) error {
	changes, err := v.Changes(ctx, u.To, u.Index)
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
	_, err = v.draft(ctx, removals.String()+additions.String(), "update-index", "-z", "--index-info")
	return err
}
