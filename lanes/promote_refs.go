package lanes

import (
	"context"

	"landfall/events"
	"landfall/gitexec"
	"landfall/projections"
)

// releasesPrefix holds two refs for each release branch. They say how its last
// promotion ended, for a log that has lost the events: the branch itself moves before the deploy.
const releasesPrefix = "refs/landfall/releases/"

// releaseRefs names the commit of a branch's last promotion, and the release in force.
func releaseRefs(branch string) (begun, deployed gitexec.Ref) {
	folder := gitexec.Ref(releasesPrefix + branch)
	return folder + "/begun", folder + "/deployed"
}

// markBegun is called before the release branch moves.
func (j *job) markBegun(ctx context.Context, intent events.PromotionIntent) error {
	begun, deployed := releaseRefs(intent.Branch)
	home := j.Home(&j.policy)
	// There is no previous release before the first, or if it was rewritten away and collected.
	if previous, err := j.Repo.Commit(ctx, intent.Previous); err == nil {
		if err := home.keep(ctx, deployed, previous.SHA); err != nil {
			return err
		}
	}
	return home.keep(ctx, begun, intent.Commit)
}

// markDeployed cannot fail a promotion that has come through. Without it, one that a gap hides counts as unfinished.
func (j *job) markDeployed(ctx context.Context, intent events.PromotionIntent) {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	_, deployed := releaseRefs(intent.Branch)
	_ = j.Home(&j.policy).keep(ctx, deployed, intent.Commit)
}

// releaseInForce returns the commit that a rollback returns to, given where the release branch is.
func (f *Fleet) releaseInForce(ctx context.Context, view projections.ReleaseView, tip events.SHA) (events.SHA, error) {
	if view.Gap == nil {
		return view.Previous(tip), nil
	}
	refs, err := f.releaseMarks(ctx, view.Remote)
	if err != nil {
		return "", err
	}
	begun, deployed := releaseRefs(view.Settings.Branch)
	switch {
	case refs[begun] != "" && (tip == "" || tip == refs[begun]):
		return refs[deployed], nil
	case refs[begun] != "":
		return tip, nil // A person has moved the branch.
	case tip == "" || view.Last != nil && tip == view.Last.Commit:
		return view.Previous(tip), nil
	}
	// This clone lacks the refs. A tip that a forgotten promotion may have left does not count.
	forgotten := view.Gap.Head == "" && (view.Settings.Deploy != "" || view.Settings.Smoke != "")
	if view.Gap.Head != "" {
		if forgotten, err = f.Follows(ctx, view.Gap.Head, tip); err != nil {
			return "", err
		}
	}
	switch {
	case !forgotten:
		return view.Previous(tip), nil
	case view.Last != nil:
		return view.Previous(view.Last.Commit), nil
	default:
		return "", nil
	}
}

// releaseMarks reads the refs where the release branch is kept. Those that this clone has yet to push are the newer.
func (f *Fleet) releaseMarks(ctx context.Context, remote string) (map[gitexec.Ref]events.SHA, error) {
	if remote == "" {
		return f.Repo.Refs(ctx, releasesPrefix)
	}
	refs, err := f.Repo.Remote(remote).Refs(ctx, releasesPrefix)
	if err != nil {
		return nil, remoteFault(err)
	}
	unsent, err := f.Repo.Refs(ctx, unsentPrefix+releasesPrefix)
	for mark, commit := range unsent {
		refs[mark[len(unsentPrefix):]] = commit
	}
	return refs, err
}
