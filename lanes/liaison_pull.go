package lanes

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"landfall/events"
	"landfall/internal/forge"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// mergePolls is for how many polls a landed pull request is left open, for the forge to see that it is merged.
const mergePolls = 4

// tend brings the pull request from a branch, and what the log knows of it, up to date.
func (l liaison) tend(ctx context.Context, branch string) error {
	l.link.hearing.Lock()
	defer l.link.hearing.Unlock()
	var errand projections.PullTask
	var wanted bool
	if l.View(func(s *projections.State) { errand, wanted = s.PullTask(branch) }); !wanted {
		return nil
	}
	pull, err := l.pullOf(ctx, errand)
	if err == nil && errand.Obsolete && pull.State == events.PullOpen {
		pull.State, err = l.retire(ctx, errand)
	} else if err == nil && pull.State == events.PullClosed && !errand.Obsolete {
		err = l.cancel(ctx, errand.Story, pull)
	}
	if err != nil {
		return err
	}
	seen := events.PullSeen{Number: pull.Number, URL: pull.URL, Branch: branch, Commit: errand.Commit, Head: pull.Head, State: pull.State}
	switch {
	case pull.State != events.PullOpen:
		if errand.Obsolete && pull.Head == errand.Commit {
			_ = l.put(ctx, branch, "") // The attempt's own ref holds the commit, and the forge may have deleted this one.
		}
		return l.saw(ctx, errand, seen)
	case errand.Current:
		return l.hear(ctx, errand, seen)
	default:
		return nil
	}
}

// pullOf returns an errand's pull request, which it opens if there is none.
func (l liaison) pullOf(ctx context.Context, errand projections.PullTask) (forge.Pull, error) {
	if errand.Number != 0 {
		return l.client.Pull(ctx, errand.Number)
	}
	if pulls, err := l.client.Pulls(ctx, errand.Branch, l.policy.Base); err != nil {
		return forge.Pull{}, err
	} else if len(pulls) > 0 {
		return pulls[0], nil
	}
	evidence, err := l.evidence(ctx, errand.Story)
	if err == nil {
		err = l.put(ctx, errand.Branch, errand.Commit)
	}
	if err != nil {
		return forge.Pull{}, err
	}
	return l.client.OpenPull(ctx, errand.Branch, l.policy.Base, evidence.PullText(l.policy.Forge.Approvers))
}

// retire says why a pull request is no longer needed, and closes it.
func (l liaison) retire(ctx context.Context, errand projections.PullTask) (events.PullState, error) {
	why := "This candidate will not land: another has taken its place, or its story was withdrawn."
	if errand.Landing != "" {
		if time.Since(errand.Since) < mergePolls*time.Duration(l.policy.Poll) {
			return events.PullOpen, nil
		}
		why = fmt.Sprintf("Landed as %s.", errand.Landing)
	}
	if _, err := l.client.CommentOnce(ctx, errand.Number, forge.KeyOf(l.log, errand.Branch), func() (string, error) { return why, nil }); err != nil {
		return "", err
	}
	return events.PullClosed, l.client.ClosePull(ctx, errand.Number)
}

// cancel withdraws a story in the name of the person who closed its pull request.
func (l liaison) cancel(ctx context.Context, story events.StoryID, pull forge.Pull) error {
	person, err := l.client.ClosedBy(ctx, pull.Number)
	if err != nil {
		return err
	}
	return l.decideAs(ctx, person, story, events.Cancelled{})
}

func (l liaison) saw(ctx context.Context, errand projections.PullTask, seen events.PullSeen) error {
	if reflect.DeepEqual(seen, errand.PullSeen) {
		return nil
	}
	return ledger.IgnoreRefusal(l.Append(ctx, events.About(errand.Story, seen)))
}

// hear records the checks and reviews of a story's candidate, and the decision that they come to. One objection outweighs every approval.
func (l liaison) hear(ctx context.Context, errand projections.PullTask, seen events.PullSeen) (err error) {
	if seen.Pending, seen.Failed, err = l.client.Checks(ctx, seen.Commit, l.policy.Forge.Checks); err != nil {
		return err
	}
	reviews, err := l.client.Reviews(ctx, seen.Number, seen.Commit, l.policy.Forge.Approvers)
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
	if err := l.saw(ctx, errand, seen); err != nil {
		return err
	}
	target := events.Target(seen.Commit)
	if i := slices.IndexFunc(reviews, func(r forge.Review) bool { return !r.Approves }); i >= 0 {
		reason, err := l.client.RequestedChanges(ctx, seen.Number, reviews[i])
		if err != nil {
			return err
		}
		return l.decideAs(ctx, l.client.Actor(reviews[i].Login), errand.Story, events.Rejection{Gate: events.GateMerge, Target: target, Reason: reason})
	}
	if len(reviews) == 0 || len(seen.Failed) > 0 || seen.Head != seen.Commit {
		return nil
	}
	return l.decideAs(ctx, l.client.Actor(reviews[0].Login), errand.Story, events.Approval{Gate: events.GateMerge, Target: target})
}

// hearOnceMore reads the pull requests of a train just before its swap. What
// is merged by hand after this moves the base, and the swap is then lost.
func (j *job) hearOnceMore(ctx context.Context, cars []events.Car) error {
	defer beginForgeWait(ctx)()
	for _, errand := range ledger.Read(j.Ledger, (*projections.State).ForgeTasks).Pulls {
		if !errand.Current || !slices.ContainsFunc(cars, func(car events.Car) bool { return car.Story == errand.Story }) {
			continue
		}
		l, err := j.liaison(ctx, &j.policy)
		if err == nil {
			err = l.tend(ctx, errand.Branch)
		}
		if err != nil {
			_ = j.noteOutage(ctx, events.ServiceForge, err)
			return err
		}
	}
	return nil
}
