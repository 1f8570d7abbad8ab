package desk

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/board"
	"landfall/lanes"
	"landfall/lanes/wholefile"
	"landfall/projections"
	"landfall/projections/explain"
	"landfall/projections/wording"
)

// freeIDs returns ids that no story has had, and that none in the operator's checkout is about to have.
func (n enactment) freeIDs(ctx context.Context, b *board.Board, count int) ([]events.StoryID, error) {
	var taken []events.StoryID
	n.View(func(s *projections.State) {
		for _, st := range s.Stories {
			taken = append(taken, st.ID)
		}
	})
	unmerged, unmergedErr := unmergedCards(ctx, n.Fleet, b, &n.policy, n.tip)
	edited, err := uncommittedCards(ctx, n.Fleet, b, n.policy.Board.Path)
	for _, card := range slices.Concat(unmerged, edited) {
		taken = append(taken, card.ID)
	}
	return lanes.NextIDs(b, taken, count), errors.CombineErrors(unmergedErr, err)
}

// previewPath returns the file that holds the digest of the stories that this clone last showed of a plan. Losing it costs a preview.
func previewPath(f *lanes.Fleet, id events.PlanID) string {
	return filepath.Join(lanes.Dir(f.Repo), "previews", string(id))
}

// Previewed reports whether a person has seen the plan's present stories here, or has already decided to create them.
func Previewed(f *lanes.Fleet, plan projections.PlanView) bool {
	shown, _ := wholefile.ReadJSON[events.Digest](previewPath(f, plan.ID))
	return shown == plan.Breakdown.Digest || plan.Intent != 0
}

// PreviewStories returns a plan's stories as the board will hold them, or as it was given them. They then count as previewed.
func PreviewStories(ctx context.Context, f *lanes.Fleet, plan explain.PlanDetail) (cards []events.Card, err error) {
	err = enact(ctx, f, func(n enactment) error {
		b, err := f.Board(ctx, &n.policy, n.tip)
		ids := plan.Stories
		if err == nil && len(ids) == 0 {
			ids, err = n.freeIDs(ctx, b, len(plan.Planned))
		}
		if err == nil {
			cards, _, err = lanes.LayOut(b, plan.Cards(ids))
		}
		if n.policy.Board.OnForge() {
			for i := range cards {
				cards[i].Path = "" // An issue is no file.
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return cards, wholefile.WriteJSON(previewPath(f, plan.ID), plan.Breakdown.Digest)
}

// CreateStories writes the breakdown that target names to the board, once. It also finishes a creation that was cut short.
func CreateStories(ctx context.Context, f *lanes.Fleet, id events.PlanID, target events.Target) error {
	return enact(ctx, f, func(n enactment) error {
		// The restore has looked too, but the base or the board may have been out of its reach.
		if _, err := f.FindCreatedStories(ctx); err != nil {
			return err
		}
		var view projections.PlanView
		var clash bool
		var err error
		f.View(func(s *projections.State) {
			view, err = s.FindPlan(id, time.Now())
			clash = s.AnyIDTaken(view.Stories)
		})
		if err != nil {
			return err
		}
		plan, err := f.PlanFile(ctx, view)
		if err != nil {
			return err
		}
		var commit events.SHA
		begun := plan.Phase == projections.PlanCreating && target == events.Target(plan.Breakdown.Digest)
		if begun {
			commit, err = n.find(ctx, plan.Intent)
		}
		if err == nil && commit == "" && (!begun || clash) {
			plan.Intent, plan.Stories, err = n.intendStories(ctx, plan, target)
		}
		if err == nil && commit == "" {
			plan.Stories, commit, err = n.draft(ctx, plan)
		}
		if err != nil {
			return err
		}
		return n.conclude(ctx, events.StoriesCreated{Plan: plan.ID, Stories: plan.Stories, Commit: commit})
	})
}

// intendStories records the person's decision, which gives the stories their ids.
func (n enactment) intendStories(ctx context.Context, plan explain.PlanDetail, target events.Target) (events.Seq, []events.StoryID, error) {
	b, err := n.Board(ctx, &n.policy, n.tip)
	if err != nil {
		return 0, nil, err
	}
	ids, err := n.freeIDs(ctx, b, len(plan.Planned))
	if err != nil {
		return 0, nil, err
	}
	intent, err := n.Decide(ctx, events.New(events.StoriesIntent{Plan: plan.ID, Target: target, Stories: ids, Replaces: plan.Intent}))
	return intent.Seq, ids, err
}

// draft puts a plan's stories on the board, and returns the ids that they got, with the commit if that took one.
func (n enactment) draft(ctx context.Context, plan explain.PlanDetail) ([]events.StoryID, events.SHA, error) {
	if n.policy.Board.OnForge() {
		ids, err := issueDesk{n.Fleet, &n.policy}.draft(ctx, plan)
		return ids, "", err
	}
	commit, err := n.writeStories(ctx, plan)
	return plan.Stories, commit, err
}

// writeStories commits the files of a plan's stories.
func (n enactment) writeStories(ctx context.Context, plan explain.PlanDetail) (events.SHA, error) {
	b, err := n.Board(ctx, &n.policy, n.tip)
	if err != nil {
		return "", err
	}
	_, files, err := lanes.LayOut(b, plan.Cards(plan.Stories))
	if err != nil {
		return "", err
	}
	for path := range files {
		if _, err := n.Repo.ReadFile(ctx, n.tip, path, board.MaxStorySize); !errors.Is(err, gitexec.ErrNotFound) {
			return "", errors.CombineErrors(err, errors.WithHint(errors.Newf("%s already exists", path), "rename that file, commit, and run this again"))
		}
	}
	return n.commit(ctx, plan.Intent, "Draft "+wording.List(plan.Stories)+lanes.FromPlan(plan.PlanView), files)
}
