package lanes

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// noteOutage records what the result of a call says of a service, if that is
// news. An outage is then no error; any other error is handed back.
func (f *Fleet) noteOutage(ctx context.Context, service events.Service, result error) error {
	outage, err := outageOf(service, result)
	if err != nil || !ledger.Read(f.Ledger, func(s *projections.State) bool { return s.Forge.OutageChanged(outage) }) {
		return err
	}
	return ledger.IgnoreRefusal(f.Append(ctx, events.New(outage)))
}

// outageOf returns what the result of a call says of a service, or the result if the service is not to blame for it.
func outageOf(service events.Service, result error) (events.Outage, error) {
	outage := events.Outage{Service: service}
	if result == nil || errors.As(result, &outage.Fault) && outage.Fault.Kind.External() {
		return outage, nil
	}
	return outage, result
}

// RemoteIsOut reports whether the log has the remote as out of reach.
func (f *Fleet) RemoteIsOut() bool {
	return ledger.Read(f.Ledger, func(s *projections.State) bool { return s.Forge.IsDown(events.ServiceRemote) })
}
