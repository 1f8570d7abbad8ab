// Package desk carries out the commands by which a person writes to the board or
// the base: adding and queueing stories, creating a plan's, and publishing a profile.
// They run in the command's own process, and take no lane.
package desk

import (
	"context"

	"landfall/events"
	"landfall/lanes"
)

// A Desk is where a person writes stories, and queues them.
type Desk interface {
	// Priority returns the priority that the board calls name.
	Priority(name string) (events.Priority, error)
	// Add writes a new story as a draft, and returns it as it reads back.
	Add(ctx context.Context, card events.Card) (events.Card, error)
	// Queue marks stories ready. If one of them cannot be, none is touched.
	Queue(ctx context.Context, ids []events.StoryID) ([]events.Card, error)
	// Queued says what a story is after that.
	Queued() string
}

// Open opens the board for writing. The fleet cannot append afterwards.
func Open(ctx context.Context, f *lanes.Fleet) (Desk, error) {
	policy, err := f.Policy()
	if err != nil {
		return nil, err
	}
	if policy, _ = f.Relocated(policy); policy.Board.OnForge() {
		return issueDesk{f, &policy}, nil
	}
	return openFileDesk(ctx, f)
}
