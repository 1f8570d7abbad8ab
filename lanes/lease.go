package lanes

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/lanes/queue"
)

// errLeaseLost is the cause with which the context of a lease's holder ends, if it is no longer the holder.
var errLeaseLost = errors.New("the lease on the fleet was lost")

// A lease lets one daemon drive a fleet that several clones could.
type lease interface {
	// acquire stands by until no other daemon drives. Without Loop it gives errLeaseHeld once the holder has shown that it is alive.
	acquire(ctx context.Context) error
	// hold keeps the lease until release is called. Held ends with ctx, or with a cause that is marked errLeaseLost.
	hold(ctx context.Context) (held context.Context, release func(), err error)
}

// errLeaseHeld returns the error of a drive that does not stand by.
func errLeaseHeld(holder string) error {
	return errors.WithHint(errors.Newf("%s is driving this fleet", holder),
		"watch it with `landfall status`, or stand by for it with `landfall drive --loop`")
}

// Driven reports whether a process serves this log, from this clone or any other.
func (f *Fleet) Driven() bool {
	_, here := RunningDriver(f.Repo)
	return here || !f.embedded() && queue.CallDriver(f.conn.NATS(), f.nats.Project)
}

// leaseFor returns the lease that a drive needs, or nil if the lock on the repository is enough.
func (f *Fleet) leaseFor(d *drive) lease {
	switch {
	case !f.embedded():
		return &clusterLease{Fleet: f, drive: d}
	case f.config != nil && f.config.Remote != "" && d.opts.Only == nil:
		return newRemoteLease(f, d)
	}
	return nil
}

// driveLeased drives for as long as it holds the lease, and stands by whenever it does not.
func (f *Fleet) driveLeased(ctx context.Context, d *drive, l lease) error {
	for {
		lost, err := f.driveOneLease(ctx, d, l)
		switch {
		case ctx.Err() != nil:
			return err
		case lost != nil:
			d.reporter.note(lost.Error())
		case !d.opts.Loop || f.embedded() || !d.reporter.outlasts(err):
			return err
		}
	}
}

func (f *Fleet) driveOneLease(ctx context.Context, d *drive, l lease) (lost, err error) {
	if err := l.acquire(ctx); errors.Is(err, errStandbyEnded) {
		return nil, nil
	} else if err != nil {
		return nil, UnlessStopped(ctx, err)
	}
	held, release, err := l.hold(ctx)
	defer release()
	if err = UnlessStopped(held, errors.CombineErrors(err, d.lock.standBy(""))); err == nil {
		err = f.driveAlone(held, d)
	}
	if cause := context.Cause(held); errors.Is(cause, errLeaseLost) {
		return cause, err
	}
	return nil, err
}

// standBy tells the operator, and the commands that ask, for whom this drive waits.
func (d *drive) standBy(holder, note string) {
	d.reporter.note(note)
	// This only informs other commands, and driveAlone reports a file that cannot be written.
	_ = d.lock.standBy(holder)
}
