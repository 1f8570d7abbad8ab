package lanes

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"

	"landfall/events"
	"landfall/internal/board"
	"landfall/internal/forge"
)

// An issueDesk writes stories as issues.
type issueDesk struct{ issueBoard }

func (b issueBoard) desk(context.Context) (Desk, error) { return issueDesk{b}, nil }

// Priority implements Desk.
func (issueDesk) Priority(name string) (events.Priority, error) {
	return board.ForIssues().Priority(name)
}

// Add implements Desk. Typed again after a time-out, it finds the issue that the first try opened.
func (d issueDesk) Add(ctx context.Context, card events.Card) (events.Card, error) {
	if card.ID != "" {
		return card, errors.WithHint(errors.New("the forge gives an issue its number"), "leave out --id")
	}
	cards, err := d.open(ctx, time.Now(), []events.Card{card}, func(int) forge.Key { return forge.KeyOf(card) })
	return cards[0], err
}

// Queue implements Desk.
func (d issueDesk) Queue(ctx context.Context, ids []events.StoryID) (cards []events.Card, err error) {
	issues, err := d.issues(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		card, err := issues.Ready(ctx, id)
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

// Queued implements Desk.
func (issueDesk) Queued() string { return "ready" }

// open makes a draft issue of each card, once for each key, and returns them as
// they read back. A card's id only stands in for its number: each is opened after those that it depends on.
func (b issueBoard) open(ctx context.Context, since time.Time, cards []events.Card, key func(i int) forge.Key) ([]events.Card, error) {
	opened := make([]events.Card, len(cards))
	issues, err := b.issues(ctx)
	if err != nil {
		return opened, err
	}
	// The forge has no compare-and-swap: two commands at once would both find no issue.
	lock := flock.New(filepath.Join(Dir(b.Repo), "issues.lock"))
	if err := lock.Lock(); err != nil {
		return opened, errors.WithStack(err)
	}
	defer func() { _ = lock.Close() }()
	var openOne func(i int) error
	openOne = func(i int) (err error) {
		if opened[i].ID != "" {
			return nil
		}
		card := cards[i]
		card.DependsOn = slices.Clone(card.DependsOn)
		for k, id := range card.DependsOn {
			if other := slices.IndexFunc(cards, func(c events.Card) bool { return c.ID == id }); other >= 0 {
				if err := openOne(other); err != nil {
					return err
				}
				card.DependsOn[k] = opened[other].ID
			}
		}
		opened[i], err = issues.Create(ctx, key(i), since, card)
		return err
	}
	for i := range cards {
		if err := openOne(i); err != nil {
			return opened, errors.WithHint(err, "run this again when that is mended: no issue is opened twice")
		}
	}
	return opened, nil
}
