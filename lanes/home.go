package lanes

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
)

// A Home is where the branches that Landfall moves live: in this repository, or on a remote.
type Home interface {
	// Tip returns the commit that a branch is at now, or gitexec.ErrNotFound.
	Tip(ctx context.Context, branch string) (events.SHA, error)
	// Move compares and swaps a branch, or gives gitexec.ErrRefMoved. With no from it makes the branch.
	Move(ctx context.Context, branch string, from, to events.SHA) error

	// last is like Tip, but may answer with what was seen before.
	last(ctx context.Context, branch string) (events.SHA, error)
	// moved settles whether a move whose outcome is in doubt has taken place. If not, it never will.
	moved(ctx context.Context, branch string, from, to events.SHA) (bool, error)
	// bringAlong fast-forwards the operator's own branch of that name, where that is another one and it is safe.
	bringAlong(ctx context.Context, branch string, tip events.SHA)
	// keep makes a ref hold a commit that an event is about to name.
	keep(ctx context.Context, ref gitexec.Ref, commit events.SHA) error
	// obtain brings here the commits that another machine has kept. Empty ones are skipped.
	obtain(ctx context.Context, commits ...events.SHA) error
}

// Home returns where a policy keeps the branches.
func (f *Fleet) Home(p *events.Policy) Home {
	if p.Remote == "" {
		return localHome{f.Repo}
	}
	return f.remoteHome(p)
}

// resolveBase returns the commit that the base branch was last known to be at.
func (f *Fleet) resolveBase(ctx context.Context, p *events.Policy) (events.SHA, error) {
	commit, err := f.Home(p).last(ctx, p.Base)
	if errors.Is(err, gitexec.ErrNotFound) && p.Forge.Trunk != "" {
		commit, err = f.Home(p).last(ctx, p.Forge.Trunk) // The base begins there.
	}
	return commit, explainNoBase(p, err)
}

func explainNoBase(p *events.Policy, err error) error {
	switch {
	case !errors.Is(err, gitexec.ErrNotFound):
		return err
	case p.Remote != "":
		return errors.WithHintf(errors.Mark(err, config.ErrInvalid), "check base and remote in %s, or push the branch first", config.FileName)
	default:
		return errors.WithHintf(errors.Mark(errors.Newf("the base branch %q does not exist, or has no commit yet", p.Base), config.ErrInvalid),
			"set base in %s to one of the branches that `git branch` lists, or make a first commit", config.FileName)
	}
}

// localHome keeps the branches in the operator's repository.
type localHome struct{ repo *gitexec.Repo }

func (h localHome) Tip(ctx context.Context, branch string) (events.SHA, error) {
	commit, err := h.repo.Resolve(ctx, string(gitexec.Branch(branch)))
	return commit, err
}

func (h localHome) last(ctx context.Context, branch string) (events.SHA, error) {
	return h.Tip(ctx, branch)
}

func (h localHome) Move(ctx context.Context, branch string, from, to events.SHA) error {
	if from == "" {
		return h.repo.CreateBranch(ctx, branch, to)
	}
	return h.repo.SwapBranch(ctx, branch, from, to)
}

func (h localHome) moved(ctx context.Context, branch string, _, to events.SHA) (bool, error) {
	if err := h.repo.Recover(ctx, branch); err != nil {
		return false, err
	}
	tip, err := h.Tip(ctx, branch)
	if err != nil {
		return false, err
	}
	return h.repo.IsAncestor(ctx, to, tip)
}

func (h localHome) keep(ctx context.Context, ref gitexec.Ref, commit events.SHA) error {
	return h.repo.SetRefs(ctx, holders(ref, commit))
}

func (localHome) bringAlong(context.Context, string, events.SHA) {}

func (localHome) obtain(context.Context, ...events.SHA) error { return nil }
