package queue

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go"

	"landfall/events"
)

// leaseLane has one job, which is never acknowledged. The process that has claimed it holds the lease, and may drive.
const leaseLane events.Lane = "lease"

// pingTimeout is how long the driving process may take to answer a ping.
const pingTimeout = time.Second

// EnsureLease creates the lease's lane. It needs credentials that are allowed to drive.
func (q *Queues) EnsureLease(ctx context.Context) error {
	return q.ensure(ctx, map[events.Lane]int{leaseLane: 1})
}

// AcquireLease waits until no other process holds the project's lease. Keep it with Hold, and give it up with Release.
func (q *Queues) AcquireLease(ctx context.Context) (*Claim, error) {
	for {
		// The job is enqueued on each try, in case the stream was deleted in the meantime.
		if _, err := q.enqueue(ctx, leaseLane, "drive"); err != nil {
			return nil, err
		}
		if lease, err := q.requestJob(ctx, leaseLane); lease != nil || err != nil {
			return lease, err
		}
	}
}

func driverSubject(project string) string { return "landfall." + project + ".driver" }

// AnswerPings answers PingDriver until ctx ends. The lease cannot show whether
// a driver is alive, since its job stays pending after its holder has died.
func (q *Queues) AnswerPings(ctx context.Context) error {
	sub, err := q.client.Conn().Subscribe(driverSubject(q.opts.Project), func(ping *nats.Msg) { _ = ping.Respond(nil) })
	if err == nil {
		context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() })
	}
	return errors.Wrap(err, "listen for pings to the driver")
}

// PingDriver reports whether a process on any machine answers as the driver of a project.
func PingDriver(nc *nats.Conn, project string) bool {
	_, err := nc.Request(driverSubject(project), nil, pingTimeout)
	return err == nil
}
