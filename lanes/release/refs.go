package release

import (
	"context"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/graceful"
	"landfall/lanes/refstore"
	"landfall/projections"
)

// refsPrefix holds two refs for each release branch. They say how its last promotion ended, in case the log
// loses those events. The release branch cannot say, since it moves before the deploy.
const refsPrefix = "refs/landfall/releases/"

// refsOf returns the ref for the commit of a branch's last promotion, and the ref for the commit that is deployed.
func refsOf(branch string) (begun, deployed gitexec.Ref) {
	folder := gitexec.Ref(refsPrefix + branch)
	return folder + "/begun", folder + "/deployed"
}

// deployedCommit returns the commit that a rollback returns to, given the tip of the release branch.
func deployedCommit(ctx context.Context, repo *gitexec.Repo, stores *refstore.Stores, view projections.ReleaseView, tip events.SHA) (events.SHA, error) {
	if view.Gap == nil {
		return view.Previous(tip), nil
	}
	refs, err := stores.Pinned(ctx, view.Remote, refsPrefix)
	if err != nil {
		return "", err
	}
	begun, deployed := refsOf(view.Settings.Branch)
	switch {
	case refs[begun] != "" && (tip == "" || tip == refs[begun]):
		return refs[deployed], nil
	case refs[begun] != "":
		return tip, nil // A person has moved the branch.
	case tip == "" || view.Last != nil && tip == view.Last.Commit:
		return view.Previous(tip), nil
	}
	// This clone lacks the refs. The tip does not count as deployed if a promotion whose events were lost may have put it there.
	inGap := view.Gap.Head == "" && (view.Settings.Deploy != "" || view.Settings.Smoke != "")
	if view.Gap.Head != "" {
		if inGap, err = repo.IsKnownAncestor(ctx, view.Gap.Head, tip); err != nil {
			return "", err
		}
	}
	switch {
	case !inGap:
		return view.Previous(tip), nil
	case view.Last != nil:
		return view.Previous(view.Last.Commit), nil
	default:
		return "", nil
	}
}

// MarkBegun records that a promotion has begun, and what was deployed before it. It is called before the release branch moves.
func MarkBegun(ctx context.Context, repo *gitexec.Repo, store refstore.Store, intent events.PromotionIntent) error {
	begun, deployed := refsOf(intent.Branch)
	// There is no previous release before the first, or if a rewrite and `git gc` have removed it.
	if previous, err := repo.Commit(ctx, intent.Previous); err == nil {
		if err := store.Pin(ctx, deployed, previous.SHA); err != nil {
			return err
		}
	}
	return store.Pin(ctx, begun, intent.Commit)
}

// MarkDeployed records that a promotion has succeeded. It ignores an error, which must not fail that promotion.
// If the log then loses the promotion's events too, it counts as unfinished.
func MarkDeployed(ctx context.Context, store refstore.Store, intent events.PromotionIntent) {
	ctx, cancel := graceful.Context(ctx)
	defer cancel()
	_, deployed := refsOf(intent.Branch)
	_ = store.Pin(ctx, deployed, intent.Commit)
}
