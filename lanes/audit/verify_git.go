package audit

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/boards"
	"landfall/lanes/trailer"
	"landfall/projections/wording"
)

// firstParents returns the base's first-parent line, newest first. A base that is gone has none.
func (v *verifier) firstParents(ctx context.Context) ([]gitexec.Commit, error) {
	if v.policy == nil {
		return nil, nil
	}
	policy, _ := v.fleet.Relocated(*v.policy)
	v.Base = policy.Base
	tip, err := v.fleet.Refs.SharedBase(ctx, &policy)
	if errors.Is(err, config.ErrInvalid) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return v.fleet.Repo.Log(ctx, gitexec.LogOptions{To: tip, FirstParent: true})
}

// checkBaseCommits checks that the log still has each head that a commit of the base names in its trailer, and lists the commits that the log did not land.
func (v *verifier) checkBaseCommits(ctx context.Context, line []gitexec.Commit) error {
	announced := map[events.SHA]bool{}
	for _, swap := range v.swaps {
		announced[swap.To.Commit] = true
		for _, car := range swap.Cars {
			announced[car.Commit] = true
		}
	}
	for _, commit := range v.moved {
		announced[commit] = true
	}
	var verified events.Seq
	mismatched := false
	for _, commit := range slices.Backward(line) {
		named, sha := trailer.LogHeadOf(commit), commit.SHA
		gap, ours := v.logIDs[named.Log]
		// A head at or after a gap names events that are known to be lost, so it cannot be checked.
		checkable := ours && (gap == 0 || named.Head.Seq < gap)
		if checkable && !mismatched && (named.Head.Seq <= v.head.Seq || !v.damaged) {
			if err := v.fleet.Log.VerifyHead(ctx, named.Head); log.AsDamage(err) != nil {
				mismatched = true
				v.reportLogHeadMismatch(sha, named.Head.Seq, verified)
			} else if err != nil {
				return err
			}
			verified = max(verified, named.Head.Seq)
		}
		if announced[sha] || checkable && (v.damaged || mismatched || v.changesOnlyBoard(ctx, commit)) {
			continue
		}
		v.Others = append(v.Others, OtherCommit{Commit: sha, Subject: wording.FirstLine(commit.Message), Gap: gap})
		// If the commit is a copy of a landing, as a rebase makes, the log has a swap of its story
		// after the head that it names. If it has none, the landing's events were cut off the log.
		for _, story := range commit.Trailers(trailer.KeyStory) {
			if checkable && gap == 0 && v.lastSwapOf[events.StoryID(story).Key()] < named.Head.Seq {
				v.fault(FindingLog, named.Head.Seq+1, "events after %d are missing or altered: commit %s landed %s from this log, which has no swap for it",
					named.Head.Seq, sha.Short(), story)
			}
		}
	}
	slices.Reverse(v.Others)
	return nil
}

// reportLogHeadMismatch reports a commit that names a head which the log does not have. A head's
// hash covers all events up to it, so the fault lies after verified, the last head that matched.
func (v *verifier) reportLogHeadMismatch(commit events.SHA, named, verified events.Seq) {
	if named > v.head.Seq {
		v.fault(FindingLog, v.head.Seq+1, "event %d is missing: the log ends before it, but commit %s was landed after event %d",
			v.head.Seq+1, commit.Short(), named)
		return
	}
	first := min(verified+1, named)
	v.fault(FindingLog, first, "one of events %d to %d was altered or dropped: commit %s holds another hash for event %d",
		first, named, commit.Short(), named)
}

// changesOnlyBoard reports whether a commit is known to change nothing but board files.
func (v *verifier) changesOnlyBoard(ctx context.Context, commit gitexec.Commit) bool {
	if len(commit.Parents) != 1 {
		return false
	}
	board := boards.Scope(v.policy)
	own, err := v.fleet.Repo.TreeWithout(ctx, commit.SHA, board)
	parent, parentErr := v.fleet.Repo.TreeWithout(ctx, commit.Parents[0], board)
	return err == nil && parentErr == nil && own == parent
}

// isAncestor reports whether a commit is tip or one of its ancestors. A tip that is empty, or that this clone lacks, has no ancestors.
func (v *verifier) isAncestor(ctx context.Context, commit, tip events.SHA) (bool, error) {
	if tip == commit {
		return true, nil
	}
	descends, err := v.fleet.Repo.IsKnownAncestor(ctx, commit, tip)
	if errors.Is(err, gitexec.ErrNotFound) {
		return false, nil
	}
	return descends, err
}
