package lanes

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/board"
	"landfall/lanes/wholefile"
	"landfall/projections"
)

// nextIDs returns the n ids that follow those that are taken.
func nextIDs(b *board.Board, taken []events.StoryID, n int) []events.StoryID {
	for range n {
		taken = append(taken, b.NextID(taken))
	}
	return taken[len(taken)-n:]
}

// layOut returns the files of new stories, and the stories as those files read back.
func layOut(b *board.Board, cards []events.Card) (read []events.Card, files map[string][]byte, err error) {
	files = make(map[string][]byte, len(cards))
	for _, card := range cards {
		edit, err := b.Write(card)
		if err != nil {
			return nil, nil, err
		}
		card, _ = b.Read(edit.Path, edit.Content)
		read, files[edit.Path] = append(read, card), edit.Content
	}
	return read, files, nil
}

// freeIDs returns n ids that no story has had, and that none in the operator's checkout is about to have.
func (f *Fleet) freeIDs(ctx context.Context, b *board.Board, n int) ([]events.StoryID, error) {
	var taken []events.StoryID
	var dir string
	f.View(func(s *projections.State) {
		dir = s.Policy.Board.Path
		for _, st := range s.Stories {
			taken = append(taken, st.ID)
		}
	})
	edited, err := f.uncommittedCards(ctx, b, dir)
	for _, card := range edited {
		taken = append(taken, card.ID)
	}
	return nextIDs(b, taken, n), err
}

// previewPath returns the file that holds the digest of the stories that this clone last showed of a plan. Losing it costs a preview.
func (f *Fleet) previewPath(id events.PlanID) string {
	return filepath.Join(Dir(f.Repo), "previews", string(id))
}

// Previewed reports whether a person has seen the plan's present stories here, or has already decided to create them.
func (f *Fleet) Previewed(plan projections.PlanView) bool {
	shown, _ := wholefile.ReadJSON[events.Digest](f.previewPath(plan.ID))
	return shown == plan.Breakdown.Digest || plan.Intent != 0
}

// PreviewStories returns a plan's stories as the board will hold them, or as it was given them. They then count as previewed.
func (f *Fleet) PreviewStories(ctx context.Context, plan projections.PlanFile) (cards []events.Card, err error) {
	err = f.enact(ctx, func(n enactment) error {
		b, err := f.Board(ctx, &n.policy, n.tip)
		ids := plan.Stories
		if err == nil && len(ids) == 0 {
			ids, err = f.freeIDs(ctx, b, len(plan.Planned))
		}
		if err == nil {
			cards, _, err = layOut(b, plan.Cards(ids))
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
	return cards, wholefile.WriteJSON(f.previewPath(plan.ID), plan.Breakdown.Digest)
}

// CreateStories writes the breakdown that target names to the board, once. It also finishes a creation that was cut short.
func (f *Fleet) CreateStories(ctx context.Context, id events.PlanID, target events.Target) error {
	return f.enact(ctx, func(n enactment) error {
		var view projections.PlanView
		var clash bool
		var err error
		f.View(func(s *projections.State) {
			view, err = s.FindPlan(id, time.Now())
			clash = s.AnyTaken(view.Stories)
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
			plan.Stories, commit, err = n.shelf(&n.policy).draft(ctx, n, plan)
		}
		if err != nil {
			return err
		}
		return n.conclude(ctx, events.StoriesCreated{Plan: plan.ID, Stories: plan.Stories, Commit: commit})
	})
}

// intendStories records the person's decision, which gives the stories their ids.
func (n enactment) intendStories(ctx context.Context, plan projections.PlanFile, target events.Target) (events.Seq, []events.StoryID, error) {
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

func (fileBoard) draft(ctx context.Context, n enactment, plan projections.PlanFile) ([]events.StoryID, events.SHA, error) {
	commit, err := n.writeStories(ctx, plan)
	return plan.Stories, commit, err
}

// writeStories commits the files of a plan's stories.
func (n enactment) writeStories(ctx context.Context, plan projections.PlanFile) (events.SHA, error) {
	b, err := n.Board(ctx, &n.policy, n.tip)
	if err != nil {
		return "", err
	}
	_, files, err := layOut(b, plan.Cards(plan.Stories))
	if err != nil {
		return "", err
	}
	for path := range files {
		if _, err := n.Repo.ReadFile(ctx, gitexec.SHA(n.tip), path, board.MaxStorySize); !errors.Is(err, gitexec.ErrNotFound) {
			return "", errors.CombineErrors(err, errors.WithHint(errors.Newf("%s already exists", path), "rename that file, commit, and run this again"))
		}
	}
	return n.commit(ctx, plan.Intent, fmt.Sprintf("Draft %s from plan %s\n\n%s", projections.ListOf(plan.Stories), plan.ID, plan.Title), files)
}
