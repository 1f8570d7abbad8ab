package lanes

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/lanes/queue"
)

// leasePatience is how long the wait for the lease may last before the operator is told of it.
const leasePatience = 500 * time.Millisecond

var errLeaseHeld = errors.WithHint(errors.New("a daemon on another clone is driving this fleet"),
	"watch it with `landfall status`, or stand by for it with `landfall drive --loop`")

// Driven reports whether a process drives the fleet, from this clone or any other.
func (f *Fleet) Driven() bool {
	_, here := RunningDriver(f.Repo)
	return here || !f.embedded() && queue.CallDriver(f.conn.NATS(), f.nats.Project)
}

// driveShared drives a fleet on an outside server, for as long as it holds the lease.
// The log's fences would keep the promises without one, but two daemons would each
// record their own checkout and preflight over the other's, and send every notice twice.
func (f *Fleet) driveShared(ctx context.Context, d *drive) error {
	for {
		lost, err := f.driveOneLease(ctx, d)
		switch {
		case ctx.Err() != nil:
			return err
		case lost:
			d.reporter.note("lost touch with the cluster, and stopped driving")
		case !d.opts.Loop || !d.reporter.outlasts(err):
			return err
		}
	}
}

func (f *Fleet) driveOneLease(ctx context.Context, d *drive) (lost bool, err error) {
	lease, err := f.awaitLease(ctx, d)
	if err != nil {
		return false, UnlessStopped(ctx, err)
	}
	defer lease.Release()
	held, endHold := lease.Hold(ctx)
	defer endHold()
	if err = errors.CombineErrors(d.queues.AnswerCalls(held), f.CatchUp(held)); err == nil {
		err = f.driveAlone(held, d)
	}
	return errors.Is(context.Cause(held), queue.ErrLost), err
}

// awaitLease stands by until no other daemon drives. Without Loop it waits only as long as a dead one's lease could last.
func (f *Fleet) awaitLease(ctx context.Context, d *drive) (*queue.Delivery, error) {
	if !d.opts.Loop {
		if queue.CallDriver(f.conn.NATS(), f.nats.Project) {
			return nil, errLeaseHeld
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, 2*d.queues.AckWait()+leasePatience, errLeaseHeld)
		defer cancel()
	}
	if err := d.queues.OfferLease(ctx); err != nil {
		return nil, err
	}
	told := make(chan struct{})
	tell := time.AfterFunc(leasePatience, func() {
		defer close(told)
		d.reporter.note("standing by until no other daemon drives this fleet")
		// It only lets `daemon start` return, and driveAlone reports its failure.
		_ = d.lock.ready()
	})
	lease, err := d.queues.Lease(ctx)
	if !tell.Stop() {
		<-told
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return lease, err
}
