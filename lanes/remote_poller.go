package lanes

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"landfall/events"
	"landfall/events/log"
	"landfall/lanes/fleet"
	"landfall/lanes/forgesync"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// A poller does the daemon's work that needs the network: it observes a remote base, pushes unsent
// pins, and syncs the forge. It runs beside the reconciler, so that the reconciler never waits for those.
type poller struct {
	fleet  *fleet.Fleet
	policy *events.Policy
	// forge is nil in a drive that delivers no story, since another clone may be syncing the forge.
	forge   *forgesync.Syncer
	failure repeatedFailure
}

func newPoller(d *daemon, x executor) *poller {
	p := &poller{fleet: d.fleet, policy: x.machine.Policy}
	p.failure = repeatedFailure{reporter: d.reporter, about: "cannot keep up with " + p.policy.Remote}
	if d.opts.Only == nil {
		p.forge = x.forge
	}
	return p
}

// run polls at the policy's interval until ctx ends. When the forge's tasks change, it syncs at once.
func (p *poller) run(ctx context.Context) error {
	if p.policy.Remote == "" {
		return nil
	}
	ticker := time.NewTicker(time.Duration(p.policy.Poll))
	defer ticker.Stop()
	var synced projections.ForgeTasks
	for {
		var err error
		changed := p.fleet.Ledger.Changed()
		if due := ledger.Read(p.fleet.Ledger, (*projections.State).ForgeTasks); !reflect.DeepEqual(due, synced) {
			synced, err = due, p.syncForge(ctx)
		} else {
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-changed:
				continue
			case <-ticker.C:
				_, err = p.poll(ctx)
			}
		}
		if log.AsDamage(err) != nil {
			return err
		}
		p.failure.update(ctx, err)
	}
}

// poll observes everything once, whether local or remote, and reports whether anything had changed.
func (p *poller) poll(ctx context.Context) (changed bool, err error) {
	f := p.fleet
	if p.policy.Remote == "" {
		return f.Observe(ctx)
	}
	before := f.Ledger.Head()
	_, err = f.ObserveAll(ctx)
	err = cmp.Or(err, f.Refs.Remote(p.policy.Remote).PushUnsent(ctx), p.syncForge(ctx))
	return f.Ledger.Head() != before, err
}

func (p *poller) syncForge(ctx context.Context) error {
	if p.forge == nil {
		return nil
	}
	return p.forge.Sync(ctx)
}
