package lanes

import (
	"context"
	"strings"

	"landfall/events"
	"landfall/gitexec"
)

// manyClones reports whether other clones may have made the log's attempts and landings, which only the remote then has.
func (in *inspection) manyClones() bool {
	return in.nats.URL != "" && in.policy != nil && in.policy.Remote != ""
}

// baseTip returns the base as the clone that drives has last left it.
func (in *inspection) baseTip(ctx context.Context) (events.SHA, error) {
	if !in.manyClones() {
		return in.resolveBase(ctx, in.policy)
	}
	tip, err := in.home(in.policy).tip(ctx, in.policy.Base)
	return tip, explainNoBase(in.policy, err)
}

// attemptBranches returns the branches of the attempts, whichever machine made them.
func (in *inspection) attemptBranches(ctx context.Context) (map[gitexec.Ref]gitexec.SHA, error) {
	prefix := gitexec.Branch("impl/")
	branches, err := in.Repo.Refs(ctx, string(prefix))
	if err != nil || !in.manyClones() {
		return branches, err
	}
	sent, err := in.Repo.Remote(in.policy.Remote).Refs(ctx, sentAs(prefix))
	for ref, commit := range sent {
		if branch := gitexec.Branch(strings.TrimPrefix(string(ref), sentPrefix)); branches[branch] == "" {
			branches[branch] = commit
		}
	}
	return branches, err
}
