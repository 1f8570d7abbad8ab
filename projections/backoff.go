package projections

import (
	"time"

	"landfall/events"
)

// A Retry is the back-off of one job after faults.
type Retry struct {
	Fault events.Fault
	// SameKind counts the latest consecutive faults of one kind, and Total all faults since the job last succeeded.
	SameKind, Total int
	Since, Until    time.Time
}

// A FaultStreak is a series of consecutive faults of one kind, and the stories that they hit.
type FaultStreak struct {
	Kind    events.FaultKind
	Count   int
	Stories []events.StoryID
}

const (
	firstBackoff = time.Second
	// providerBackoff is longer, because an outage of a model provider rarely ends within seconds.
	providerBackoff = 30 * time.Second
	maxBackoff      = 5 * time.Minute
	// defaultLimitWait is how long to wait after a usage limit if the agent program reports no reset time.
	defaultLimitWait = 15 * time.Minute
	// minLimitWait keeps a reset time that has already passed from causing a tight loop.
	minLimitWait = time.Second
	// mixedFaultFactor multiplies resilience.max_consecutive_failures to give the limit for faults of mixed kinds.
	mixedFaultFactor = 3
)

func (r *Retry) fail(now time.Time, fault events.Fault) {
	if fault.Kind != r.Fault.Kind {
		r.SameKind = 0
	}
	delay := firstBackoff
	if fault.Kind == events.FaultProvider {
		delay = providerBackoff
	}
	delay = min(delay<<min(2*r.Total, 16), maxBackoff)
	r.Fault, r.Since, r.Until = fault, now, now.Add(delay)
	r.SameKind++
	r.Total++
}

func (r Retry) wait(now time.Time) *Wait {
	// If the clock was set back, do not let that lengthen the wait.
	if !now.Before(r.Until) || now.Before(r.Since.Add(-maxBackoff)) {
		return nil
	}
	if r.Fault.Kind == events.FaultMergeQueue {
		return r.mergeQueueWait().withUntil(r.Until)
	}
	return waitf(WaitBackoff, r.Since, "tries again after a fault (%s): %s", r.Fault.Kind, r.Fault.Message).withUntil(r.Until)
}
