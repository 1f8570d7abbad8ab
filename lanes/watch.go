package lanes

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"landfall/events/log"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// glance observes the world if that takes no network. What is farther away, watch looks at.
func (m *Machine) glance(ctx context.Context) (changed bool, err error) {
	if m.policy.Remote != "" {
		return false, nil
	}
	return m.observe(ctx)
}

// survey observes everything, near and far, and reports whether anything had changed.
func (m *Machine) survey(ctx context.Context) (changed bool, err error) {
	if m.policy.Remote == "" {
		return m.observe(ctx)
	}
	before := m.Head()
	_, err = m.observeWith(ctx, viewpoint{note: m.noteOutage, acts: true, persists: true})
	err = cmp.Or(err, m.pushKept(ctx), m.liaise(ctx))
	return m.Head() != before, err
}

// watch surveys at the policy's pace until ctx ends, and runs a new errand at
// once. It does so aside from the reconciler, which so never waits for a network.
func (m *Machine) watch(ctx context.Context, reporter *reporter) error {
	if m.policy.Remote == "" {
		return nil
	}
	pace := time.NewTicker(time.Duration(m.policy.Poll))
	defer pace.Stop()
	var done projections.ForgeTasks
	lagging := complaint{reporter: reporter, about: "cannot keep up with " + m.policy.Remote}
	for {
		var err error
		changed := m.Changed()
		if due := ledger.Read(m.Ledger, (*projections.State).ForgeTasks); !reflect.DeepEqual(due, done) {
			done, err = due, m.liaise(ctx)
		} else {
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-changed:
				continue
			case <-pace.C:
				_, err = m.survey(ctx)
			}
		}
		if log.AsDamage(err) != nil {
			return err
		}
		lagging.update(ctx, err)
	}
}
