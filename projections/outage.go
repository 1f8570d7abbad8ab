package projections

import (
	"cmp"
	"maps"
	"slices"

	"landfall/events"
)

// An Outage is a service that is failing. Its kind of fault is the code of the waits that it causes.
type Outage struct {
	Kind events.FaultKind
	Stop
}

// IsDown reports whether a service is failing.
func (f *Forge) IsDown(service events.Service) bool { return f.Outages[service] != nil }

// OutageChanged reports whether d differs from the recorded state of its service. Only the kind of fault is compared,
// because the message differs from one try to the next.
func (f *Forge) OutageChanged(d events.Outage) bool {
	known := f.Outages[d.Service]
	if known == nil || d.Fault == nil {
		return known != nil || d.Fault != nil
	}
	return known.Kind != d.Fault.Kind
}

func (f *Forge) outageWait(service events.Service) *Wait {
	if o := f.Outages[service]; o != nil {
		return o.wait("")
	}
	return nil
}

func (f *Forge) applyOutage(s *State, e events.Event, d events.Outage) {
	if d.Fault == nil {
		delete(f.Outages, d.Service)
		s.clearPushBackoffs()
		return
	}
	if f.Outages == nil {
		f.Outages = map[events.Service]*Outage{}
	}
	f.Outages[d.Service] = &Outage{Kind: d.Fault.Kind, Stop: *newStop(e, events.Reason(d.Fault.Kind), d.Fault.Message)}
}

// clearPushBackoffs ends the back-offs of the jobs that write to a remote or a forge.
func (s *State) clearPushBackoffs() {
	for kind, k := range s.JobKinds {
		if LaneOf(kind) == events.Applies && (kind == events.JobUpdateBoard || k.Retry.Fault.Kind.External()) {
			k.Retry = Retry{}
		}
	}
}

// WaitedForMergeQueue reports whether the last job of a kind found the base locked.
func (s *State) WaitedForMergeQueue(kind events.JobKind) bool {
	return s.jobKind(kind).Retry.Fault.Kind == events.FaultMergeQueue
}

// mergeQueueWait describes a push that found the base locked. That is no outage, and needs nobody's attention.
func (r Retry) mergeQueueWait() *Wait {
	return waitf(WaitCode(events.FaultMergeQueue), r.Since, "%s", r.Fault.Message)
}

// pushJobs returns the jobs that move the base.
func (sc scheduler) pushJobs() []neededJob {
	return append(sc.applyJobs(), sc.state.Forge.neededJobs(sc.state, sc.now)...)
}

// pushBacksOff reports whether a push to the base is waiting for a back-off to end.
func (sc scheduler) pushBacksOff() bool {
	return slices.ContainsFunc(sc.pushJobs(), func(needed neededJob) bool {
		retry := sc.state.jobKind(needed.Kind).Retry
		return retry.Fault.Kind.External() && retry.wait(sc.now) != nil
	})
}

// outageAttention returns every outage. Those that only a person can end are escalations.
func (f *Forge) outageAttention(s *State) (all []Attention) {
	for _, service := range slices.Sorted(maps.Keys(f.Outages)) {
		if service == events.ServiceBase && s.Train == nil && len(s.scheduler(s.Time).pushJobs()) == 0 {
			continue // Nothing is left to push, so no later push could show that the outage is over.
		}
		o := f.Outages[service]
		item := Attention{Subject: string(service), Wait: *o.wait("landfall doctor")}
		if service == events.ServiceBase && o.Reason == events.ReasonForbidden {
			item.Message = cmp.Or(s.pushRefusalAdvice(), item.Message)
		}
		if o.Reason == events.ReasonDenied || o.Reason == events.ReasonForbidden {
			item.stop = &o.Stop
		}
		all = append(all, item)
	}
	return all
}
