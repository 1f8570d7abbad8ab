package forgesync

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/forge"
	"landfall/lanes/faults"
	"landfall/lanes/ledger"
	"landfall/lanes/waits"
	"landfall/projections"
)

// pollsBeforeClose is for how many polls a landed story's pull request is left open, so that the forge can notice that it is merged.
const pollsBeforeClose = 4

// SyncTrain reads the pull requests of a train's stories just before the base is moved. If one
// is merged by hand after this, that moves the base, and the train's swap fails.
func (s *Syncer) SyncTrain(ctx context.Context, cars []events.Car) error {
	defer waits.ForForge(ctx)()
	for _, task := range ledger.Read(s.fleet.Ledger, (*projections.State).ForgeTasks).Pulls {
		if !task.Current || !slices.ContainsFunc(cars, func(car events.Car) bool { return car.Story == task.Story }) {
			continue
		}
		client, err := s.fleet.Forge(ctx, s.policy)
		if err == nil {
			err = s.syncPull(ctx, client, task.Branch)
		}
		if err != nil {
			_ = s.fleet.Ledger.RecordOutage(ctx, events.ServiceForge, err)
			return err
		}
	}
	return nil
}

// syncPull brings up to date both the pull request from a branch and what the log knows of it.
func (s *Syncer) syncPull(ctx context.Context, client *forge.Client, branch string) error {
	s.pulls.Lock()
	defer s.pulls.Unlock()
	var task projections.PullTask
	var wanted bool
	s.fleet.Ledger.View(func(state *projections.State) { task, wanted = state.PullTask(branch) })
	if !wanted {
		return nil
	}
	pull, err := s.findOrOpenPull(ctx, client, task)
	switch {
	case err != nil:
	case task.Obsolete && pull.State == events.PullOpen:
		pull.State, err = s.closePull(ctx, client, task)
	case !task.Obsolete && task.Restarting && pull.State != events.PullMerged:
		pull, err = s.restart(ctx, client, task, pull)
	case !task.Obsolete && pull.State == events.PullClosed:
		pull, err = s.cancelOrReopen(ctx, client, task, pull)
	}
	if err == nil && !task.Obsolete && pull.State == events.PullOpen && pull.Base != s.policy.Base {
		pull, err = s.retarget(ctx, client, pull)
	}
	if err != nil {
		return err
	}
	seen := events.PullSeen{Number: pull.Number, URL: pull.URL, Branch: branch, Commit: task.Commit, Head: pull.Head, State: pull.State}
	switch {
	case pull.State != events.PullOpen:
		if task.Obsolete && pull.Head == task.Commit {
			_ = s.setRemoteBranch(ctx, branch, "") // The attempt's own ref holds the commit, and the forge may have deleted this one already.
		}
		return s.recordPull(ctx, task, seen)
	case task.Restarting:
		seen.Pending, seen.Missing, seen.Approvers = task.Pending, task.Missing, task.Approvers // The next round reads them.
		return s.recordPull(ctx, task, seen)
	case task.Current:
		if err := s.readChecks(ctx, client, task, pull, &seen); err != nil {
			return err
		}
		return s.readReviews(ctx, client, task, seen)
	default:
		return nil
	}
}

func (s *Syncer) findOrOpenPull(ctx context.Context, client *forge.Client, task projections.PullTask) (forge.Pull, error) {
	if task.Number != 0 {
		return client.Pull(ctx, task.Number)
	}
	return s.findOrOpenPullAfter(ctx, client, task, 0)
}

// findOrOpenPullAfter returns the newest pull request from a task's branch, and opens one if none has a higher number than after.
func (s *Syncer) findOrOpenPullAfter(ctx context.Context, client *forge.Client, task projections.PullTask, after int) (forge.Pull, error) {
	if pulls, err := client.Pulls(ctx, task.Branch, ""); err != nil {
		return forge.Pull{}, err
	} else if len(pulls) > 0 && pulls[0].Number > after {
		return pulls[0], nil
	}
	proof, err := s.fleet.ForgeEvidence(ctx, s.policy, task.Story)
	if err == nil {
		err = s.setRemoteBranch(ctx, task.Branch, task.Commit)
	}
	if err != nil {
		return forge.Pull{}, err
	}
	return client.OpenPull(ctx, task.Branch, s.policy.Base, proof.PullText(s.policy.Forge.Approvers))
}

// setRemoteBranch sets one of Landfall's own branches on the remote. An empty commit deletes it.
func (s *Syncer) setRemoteBranch(ctx context.Context, branch string, commit events.SHA) error {
	return faults.FromRemote(s.fleet.Refs.Remote(s.policy.Remote).Git.SetRefs(ctx, map[gitexec.Ref]events.SHA{gitexec.Branch(branch): commit}))
}

