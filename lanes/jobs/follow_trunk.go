package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/message"
	"landfall/internal/sandbox"
	"landfall/lanes/faults"
	"landfall/lanes/trailer"
	"landfall/projections"
	"landfall/projections/wording"
)

// A follower brings the commits of the team's trunk into the base.
type follower struct {
	job   *job
	env   *environment
	train projections.TrainInput
	trunk projections.Trunk
	// own are the commits of the base's first-parent line that the trunk has not taken in, newest first.
	own []gitexec.Commit
	// taken, if set, is the last commit of the base that the trunk has taken in by a squash or a rebase.
	taken events.SHA
	// hasTrunk is set if the base contains the trunk already, and inReview if stories have pull requests to it.
	hasTrunk, inReview bool
}

// followTrunk moves the base to a commit that contains the trunk, if that passes the gate. Where it does not or cannot
// rebase the base on the trunk, it merges.
func followTrunk(ctx context.Context, j *job) ([]events.Event, error) {
	env := j.env
	if _, err := env.observe(ctx); err != nil {
		return nil, err
	}
	f := &follower{job: j, env: env}
	env.state.View(func(s *projections.State) {
		f.train, f.trunk, f.inReview = s.NextTrain(j.running.Token), s.Forge.Trunk, s.ReviewsOnForge()
	})
	result := events.Followed{Trunk: f.trunk.Commit, Merged: f.trunk.Merged, Base: f.train.Tip}
	if err := env.refs.Fetch(ctx, f.trunk.Commit); err != nil {
		return nil, err
	}
	var err error
	if f.hasTrunk, err = env.repo.IsKnownAncestor(ctx, f.trunk.Commit, f.train.Tip.Commit); err != nil {
		return nil, err
	}
	if f.hasTrunk && (!f.trunk.Last.Postponed || f.inReview) {
		result.Postponed = f.trunk.Last.Postponed
		return outcome(result)
	}
	to, problem, err := f.follow(ctx)
	if errors.IsAny(err, projections.ErrRefused, gitexec.ErrRefMoved) {
		return retryLater(err.Error())
	}
	if faults.Kind(err) == events.FaultHook {
		problem, err = faults.Message(err), nil
	}
	if err != nil {
		return nil, err
	}
	if problem != "" {
		result.Taken = f.taken
		result.Problem = strings.TrimSpace(fmt.Sprintf("%s cannot follow %s to %s: %s", env.policy.Base, f.trunk.Branch, f.trunk.Commit.Short(), problem))
		return outcome(result)
	}
	if _, err := env.observe(ctx); err != nil {
		return nil, err
	}
	result.Base, result.Postponed = to, env.policy.Merge.Squashes() && !f.rebases()
	return outcome(result)
}

// follow moves the base, and returns its new tip or why it cannot be moved.
func (f *follower) follow(ctx context.Context) (to events.Tip, problem string, _ error) {
	if err := f.findOwnCommits(ctx); err != nil {
		return to, "", err
	}
	merged, err := f.mergeTrees(ctx)
	if err != nil || len(merged.Conflicts) > 0 {
		return to, "they conflict in " + wording.List(merged.Conflicts), err
	}
	if f.rebases() {
		head, err := f.rebase(ctx, merged.Tree)
		if err != nil {
			return to, "", err
		}
		if head != "" && head != f.train.Tip.Commit {
			// A remote may refuse only the forced push, and take the merge.
			if to, problem, err := f.moveBase(ctx, head, true); faults.Kind(err) != events.FaultForbidden {
				return to, problem, err
			}
		}
	}
	if f.hasTrunk {
		return f.train.Tip, "", nil
	}
	draft := message.Draft{Type: message.Chore, Subject: "Merge " + f.trunk.Branch + " into " + f.env.policy.Base, Plain: "Follow " + f.trunk.Branch}
	head, err := f.job.commits().Commit(ctx, draft, merged.Tree, []events.SHA{f.train.Tip.Commit, f.trunk.Commit},
		trailer.KeyTrunk+": "+string(f.trunk.Commit), logHeadOf(f.train).String())
	if err != nil {
		return to, "", err
	}
	return f.moveBase(ctx, head, false)
}

