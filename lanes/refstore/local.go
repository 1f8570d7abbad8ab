package refstore

import (
	"context"

	"landfall/events"
	"landfall/gitexec"
)

// local is the Store in the operator's own repository.
type local struct{ repo *gitexec.Repo }

func (l local) Tip(ctx context.Context, branch string) (events.SHA, error) {
	return l.repo.Resolve(ctx, string(gitexec.Branch(branch)))
}

func (l local) CachedTip(ctx context.Context, branch string) (events.SHA, error) {
	return l.Tip(ctx, branch)
}

func (l local) Move(ctx context.Context, branch string, from, to events.SHA) error {
	if from == "" {
		return l.repo.CreateBranch(ctx, branch, to)
	}
	return l.repo.SwapBranch(ctx, branch, from, to)
}

func (l local) DidMove(ctx context.Context, branch string, _, to events.SHA) (bool, error) {
	if err := l.repo.Recover(ctx, branch); err != nil {
		return false, err
	}
	tip, err := l.Tip(ctx, branch)
	if err != nil {
		return false, err
	}
	return l.repo.IsAncestor(ctx, to, tip)
}

func (l local) Pin(ctx context.Context, ref gitexec.Ref, commit events.SHA) error {
	return l.repo.SetRefs(ctx, pinRefs(ref, commit))
}

func (local) FastForwardLocal(context.Context, string, events.SHA) {}

func (local) Fetch(context.Context, ...events.SHA) error { return nil }
