package desk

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
	"landfall/lanes"
	"landfall/projections/explain"
)

// An issueDesk writes stories as issues.
type issueDesk struct {
	fleet  *lanes.Fleet
	policy *events.Policy
}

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
	issues, err := d.fleet.Issues(ctx, d.policy)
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

// Queued implements Desk.
func (issueDesk) Queued() string { return "ready" }

// open makes a draft issue of each card, once for each key, and returns them as
// they read back. A card's id only stands in for its number in the dependencies of those after it.
func (d issueDesk) open(ctx context.Context, since time.Time, cards []events.Card, key func(i int) forge.Key) ([]events.Card, error) {
	opened := make([]events.Card, len(cards))
	issues, err := d.fleet.Issues(ctx, d.policy)
	if err != nil {
		return opened, err
	}
	// The forge has no compare-and-swap: two commands at once would both find no issue.
	lock := flock.New(filepath.Join(lanes.Dir(d.fleet.Repo), "issues.lock"))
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
			return opened, errors.WithHint(err, "run this again when that is mended: no issue is opened twice")
		}
	}
	return opened, nil
}

// draft opens the issues of a plan's stories, and returns the ids that they got.
// Their keys derive from the plan's first event, so they are also found after a restore has lost the decision to create them.
func (d issueDesk) draft(ctx context.Context, plan explain.PlanDetail) (ids []events.StoryID, err error) {
	started, err := d.fleet.Log.Get(ctx, plan.Events[0])
	if err != nil {
		return nil, err
	}
	cards, err := d.open(ctx, started.Time, plan.Cards(plan.Stories), func(i int) forge.Key { return forge.KeyOf(started.Hash, i) })
	for _, card := range cards {
		ids = append(ids, card.ID)
	}
	return ids, err
}
