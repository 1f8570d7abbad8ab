package queue

import (
	"context"

	"landfall/events"
)

// leaseLane has one job, which is never acknowledged. Whoever holds it drives.
const leaseLane events.Lane = "lease"

// Lease waits until no other process holds the project's lease. Keep it with Hold, and give it up with Release.
func (q *Queues) Lease(ctx context.Context) (*Delivery, error) {
	if err := q.ensure(ctx, map[events.Lane]int{leaseLane: 1}); err != nil {
		return nil, err
	}
	for {
		// Asking again each time mends a queue that was lost meanwhile.
		if _, err := q.enqueue(ctx, leaseLane, "drive"); err != nil {
			return nil, err
		}
		if lease, err := q.try(ctx, leaseLane); lease != nil || err != nil {
			return lease, err
		}
	}
}
