package lanes

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events/log"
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
	if _, err = m.observe(ctx); err == nil {
		err = m.pushKept(ctx)
	}
	return m.Head() != before, err
}

// watch surveys at the policy's pace until ctx ends, aside from the reconciler, which so never waits for a network.
func (m *Machine) watch(ctx context.Context, reporter *reporter) error {
	if m.policy.Remote == "" {
		return nil
	}
	pace := time.NewTicker(time.Duration(m.policy.Poll))
	defer pace.Stop()
	for said := ""; ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-pace.C:
		}
		switch _, err := m.survey(ctx); {
		case errors.HasType(err, (*log.DamageError)(nil)):
			return err
		case err == nil || ctx.Err() != nil:
			said = ""
		case explain(err) != said:
			said = explain(err)
			reporter.note("cannot keep up with " + m.policy.Remote + ": " + said)
		}
	}
}
