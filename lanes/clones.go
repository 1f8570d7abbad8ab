package lanes

import (
	"context"
	"strings"

	"landfall/events"
	"landfall/gitexec"
)

// manyClones reports whether other clones may have made the log's attempts and landings, which only the remote then has.
func (f *Fleet) manyClones(p *events.Policy) bool {
	return !f.embedded() && p != nil && p.Remote != ""
}

// DrivenBase returns the base as the clone that drives has last left it.
func (f *Fleet) DrivenBase(ctx context.Context, p *events.Policy) (events.SHA, error) {
	if !f.manyClones(p) {
		return f.resolveBase(ctx, p)
	}
	tip, err := f.Home(p).Tip(ctx, p.Base)
	return tip, explainNoBase(p, err)
}

// AttemptBranches returns the branches of the attempts, whichever machine made them. With no policy, it returns this clone's.
func (f *Fleet) AttemptBranches(ctx context.Context, p *events.Policy) (map[gitexec.Ref]events.SHA, error) {
	prefix := gitexec.Branch("impl/")
	branches, err := f.Repo.Refs(ctx, string(prefix))
	if err != nil || !f.manyClones(p) {
		return branches, err
	}
	sent, err := f.Repo.Remote(p.Remote).Refs(ctx, sentAs(prefix))
	for ref, commit := range sent {
		if branch := gitexec.Branch(strings.TrimPrefix(string(ref), sentPrefix)); branches[branch] == "" {
			branches[branch] = commit
		}
	}
	return branches, err
}
