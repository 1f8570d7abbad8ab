package doctor

import (
	"context"
	"fmt"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/lanes/fleet"
	"landfall/projections/wording"
)

func (d *doctor) checkLog(ctx context.Context) (_ string, err error) {
	if d.withLog, err = fleet.Open(ctx, d.repo, d.clock); err != nil {
		return "", err
	}
	count := 0
	err = d.withLog.Log.Read(ctx, events.Head{}, func(events.Event) error {
		count++
		return nil
	})
	if err == nil {
		err = d.withLog.CheckAgainstBase(ctx, d.policy)
	}
	if count == 0 {
		return "empty so far", err
	}
	return wording.Count(count, "event") + ", in an unbroken chain", err
}

func (d *doctor) checkServer(ctx context.Context) (string, error) {
	if d.fleet.Embedded() {
		return "", nil
	}
	replicas, lagging, err := d.withLog.Log.Replication(ctx)
	found := fmt.Sprintf("nats-server %s keeps the log on %s", d.withLog.ServerVersion(), wording.Count(replicas, "server"))
	switch {
	case err != nil:
		return "", err
	case len(lagging) > 0:
		return "", warning(errors.Newf("%s, but %s is down or behind", found, wording.List(lagging)), "restore that server before another one fails")
	case replicas != d.withLog.NATS.Replicas:
		return "", warning(errors.Newf("%s, but nats.replicas is %d", found, d.withLog.NATS.Replicas),
			"nats.replicas counts only when the log is made: change the streams with `nats stream edit --replicas`")
	default:
		return "", warning(errors.Newf("%s. A client cannot see whether it syncs each write; by default a power cut loses up to two minutes", found),
			"make sure that each server's jetstream block has `sync_interval: always`")
	}
}
