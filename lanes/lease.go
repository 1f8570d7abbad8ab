package lanes

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/lanes/fleet"
	"landfall/lanes/graceful"
)

// unnamedHolder describes the holder of a lease that has not said who it is.
const unnamedHolder = "a daemon on another clone"

// errLeaseLost marks the cause with which the context of a lease's holder ends, if it is no longer the holder.
var errLeaseLost = errors.New("the lease on the fleet was lost")

// A lease lets only one daemon drive a fleet that several clones could drive.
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

// lease returns the lease that the daemon needs, or nil if the lock on the repository is enough.
func (d *daemon) lease() lease {
	switch file := d.config(); {
	case !d.fleet.Embedded():
		return &clusterLease{daemon: d}
	case file != nil && file.Remote != "" && d.opts.Only == nil:
		return newRemoteLease(d, &file.Policy)
	}
	return nil
}

// driveWithLease drives for as long as it holds the lease, and stands by whenever it does not.
func (d *daemon) driveWithLease(ctx context.Context, l lease) error {
	for {
		lost, err := d.acquireAndDrive(ctx, l)
		switch {
		case ctx.Err() != nil:
			return err
		case lost != nil:
			d.reporter.note(lost.Error())
		case !d.opts.Loop || d.fleet.Embedded() || !d.reporter.noteLongOutage(err):
			return err
		}
	}
}

// acquireAndDrive drives once. If that ends because the lease is lost, lost says how.
func (d *daemon) acquireAndDrive(ctx context.Context, l lease) (lost, err error) {
	if err := l.acquire(ctx); errors.Is(err, errStandbyEnded) {
		return nil, nil
	} else if err != nil {
		return nil, graceful.IgnoreIfStopped(ctx, err)
	}
	held, release, err := l.hold(ctx)
	defer release()
	if err = graceful.IgnoreIfStopped(held, errors.CombineErrors(err, d.markStandby(""))); err == nil {
		err = d.drive(held)
	}
	if cause := context.Cause(held); errors.Is(cause, errLeaseLost) {
		return cause, err
	}
	return nil, err
}

// announceStandby tells the operator, and the commands that ask, for whom this daemon waits.
func (d *daemon) announceStandby(holder, note string) {
	d.reporter.note(note)
	_ = d.markStandby(holder) // This only informs other commands. If the file cannot be written, drive reports that.
}

func (d *daemon) markStandby(holder string) error {
	return d.lock.Update(func(driver *fleet.Driver) { driver.StandsByFor = holder })
}
