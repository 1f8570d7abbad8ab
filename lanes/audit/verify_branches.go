package audit

import (
	"context"

	"landfall/gitexec"
	"landfall/projections/wording"
)

// checkBranches checks that each attempt's branch still has its commit. A deleted branch is only a note if its mirror has that commit.
func (v *verifier) checkBranches(ctx context.Context) error {
	refs, err := v.fleet.Refs.AttemptBranches(ctx, v.policy)
	if err != nil {
		return err
	}
	mirrors, err := v.fleet.Refs.AttemptMirrors(ctx)
	if err != nil {
		return err
	}
	var deleted []recordedBranch
	for _, attempt := range v.branches {
		ref := gitexec.Branch(attempt.branch)
		tip, exists := refs[ref]
		held, err := v.isAncestor(ctx, attempt.commit, tip)
		switch {
		case err != nil:
			return err
		case !exists && mirrors[ref] == attempt.commit:
			deleted = append(deleted, attempt)
		case !exists:
			v.fault(FindingBranch, attempt.seq, "branch %s, which held the attempt of event %d at %s, is gone", attempt.branch, attempt.seq, attempt.commit.Short())
		case !held:
			v.fault(FindingBranch, attempt.seq, "branch %s no longer holds %s, the attempt of event %d", attempt.branch, attempt.commit.Short(), attempt.seq)
		}
	}
	if len(deleted) > 0 {
		v.note(FindingBranch, deleted[0].seq, "refs/landfall/impl/ holds %s whose branch was deleted, such as %s",
			wording.Count(len(deleted), "attempt"), deleted[0].branch)
	}
	return nil
}
