package ledger

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections"
)

// RecordOutage is given the result of a call to a service, and appends an event if the service
// has gone down or come back. It returns the result only if that is an error for which the service is not to blame.
func (l *Ledger) RecordOutage(ctx context.Context, service events.Service, result error) error {
	outage, err := OutageOf(service, result)
	if err != nil || !Read(l, func(s *projections.State) bool { return s.Forge.OutageChanged(outage) }) {
		return err
	}
	return IgnoreRefusal(l.Append(ctx, events.New(outage)))
}

// OutageOf returns what the result of a call says about a service, or the result itself if the service is not to blame for it.
func OutageOf(service events.Service, result error) (events.Outage, error) {
	outage := events.Outage{Service: service}
	if result == nil || errors.As(result, &outage.Fault) && outage.Fault.Kind.External() {
		return outage, nil
	}
	return outage, result
}

// RemoteIsDown reports whether the log has the git remote as unreachable.
func (l *Ledger) RemoteIsDown() bool {
	return Read(l, func(s *projections.State) bool { return s.Forge.IsDown(events.ServiceRemote) })
}
