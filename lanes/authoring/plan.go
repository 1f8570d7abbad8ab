package authoring

import (
	"context"
	"path/filepath"

	"landfall/events"
	"landfall/internal/message"
	"landfall/lanes/atomicfile"
	"landfall/lanes/boards"
	"landfall/lanes/commits"
	"landfall/lanes/fleet"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/explain"
)

// previewPath returns the file that holds the digest of the stories that this clone last showed of a plan. If it is lost, they are shown again.
func previewPath(f *fleet.Fleet, id events.PlanID) string {
	return filepath.Join(fleet.Dir(f.Repo), "previews", string(id))
}

// Previewed reports whether a person has seen the plan's present stories here, or has already decided to create them.
func Previewed(f *fleet.Fleet, plan projections.PlanView) bool {
	shown, _ := atomicfile.ReadJSON[events.Digest](previewPath(f, plan.ID))
	return shown == plan.Breakdown.Digest || plan.Intent != 0
}

// PreviewStories returns a plan's stories as the board will hold them, or as it was given them. They then count as previewed.
func PreviewStories(ctx context.Context, f *fleet.Fleet, plan explain.PlanDetail) (cards []events.Card, err error) {
	err = editBase(ctx, f, func(e baseEdit) (err error) {
		ids := plan.Stories
		if len(ids) == 0 {
			ids, err = e.board().FreeIDs(ctx, e.tip, len(plan.Planned))
		}
		if err == nil {
			cards, err = e.board().Preview(ctx, e.tip, plan.Cards(ids))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return cards, atomicfile.WriteJSON(previewPath(f, plan.ID), plan.Breakdown.Digest)
}

// CreateStories writes the breakdown that target names to the board, exactly once. It also finishes a creation that was interrupted.
func CreateStories(ctx context.Context, f *fleet.Fleet, runHook commits.HookRunner, id events.PlanID, target events.Target) error {
	return editBase(ctx, f, func(e baseEdit) error {
		// A restore looks for these too, but the base or the board may have been unreachable then.
		if _, err := RecordCreatedStories(ctx, f); err != nil {
			return err
		}
		var view projections.PlanView
		var idTaken bool
		var err error
		f.Ledger.View(func(s *projections.State) {
			view, err = s.FindPlan(id, f.Clock.Now())
			idTaken = s.AnyIDTaken(view.Stories)
		})
		if err != nil {
			return err
		}
		plan, err := fleet.ReadPlan(ctx, f.Log, view)
		if err != nil {
			return err
		}
		var commit events.SHA
		begun := plan.Phase == projections.PlanCreating && target == events.Target(plan.Breakdown.Digest)
		if begun {
			commit, err = e.findCommit(ctx, plan.Intent)
		}
		if err == nil && commit == "" && (!begun || idTaken) {
			plan.Intent, plan.Stories, err = recordIntent(ctx, e, plan, target)
		}
		if err == nil && commit == "" {
			plan.Stories, commit, err = e.board().CreatePlanned(ctx, e.tip, plan, func(draft message.Draft, edits boards.Edits) (events.SHA, error) {
				return e.commit(ctx, runHook, plan.Intent, draft, edits)
			})
		}
		if err != nil {
			return err
		}
		return e.recordDone(ctx, events.StoriesCreated{Plan: plan.ID, Stories: plan.Stories, Commit: commit})
	})
}

// recordIntent records the person's decision to create the stories, which gives them their ids.
func recordIntent(ctx context.Context, e baseEdit, plan explain.PlanDetail, target events.Target) (events.Seq, []events.StoryID, error) {
	ids, err := e.board().FreeIDs(ctx, e.tip, len(plan.Planned))
	if err != nil {
		return 0, nil, err
	}
	intent, err := e.fleet.AppendAsUser(ctx, events.New(events.StoriesIntent{Plan: plan.ID, Target: target, Stories: ids, Replaces: plan.Intent}))
	return intent.Seq, ids, err
}

// RecordCreatedStories ends each plan whose stories were created by events that a restore has lost, and returns those plans.
func RecordCreatedStories(ctx context.Context, f *fleet.Fleet) (created []events.PlanID, err error) {
	var plans []projections.PlanView
	var policy events.Policy
	f.Ledger.View(func(s *projections.State) { plans, policy = s.PlansAcrossGap(), s.Policy })
	for _, plan := range plans {
		found := events.StoriesFound{Plan: plan.ID}
		if found.Stories, found.Commit, err = f.Board(&policy).FindPlanned(ctx, plan); err != nil {
			return nil, err
		}
		if len(found.Stories) == 0 {
			continue
		}
		if err := ledger.IgnoreRefusal(f.Ledger.Append(ctx, events.New(found))); err != nil {
			return nil, err
		}
		created = append(created, plan.ID)
	}
	return created, nil
}