// rebases reports whether the base is to be rebased: after the trunk has squashed or rebased it, so that the next pull
// request holds only what is new, and if landings are squashed, so that it stays linear.
func (f *follower) rebases() bool {
	return f.taken != "" || len(f.own) == 0 || f.env.policy.Merge.Squashes() && !f.inReview
}

// findOwnCommits fills in own and taken. The commit at which the pull request was merged may since have been rebased.
func (f *follower) findOwnCommits(ctx context.Context) (err error) {
	repo := f.env.repo
	if f.own, err = repo.Log(ctx, gitexec.LogOptions{From: f.trunk.Commit, To: f.train.Tip.Commit, FirstParent: true}); err != nil {
		return err
	}
	merged, err := repo.Commit(ctx, f.trunk.Merged)
	if errors.Is(err, gitexec.ErrNotFound) {
		return nil
	}
	onBase, baseErr := repo.IsKnownAncestor(ctx, merged.SHA, f.train.Tip.Commit)
	onTrunk, trunkErr := repo.IsKnownAncestor(ctx, merged.SHA, f.trunk.Commit)
	if err = cmp.Or(err, baseErr, trunkErr); err != nil || onTrunk {
		return err
	}
	if onBase {
		f.taken = merged.SHA
	}
	// Of commits that look alike, the oldest is taken, so that none is dropped by mistake.
	for i, commit := range slices.Backward(f.own) {
		if commit.SHA == merged.SHA || !onBase && commit.IsCopyOf(merged) {
			f.own, f.taken = f.own[:i], commit.SHA
			break
		}
	}
	return nil
}

// mergeTrees merges the files of the trunk and the base. After a squash or a rebase, git cannot see that the trunk has the
// base's commits, and would find them in conflict with later ones. So it merges a temporary commit that has the trunk's tree and both histories.
func (f *follower) mergeTrees(ctx context.Context) (gitexec.Merged, error) {
	repo := f.env.repo
	theirs, err := repo.Commit(ctx, f.trunk.Commit)
	if err == nil && f.taken != "" {
		theirs.SHA, err = repo.CommitTree(ctx, theirs.Tree, "Temporary merge of the trunk and the base's commits that it contains", f.trunk.Commit, f.taken)
	}
	if err != nil {
		return gitexec.Merged{}, err
	}
	return repo.Merge(ctx, f.train.Tip.Commit, theirs.SHA, f.env.machine.MergeOptions(sandbox.Train))
}

// rebase returns the base's own commits on top of the trunk, or "" unless that gives the same tree as the merge.
func (f *follower) rebase(ctx context.Context, tree events.SHA) (events.SHA, error) {
	head, err := f.env.repo.Rebase(ctx, f.own, f.trunk.Commit, f.env.machine.MergeOptions(sandbox.Gate))
	if err != nil || head == "" {
		return "", err
	}
	if rebased, err := f.env.repo.Commit(ctx, head); err != nil || rebased.Tree != tree {
		return "", err
	}
	return f.job.commits().Sign(ctx, f.trunk.Commit, head)
}

// moveBase moves the base to a commit that passes the gate, or says how that fails. A push that may be refused is no outage if it is.
func (f *follower) moveBase(ctx context.Context, head events.SHA, mayBeRefused bool) (to events.Tip, problem string, err error) {
	j, from := f.job, f.train.Tip.Commit
	to, err = f.env.tipOf(ctx, head)
	if err = cmp.Or(err, j.pinTrain(ctx, f.train, head)); err != nil {
		return to, "", err
	}
	if green, failure, err := j.gateNewBase(ctx, to); err != nil || !green {
		return to, "the gate does not pass their merge\n" + failure.Excerpt, err
	}
	// A crash after the intent needs no recovery: the next try finds that the base already has the trunk.
	if err = j.record(ctx, events.FollowIntent{From: from, To: to, Trunk: f.trunk.Commit}); err != nil {
		return to, "", err
	}
	err = f.env.base.SwapBase(ctx, f.env.policy, from, head)
	if !mayBeRefused || faults.Kind(err) != events.FaultForbidden {
		f.env.base.RecordSwapResult(ctx, err)
	}
	return to, "", err
}
