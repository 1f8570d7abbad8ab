package queue

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go"

	"landfall/events"
)

// leaseLane has one job, which is never acknowledged. Whoever holds it drives.
const leaseLane events.Lane = "lease"

// callPatience is how long a driver may take to say that it is there.
const callPatience = time.Second

// EnsureLease sets the lease up, which only credentials that may drive can do.
func (q *Queues) EnsureLease(ctx context.Context) error {
	return q.ensure(ctx, map[events.Lane]int{leaseLane: 1})
}

// Lease waits until no other process holds the project's lease. Keep it with Hold, and give it up with Release.
func (q *Queues) Lease(ctx context.Context) (*Claim, error) {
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

func driverSubject(project string) string { return "landfall." + project + ".driver" }

// AnswerPings tells whoever calls that this process drives, until ctx ends. The lease
// itself cannot tell them: it stays pending when its holder is dead.
func (q *Queues) AnswerPings(ctx context.Context) error {
	sub, err := q.link.Conn().Subscribe(driverSubject(q.opts.Project), func(call *nats.Msg) { _ = call.Respond(nil) })
	if err == nil {
		context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() })
	}
	return errors.Wrap(err, "listen for calls to the driver")
}

// PingDriver reports whether a process on any machine says that it drives a project.
func PingDriver(nc *nats.Conn, project string) bool {
	_, err := nc.Request(driverSubject(project), nil, callPatience)
	return err == nil
}
