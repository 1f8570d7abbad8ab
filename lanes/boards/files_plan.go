package boards

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/board"
	"landfall/internal/message"
	"landfall/lanes/ledger"
	"landfall/lanes/trailer"
	"landfall/projections"
	"landfall/projections/explain"
	"landfall/projections/wording"
)

func (b fileBoard) FreeIDs(ctx context.Context, tip events.SHA, n int) ([]events.StoryID, error) {
	format, err := b.Format(ctx, tip)
	if err != nil {
		return nil, err
	}
	taken := ledger.Read(b.Ledger, storyIDs)
	unmerged, unmergedErr := b.unmergedCards(ctx, format, tip)
	edited, err := b.uncommittedCards(ctx, format)
	for _, card := range slices.Concat(unmerged, edited) {
		taken = append(taken, card.ID)
	}
	return NextIDs(format, taken, n), errors.CombineErrors(unmergedErr, err)
}

func (b fileBoard) Preview(ctx context.Context, tip events.SHA, cards []events.Card) ([]events.Card, error) {
	format, err := b.Format(ctx, tip)
	if err != nil {
		return nil, err
	}
	read, _, err := render(format, cards)
	return read, err
}

func (b fileBoard) CreatePlanned(ctx context.Context, tip events.SHA, plan explain.PlanDetail, commit CommitFunc) ([]events.StoryID, events.SHA, error) {
	format, err := b.Format(ctx, tip)
	if err != nil {
		return nil, "", err
	}
	_, files, err := render(format, plan.Cards(plan.Stories))
	if err != nil {
		return nil, "", err
	}
	edits := Edits{}
	for path, content := range files {
		if _, err := b.Repo.ReadFile(ctx, tip, path, board.MaxStorySize); !errors.Is(err, gitexec.ErrNotFound) {
			return nil, "", errors.CombineErrors(err, errors.WithHint(errors.Newf("%s already exists", path), "rename that file, commit, and run this again"))
		}
		if edits[path], err = b.Repo.WriteEntry(ctx, tip, path, content); err != nil {
			return nil, "", err
		}
	}
	created, err := commit(message.Draft{Type: message.Chore, Subject: "Draft " + wording.List(plan.Stories) + fromPlan(plan.PlanView), Body: plan.Title}, edits)
	return plan.Stories, created, err
}

// fromPlan follows the stories' ids in the message of the commit that creates them, whose body is the plan's title.
func fromPlan(plan projections.PlanView) string { return " from plan " + string(plan.ID) }

// createsStoriesOf reports whether a commit's message is that of the commit which creates a plan's stories.
func createsStoriesOf(c gitexec.Commit, plan projections.PlanView) bool {
	return strings.Contains(message.Words(message.Clean(c.Message)), message.Words(message.Clean(fromPlan(plan)+"\n\n"+plan.Title)))
}

// FindPlanned looks for the commit by which an earlier log created the plan's stories.
func (b fileBoard) FindPlanned(ctx context.Context, plan projections.PlanView) ([]events.StoryID, events.SHA, error) {
	commits, err := b.Repo.Log(ctx, gitexec.LogOptions{To: b.Ledger.BaseCommit(), Grep: trailer.KeyDecision + ": "})
	i := slices.IndexFunc(commits, func(c gitexec.Commit) bool {
		decision := trailer.DecisionOf(c)
		return decision.Log != b.Ledger.LogID() && decision.Seq > plan.Events[0] && len(c.Parents) == 1 && createsStoriesOf(c, plan)
	})
	if i < 0 || err != nil {
		return nil, "", err
	}
	cards, _, err := b.Changes(ctx, commits[i].Parents[0], commits[i].SHA)
	ids := make([]events.StoryID, len(cards))
	for i, card := range cards {
		ids[i] = card.ID
	}
	slices.SortFunc(ids, projections.CompareIDs)
	return ids, commits[i].SHA, err
}
