package audit

import (
	"context"

	"landfall/gitexec"
)

// checkBranches checks that each attempt's commit is still on its branch or, if that has been deleted, on its mirror.
func (v *verifier) checkBranches(ctx context.Context) error {
	tips, err := v.fleet.Refs.Attempts(ctx, v.policy)
	if err != nil {
		return err
	}
	for _, attempt := range v.branches {
		tip, exists := tips[gitexec.Branch(attempt.branch)]
		held, err := v.isAncestor(ctx, attempt.commit, tip)
		switch {
		case err != nil:
			return err
		case !exists:
			v.fault(FindingBranch, attempt.seq, "branch %s, which held the attempt of event %d at %s, is gone", attempt.branch, attempt.seq, attempt.commit.Short())
		case !held:
			v.fault(FindingBranch, attempt.seq, "branch %s no longer holds %s, the attempt of event %d", attempt.branch, attempt.commit.Short(), attempt.seq)
		}
	}
	return nil
}
