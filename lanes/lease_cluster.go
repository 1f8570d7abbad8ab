package lanes

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/lanes/graceful"
	"landfall/lanes/queue"
)

// standbyNoticeDelay is how long the wait for the lease may last before the operator is told of it.
const standbyNoticeDelay = 500 * time.Millisecond

// A clusterLease is the lease of a fleet on an outside server. The log's fencing tokens would keep the promises without
// one, but two daemons would each record their own checkout and preflight over the other's, and send every notification twice.
type clusterLease struct {
	daemon *daemon
	claim  *queue.Claim
}

func (l *clusterLease) acquire(ctx context.Context) (err error) {
	d := l.daemon
	if !d.opts.Loop {
		if d.fleet.DrivenOnCluster() {
			return errLeaseHeld(unnamedHolder)
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, 2*d.queues.AckWait()+standbyNoticeDelay, errLeaseHeld(unnamedHolder))
		defer cancel()
	}
	if err := d.queues.EnsureLease(ctx); err != nil {
		return err
	}
	defer graceful.Go(ctx, func(ctx context.Context) {
		if graceful.Sleep(ctx, standbyNoticeDelay) {
			d.announceStandby(unnamedHolder, "standing by until no other daemon drives this fleet")
			_ = d.markReady()
		}
	})()
	if l.claim, err = d.queues.AcquireLease(ctx); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (l *clusterLease) hold(ctx context.Context) (context.Context, func(), error) {
	held, lose := context.WithCancelCause(ctx)
	claimed, endHeartbeats := l.claim.Hold(ctx)
	context.AfterFunc(claimed, func() {
		if errors.Is(context.Cause(claimed), queue.ErrLost) {
			lose(errors.Mark(errors.New("lost touch with the cluster, and stopped driving"), errLeaseLost))
		}
	})
	return held, func() {
		lose(nil)
		endHeartbeats()
		l.claim.Release()
	}, errors.CombineErrors(l.daemon.queues.AnswerPings(held), l.daemon.fleet.Ledger.CatchUp(held))
}
