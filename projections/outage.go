package projections

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"landfall/events"
)

// An Outage is a service that is failing. Its kind of fault is the code of the waits that it causes.
type Outage struct {
	Kind events.FaultKind
	Stop
}

// IsDown reports whether a service is failing.
func (f *Forge) IsDown(service events.Service) bool { return f.Outages[service] != nil }

// OutageChanged reports whether the state says otherwise of a service. Words differ from one try to the next, so only the kind counts.
func (f *Forge) OutageChanged(d events.Outage) bool {
	known := f.Outages[d.Service]
	if known == nil || d.Fault == nil {
		return known != nil || d.Fault != nil
	}
	return known.Kind != d.Fault.Kind
}

func (s *State) outageWait(service events.Service) *Wait {
	if o := s.Forge.Outages[service]; o != nil {
		return o.wait("")
	}
	return nil
}

func (s *State) foldOutage(e events.Event, d events.Outage) {
	if d.Fault == nil {
		delete(s.Forge.Outages, d.Service)
		s.retryApplies()
		return
	}
	if s.Forge.Outages == nil {
		s.Forge.Outages = map[events.Service]*Outage{}
	}
	s.Forge.Outages[d.Service] = &Outage{Kind: d.Fault.Kind, Stop: *newStop(e, events.Reason(d.Fault.Kind), d.Fault.Message)}
}

// retryApplies ends the back-offs of the jobs that write to a remote or a forge.
func (s *State) retryApplies() {
	for kind, k := range s.JobKinds {
		if LaneOf(kind) == events.Applies && (kind == events.JobSettle || k.Retry.Fault.Kind.External()) {
			k.Retry = Retry{}
		}
	}
}

// pushOffers returns the jobs that move the base.
func (s *State) pushOffers(now time.Time) []offer {
	return append(s.applyOffers(now), s.Forge.offers(s, now)...)
}

// pushBacksOff reports whether a push to the base is sitting out a back-off.
func (s *State) pushBacksOff(now time.Time) bool {
	return slices.ContainsFunc(s.pushOffers(now), func(o offer) bool {
		retry := s.peek(o.Kind).Retry
		return retry.Fault.Kind.External() && retry.wait(now) != nil
	})
}

// outageAttention returns every outage. Those that only a person can end are escalations.
func (s *State) outageAttention() (all []Attention) {
	for _, service := range slices.Sorted(maps.Keys(s.Forge.Outages)) {
		if service == events.ServiceBase && s.Train == nil && len(s.pushOffers(s.Time)) == 0 {
			continue // Nothing is left to push, so nothing would ever show that it works again.
		}
		o := s.Forge.Outages[service]
		item := Attention{Subject: string(service), Wait: *o.wait("landfall doctor")}
		if service == events.ServiceBase && o.Reason == events.ReasonForbidden {
			item.Message = cmp.Or(s.forbiddenAdvice(), item.Message)
		}
		if o.Reason == events.ReasonDenied || o.Reason == events.ReasonForbidden {
			item.stop = &o.Stop
		}
		all = append(all, item)
	}
	return all
}
