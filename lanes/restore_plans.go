package lanes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/ledger"
	"landfall/lanes/trailer"
	"landfall/projections"
)

// FromPlan follows the stories' ids in the message of the commit that creates them.
func FromPlan(plan projections.PlanView) string {
	return fmt.Sprintf(" from plan %s\n\n%s", plan.ID, plan.Title)
}

// FindCreatedStories ends each plan whose stories were created within a gap in the log, and returns those plans.
func (f *Fleet) FindCreatedStories(ctx context.Context) (created []events.PlanID, err error) {
	var plans []projections.PlanView
	var policy events.Policy
	f.View(func(s *projections.State) { plans, policy = s.PlansAcrossGap(), s.Policy })
	for _, plan := range plans {
		found := events.StoriesFound{Plan: plan.ID}
		if policy.Board.OnForge() {
			found.Stories = ledger.Read(f.Ledger, func(s *projections.State) []events.StoryID { return issuesOf(s, plan) })
		} else if found.Commit, found.Stories, err = f.committedStories(ctx, &policy, plan); err != nil {
			return nil, err
		}
		if len(found.Stories) == 0 {
			continue
		}
		if err := ledger.IgnoreRefusal(f.Append(ctx, events.New(found))); err != nil {
			return nil, err
		}
		created = append(created, plan.ID)
	}
	return created, nil
}

// committedStories returns the commit, if any, by which an earlier log created a plan's stories, and their ids.
func (f *Fleet) committedStories(ctx context.Context, p *events.Policy, plan projections.PlanView) (events.SHA, []events.StoryID, error) {
	commits, err := f.Repo.Log(ctx, gitexec.LogOptions{To: f.BaseCommit(), Grep: trailer.KeyDecision + ": "})
	i := slices.IndexFunc(commits, func(c gitexec.Commit) bool {
		decision := trailer.DecisionOf(c)
		return decision.Log != f.LogID() && decision.Seq > plan.Events[0] && len(c.Parents) == 1 && strings.Contains(c.Message, FromPlan(plan))
	})
	if i < 0 || err != nil {
		return "", nil, err
	}
	commit := commits[i].SHA
	cards, _, err := fileBoard{f, p}.changes(ctx, commits[i].Parents[0], commit)
	ids := make([]events.StoryID, len(cards))
	for i, card := range cards {
		ids[i] = card.ID
	}
	slices.SortFunc(ids, projections.CompareIDs)
	return commit, ids, err
}

// issuesOf returns the issues that name a plan as their origin, and that the log first saw after the plan began.
// A plan that has its breakdown needs none: creating its issues finds those that exist, and opens the rest.
func issuesOf(s *projections.State, plan projections.PlanView) (ids []events.StoryID) {
	if plan.Breakdown.Digest != "" {
		return nil
	}
	for _, st := range s.Stories {
		if len(st.Events) > 0 && st.Events[0] > plan.Events[0] && strings.Contains(st.Card().Notes, plan.OriginNote()) {
			ids = append(ids, st.ID)
		}
	}
	slices.SortFunc(ids, projections.CompareIDs)
	return ids
}
