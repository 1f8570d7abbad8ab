package lanes

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/lanes/queue"
)

const (
	// leasePatience is how long the wait for the lease may last before the operator is told of it.
	leasePatience = 500 * time.Millisecond
	// unnamedHolder stands for a holder that has not said who it is.
	unnamedHolder = "a daemon on another clone"
)

// A clusterLease is the lease of a fleet on an outside server. The log's fences would keep the promises without
// one, but two daemons would each record their own checkout and preflight over the other's, and send every notice twice.
type clusterLease struct {
	*Fleet
	*drive
	delivery *queue.Delivery
}

func (l *clusterLease) acquire(ctx context.Context) (err error) {
	if !l.opts.Loop {
		if queue.CallDriver(l.conn.NATS(), l.nats.Project) {
			return errLeaseHeld(unnamedHolder)
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, 2*l.queues.AckWait()+leasePatience, errLeaseHeld(unnamedHolder))
		defer cancel()
	}
	if err := l.queues.OfferLease(ctx); err != nil {
		return err
	}
	defer background(ctx, func(ctx context.Context) {
		if rest(ctx, leasePatience) {
			l.standBy(unnamedHolder, "standing by until no other daemon drives this fleet")
			_ = l.lock.ready() // It only lets `daemon start` return.
		}
	})()
	if l.delivery, err = l.queues.Lease(ctx); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (l *clusterLease) hold(ctx context.Context) (context.Context, func(), error) {
	held, lose := context.WithCancelCause(ctx)
	beating, endHold := l.delivery.Hold(ctx)
	context.AfterFunc(beating, func() {
		if errors.Is(context.Cause(beating), queue.ErrLost) {
			lose(errors.Mark(errors.New("lost touch with the cluster, and stopped driving"), errLeaseLost))
		}
	})
	return held, func() {
		lose(nil)
		endHold()
		l.delivery.Release()
	}, errors.CombineErrors(l.queues.AnswerCalls(held), l.CatchUp(held))
}
