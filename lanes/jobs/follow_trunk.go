package jobs

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/sandbox"
	"landfall/lanes/trailer"
	"landfall/projections"
	"landfall/projections/wording"
)

// followTrunk merges the team's trunk into the base, if the result passes the gate.
func followTrunk(ctx context.Context, j *job) ([]events.Event, error) {
	env := j.env
	if _, err := env.observe(ctx); err != nil {
		return nil, err
	}
	var train projections.TrainInput
	var trunk projections.Trunk
	env.state.View(func(s *projections.State) { train, trunk = s.NextTrain(j.running.Token), s.Forge.Trunk })
	result := events.Followed{Trunk: trunk.Commit, Merged: trunk.Merged, Base: train.Tip}
	if err := env.refs.Fetch(ctx, trunk.Commit); err != nil {
		return nil, err
	}
	if alreadyMerged, err := env.repo.IsKnownAncestor(ctx, trunk.Commit, train.Tip.Commit); err != nil {
		return nil, err
	} else if alreadyMerged {
		return outcome(result)
	}
	cannot := func(why string) ([]events.Event, error) {
		result.Problem = strings.TrimSpace(fmt.Sprintf("%s cannot follow %s to %s: %s", env.policy.Base, trunk.Branch, trunk.Commit.Short(), why))
		return outcome(result)
	}
	to, conflicts, err := mergeTrunk(ctx, env, train, trunk)
	if err != nil {
		return nil, err
	}
	if len(conflicts) > 0 {
		return cannot("they conflict in " + wording.List(conflicts))
	}
	if err := j.pinTrain(ctx, train, to.Commit); err != nil {
		return nil, err
	}
	green, failure, err := j.gateNewBase(ctx, to)
	if err != nil {
		return nil, err
	}
	if !green {
		return cannot("the gate does not pass their merge\n" + failure.Excerpt)
	}
	// A crash after the intent needs no recovery: the next try finds that the base already has the trunk.
	if err = j.record(ctx, events.FollowIntent{From: train.Tip.Commit, To: to, Trunk: trunk.Commit}); err == nil {
		err = env.stores.MoveBase(ctx, env.policy, train.Tip.Commit, to.Commit)
	}
	if errors.IsAny(err, projections.ErrRefused, gitexec.ErrRefMoved) {
		return retryLater(err.Error())
	}
	if err == nil {
		_, err = env.observe(ctx)
	}
	if err != nil {
		return nil, err
	}
	result.Base = to
	return outcome(result)
}

// mergeTrunk makes the commit that merges the trunk into the base. After a squash or a rebase, git cannot see that the trunk has the
// base's commits, and would find them in conflict with later ones. So it merges a temporary commit that has the trunk's tree and both histories.
func mergeTrunk(ctx context.Context, env *environment, train projections.TrainInput, trunk projections.Trunk) (events.Tip, []string, error) {
	repo, base := env.repo, train.Tip.Commit
	theirs, err := repo.Commit(ctx, trunk.Commit)
	onBase, baseErr := repo.IsKnownAncestor(ctx, trunk.Merged, base)
	onTrunk, trunkErr := repo.IsKnownAncestor(ctx, trunk.Merged, trunk.Commit)
	if err = cmp.Or(err, baseErr, trunkErr); err == nil && onBase && !onTrunk {
		theirs.SHA, err = repo.CommitTree(ctx, theirs.Tree, "Temporary merge of the trunk and the base's commits that it contains", trunk.Commit, trunk.Merged)
	}
	if err != nil {
		return events.Tip{}, nil, err
	}
	merged, err := repo.Merge(ctx, base, theirs.SHA, env.machine.MergeOptions(sandbox.Train))
	if err != nil || len(merged.Conflicts) > 0 {
		return events.Tip{}, merged.Conflicts, err
	}
	message := trailer.Message("Follow "+trunk.Branch, trailer.LogHead{Log: train.Log, Head: train.Head}, trailer.KeyTrunk+": "+string(trunk.Commit))
	commit, err := repo.CommitTree(ctx, merged.Tree, message, base, trunk.Commit)
	if err != nil {
		return events.Tip{}, nil, err
	}
	tip, err := env.tipOf(ctx, commit)
	return tip, nil, err
}
