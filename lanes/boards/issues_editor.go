package boards

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"

	"landfall/events"
	"landfall/internal/board"
	"landfall/internal/forge"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/explain"
)

// Edit returns the board itself: issues are edited on the forge, with no local state.
func (b issueBoard) Edit(context.Context) (Editor, error) { return b, nil }

func (issueBoard) Priority(name string) (events.Priority, error) {
	return board.ForIssues().Priority(name)
}

func (issueBoard) DescribeQueued() string { return "ready" }

// Add is safe to repeat after a timeout: it then finds the issue that the first try opened.
func (b issueBoard) Add(ctx context.Context, card events.Card) (events.Card, error) {
	if card.ID != "" {
		return card, errors.WithHint(errors.New("the forge gives an issue its number"), "leave out --id")
	}
	cards, err := b.openIssues(ctx, time.Now(), []events.Card{card}, func(int) forge.Key { return forge.KeyOf(card) })
	return cards[0], err
}

func (b issueBoard) Queue(ctx context.Context, ids []events.StoryID, _ MessageFunc) (cards []events.Card, err error) {
	issues, err := b.issues(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		card, err := issues.PreviewReady(ctx, id)
		if err != nil {
			return nil, err
		}
		cards = append(cards, card)
	}
	for _, id := range ids {
		if err := issues.SetStatus(ctx, id, events.StatusReady); err != nil {
			return nil, err
		}
	}
	return cards, nil
}

// FreeIDs returns placeholders, since the forge numbers the issues when they are opened.
func (b issueBoard) FreeIDs(_ context.Context, _ events.SHA, n int) ([]events.StoryID, error) {
	return NextIDs(board.ForIssues(), ledger.Read(b.Ledger, storyIDs), n), nil
}

func (issueBoard) Preview(_ context.Context, _ events.SHA, cards []events.Card) ([]events.Card, error) {
	read, _, err := render(board.ForIssues(), cards)
	for i := range read {
		read[i].Path = "" // An issue has no file.
	}
	return read, err
}

// CreatePlanned derives each issue's key from the plan's first event, so the issues are found again even after a restore has lost the decision to create them.
func (b issueBoard) CreatePlanned(ctx context.Context, _ events.SHA, plan explain.PlanDetail, _ CommitFunc) (ids []events.StoryID, _ events.SHA, err error) {
	started, err := b.Log.Get(ctx, plan.Events[0])
	if err != nil {
		return nil, "", err
	}
	cards, err := b.openIssues(ctx, started.Time, plan.Cards(plan.Stories), func(i int) forge.Key { return forge.KeyOf(started.Hash, i) })
	for _, card := range cards {
		ids = append(ids, card.ID)
	}
	return ids, "", err
}

// FindPlanned returns the issues that name the plan as their origin, and that the log first saw after the plan began.
// A plan that still has its breakdown needs none: CreatePlanned finds the issues that exist, and opens the rest.
func (b issueBoard) FindPlanned(_ context.Context, plan projections.PlanView) (ids []events.StoryID, _ events.SHA, _ error) {
	if plan.Breakdown.Digest != "" {
		return nil, "", nil
	}
	b.Ledger.View(func(s *projections.State) {
		for _, st := range s.Stories {
			if len(st.Events) > 0 && st.Events[0] > plan.Events[0] && strings.Contains(st.Card().Notes, plan.OriginNote()) {
				ids = append(ids, st.ID)
			}
		}
	})
	slices.SortFunc(ids, projections.CompareIDs)
	return ids, "", nil
}

// openIssues opens a draft issue for each card, unless one with its key was opened since the given time, and returns
// them as they read back. A card's id is a placeholder, which is replaced by the issue's number in the dependencies of later cards.
func (b issueBoard) openIssues(ctx context.Context, since time.Time, cards []events.Card, key func(i int) forge.Key) ([]events.Card, error) {
	opened := make([]events.Card, len(cards))
	issues, err := b.issues(ctx)
	if err != nil {
		return opened, err
	}
	// The forge has no compare-and-swap: without the lock, two commands at once would both find no issue.
	lock := flock.New(filepath.Join(b.LockDir, "issues.lock"))
	if err := lock.Lock(); err != nil {
		return opened, errors.WithStack(err)
	}
	defer func() { _ = lock.Close() }()
	for i, card := range cards {
		card.DependsOn = slices.Clone(card.DependsOn)
		for k, id := range card.DependsOn {
			if earlier := slices.IndexFunc(cards[:i], func(c events.Card) bool { return c.ID == id }); earlier >= 0 {
				card.DependsOn[k] = opened[earlier].ID
			}
		}
		if opened[i], err = issues.Create(ctx, key(i), since, card); err != nil {
			return opened, errors.WithHint(err, "run this again when that is fixed: no issue is opened twice")
		}
	}
	return opened, nil
}
