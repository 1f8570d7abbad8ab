package refstore

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/faults"
	"landfall/lanes/waits"
)

// ShortTimeout is how long a remote may be idle while a job that could do without it takes up a slot of its lane.
const ShortTimeout = 20 * time.Second

// Remote is the Store on a git remote. Its failures are faults of the kinds that are External.
type Remote struct {
	// Git is the remote itself. It cannot delay a shutdown.
	Git gitexec.Remote

	stores *Stores
	name   string
}

// Remote returns the store on a remote.
func (s *Stores) Remote(name string) Remote {
	return Remote{Git: s.repo.Remote(name).WithShutdown(&s.shutdown), stores: s, name: name}
}

// WithShortTimeout returns the store with ShortTimeout as its limit on an idle transfer.
func (r Remote) WithShortTimeout() Remote {
	r.Git = r.Git.WithIdleTimeout(ShortTimeout)
	return r
}

// Tip implements Store.
func (r Remote) Tip(ctx context.Context, branch string) (events.SHA, error) {
	defer waits.ForRemote(ctx, r.name, "answer a fetch")()
	commit, err := r.Git.Fetch(ctx, branch)
	return commit, faults.FromRemote(err)
}

// CachedTip implements Store.
func (r Remote) CachedTip(ctx context.Context, branch string) (events.SHA, error) {
	if commit, err := r.Git.LastKnown(ctx, branch); err == nil {
		return commit, nil
	}
	return r.Tip(ctx, branch)
}

// Move implements Store.
func (r Remote) Move(ctx context.Context, branch string, from, to events.SHA) error {
	defer waits.ForRemote(ctx, r.name, "take the push to "+branch)()
	if err := r.Git.SwapBranch(ctx, branch, from, to); err != nil {
		return faults.FromRemote(err)
	}
	// A local branch that was where the remote's was follows it through a rebase too.
	here := local{r.stores.repo}
	if at, err := here.Tip(ctx, branch); err == nil && at == from {
		_ = here.Move(ctx, branch, from, to)
	}
	r.FastForwardLocal(ctx, branch, to)
	return nil
}

// DidMove implements Store. If the branch is still where it was, it pushes again: the first push
// may yet arrive, and only the remote's answer to the same push rules that out.
func (r Remote) DidMove(ctx context.Context, branch string, from, to events.SHA) (bool, error) {
	tip, err := r.Tip(ctx, branch)
	if err != nil {
		return false, err
	}
	if tip != from {
		// The fetch brought all of the tip's ancestors, so a commit that is not here is not one of them.
		landed, err := r.stores.repo.IsAncestor(ctx, to, tip)
		if errors.Is(err, gitexec.ErrNotFound) {
			return false, nil
		}
		return landed, err
	}
	if err = r.Fetch(ctx, to); err == nil {
		err = r.Move(ctx, branch, from, to)
	}
	switch {
	case errors.Is(err, gitexec.ErrRefMoved):
		return r.DidMove(ctx, branch, from, to)
	case faults.Kind(err).RefusedPush():
		return false, nil
	}
	return err == nil, err
}

// FastForwardLocal implements Store. It skips a branch that has commits of its own, or is being rebased.
func (r Remote) FastForwardLocal(ctx context.Context, branch string, tip events.SHA) {
	here := local{r.stores.repo}
	at, err := here.Tip(ctx, branch)
	if err != nil || at == tip {
		return
	}
	// After an error, the next observation tries again.
	if behind, _ := r.stores.repo.IsKnownAncestor(ctx, at, tip); behind {
		_ = here.Move(ctx, branch, at, tip)
	}
}

// Fetch implements Store.
func (r Remote) Fetch(ctx context.Context, commits ...events.SHA) error {
	defer waits.ForRemote(ctx, r.name, "answer a fetch")()
	return faults.FromRemote(r.Git.FetchCommits(ctx, commits...))
}