// closePull comments on why a pull request is no longer needed, and closes it. It returns the pull request's state.
func (s *Syncer) closePull(ctx context.Context, client *forge.Client, task projections.PullTask) (events.PullState, error) {
	why := "This candidate will not land: another has taken its place, or its story was withdrawn."
	if task.Landing != "" {
		if s.fleet.Clock.Since(task.Since) < pollsBeforeClose*time.Duration(s.policy.Poll) {
			return events.PullOpen, nil
		}
		why = fmt.Sprintf("Landed as %s.", task.Landing)
	}
	if _, err := client.CommentOnce(ctx, task.Number, forge.KeyOf(s.fleet.Ledger.LogID(), task.Branch), func() (string, error) { return why, nil }); err != nil {
		return "", err
	}
	pull, err := client.SetPullState(ctx, task.Number, events.PullClosed)
	return pull.State, err
}

// cancelOrReopen cancels a story in the name of the person who closed its pull request. One that the forge closed with
// its base branch was no decision, so it is reopened.
func (s *Syncer) cancelOrReopen(ctx context.Context, client *forge.Client, task projections.PullTask, pull forge.Pull) (forge.Pull, error) {
	person, err := client.ClosedBy(ctx, pull)
	switch {
	case err != nil:
		return pull, err
	case person != "":
		return pull, s.appendDecision(ctx, person, task.Story, events.Cancelled{})
	default:
		return s.reopen(ctx, client, task, pull)
	}
}

// reopen reopens a pull request or, if the forge refuses that, replaces it.
func (s *Syncer) reopen(ctx context.Context, client *forge.Client, task projections.PullTask, pull forge.Pull) (forge.Pull, error) {
	if err := s.restoreBase(ctx); err != nil {
		return pull, err
	}
	reopened, err := client.SetPullState(ctx, pull.Number, events.PullOpen)
	if faults.Kind(err) == events.FaultDeclined {
		return s.findOrOpenPullAfter(ctx, client, task, pull.Number)
	}
	return reopened, err
}

// restart closes and reopens a pull request, which is the only way to start its workflows without a push.
func (s *Syncer) restart(ctx context.Context, client *forge.Client, task projections.PullTask, pull forge.Pull) (forge.Pull, error) {
	if pull.State == events.PullOpen {
		if _, err := client.SetPullState(ctx, pull.Number, events.PullClosed); err != nil {
			return pull, err
		}
	}
	return s.reopen(ctx, client, task, pull)
}

// retarget aims a pull request at the base again. A forge aims it at the trunk when the base is merged and deleted.
func (s *Syncer) retarget(ctx context.Context, client *forge.Client, pull forge.Pull) (forge.Pull, error) {
	if err := s.restoreBase(ctx); err != nil {
		return pull, err
	}
	return client.SetPullBase(ctx, pull.Number, s.policy.Base)
}

// restoreBase puts back a base that was deleted since it was last observed.
func (s *Syncer) restoreBase(ctx context.Context) error {
	_, err := s.fleet.Observe(ctx)
	return err
}

// recordPull appends what was seen of a pull request, if it differs from what the log has.
func (s *Syncer) recordPull(ctx context.Context, task projections.PullTask, seen events.PullSeen) error {
	if reflect.DeepEqual(seen, task.PullSeen) {
		return nil
	}
	return ledger.IgnoreRefusal(s.fleet.Ledger.Append(ctx, events.About(task.Story, seen)))
}

// readReviews adds the reviews of a story's candidate to seen, and records that and the decision that they amount to.
// One request for changes outweighs any number of approvals.
func (s *Syncer) readReviews(ctx context.Context, client *forge.Client, task projections.PullTask, seen events.PullSeen) error {
	reviews, err := client.Reviews(ctx, seen.Number, seen.Commit, s.policy.Forge.Approvers)
	if err != nil {
		return err
	}
	for _, review := range reviews {
		if review.Approves {
			seen.Approvers = append(seen.Approvers, review.Login)
		} else {
			seen.Objectors = append(seen.Objectors, review.Login)
		}
	}
	if err := s.recordPull(ctx, task, seen); err != nil {
		return err
	}
	target := events.Target(seen.Commit)
	if i := slices.IndexFunc(reviews, func(r forge.Review) bool { return !r.Approves }); i >= 0 {
		reason, err := client.RequestedChanges(ctx, seen.Number, reviews[i])
		if err != nil {
			return err
		}
		return s.appendDecision(ctx, client.Actor(reviews[i].Login), task.Story, events.Rejection{Gate: events.MergeApproval, Target: target, Reason: reason})
	}
	if len(reviews) == 0 || len(seen.Failed) > 0 || seen.Head != seen.Commit {
		return nil
	}
	return s.appendDecision(ctx, client.Actor(reviews[0].Login), task.Story, events.Approval{Gate: events.MergeApproval, Target: target})
}
