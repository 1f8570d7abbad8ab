package notify

import (
	"cmp"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

const (
	firstBackoff = time.Second
	maxBackoff   = 5 * time.Minute
	// maxCountedFailures is how often an event may fail, each time after the channel has accepted a later event,
	// before it is given up. An event that fails with a RejectedError is given up at the first such failure.
	maxCountedFailures = 8
)

// A Backoff is the part of an Outbox that is saved across restarts.
type Backoff struct {
	// Failures counts the rounds that have failed since the channel last took an event.
	Failures int `json:"failures,omitempty"`
	// NotBefore is the end of a Retry-After.
	NotBefore time.Time `json:"not_before,omitzero"`
}

// An Outbox decides which of a channel's undelivered events to try next, and when. It has no I/O or clock.
//
// Events are tried in order, in rounds with a back-off between them. If the oldest event has failed before and fails
// again, the round continues with the other events until a second one fails. So a channel that is down costs two tries
// a round, and an event that a working channel will not accept delays no other. Only such an event is ever given up.
type Outbox struct {
	Backoff
	pending []*pendingEvent
	// due is when the next round begins. stuck is the event that has failed in this round, if any.
	due   time.Time
	stuck *pendingEvent
}

type pendingEvent struct {
	seq                    events.Seq
	urgent                 bool
	tries, countedFailures int
	// overtaken is set if the channel has taken another event since this one last failed.
	overtaken bool
}

// Add queues an event. An urgent one cuts a back-off short.
func (o *Outbox) Add(seq events.Seq, urgent bool) {
	o.pending = append(o.pending, &pendingEvent{seq: seq, urgent: urgent})
	if urgent {
		o.due = time.Time{}
	}
}

// SkipBackoff cuts a back-off short if an event has not been tried at all.
func (o *Outbox) SkipBackoff() {
	if slices.ContainsFunc(o.pending, func(e *pendingEvent) bool { return e.tries == 0 }) {
		o.due = time.Time{}
	}
}

// Oldest returns the first undelivered event, or zero.
func (o *Outbox) Oldest() events.Seq {
	if len(o.pending) == 0 {
		return 0
	}
	return o.pending[0].seq
}

// Next returns the event to try and how long to wait first. The event is zero if all have been delivered.
func (o *Outbox) Next(now time.Time) (events.Seq, time.Duration) {
	// The bounds keep a clock that was set back from stretching the wait.
	wait := max(0, min(o.due.Sub(now), maxBackoff), min(o.NotBefore.Sub(now), maxRetryAfter))
	if o.stuck == nil {
		return o.Oldest(), wait
	}
	routine := func(e *pendingEvent) int { return map[bool]int{false: 1}[e.urgent] }
	return slices.MinFunc(o.pending[1:], func(a, b *pendingEvent) int {
		return cmp.Or(cmp.Compare(a.tries, b.tries), cmp.Compare(routine(a), routine(b)))
	}).seq, wait
}

// RecordResult takes the result of trying the event that Next named, and reports whether that event is given up.
func (o *Outbox) RecordResult(seq events.Seq, err error, now time.Time) (givenUp bool) {
	i := slices.IndexFunc(o.pending, func(e *pendingEvent) bool { return e.seq == seq })
	e := o.pending[i]
	var throttle ThrottledError
	switch {
	case err == nil:
		o.Backoff = Backoff{}
		for _, other := range o.pending[:i] {
			other.overtaken = other.tries > 0
		}
	case errors.As(err, &throttle):
		o.backOff(now)
		// Without a Retry-After, the usual back-off applies, but not even an urgent event may shorten it.
		if throttle.After > 0 {
			o.due = now.Add(throttle.After)
		}
		o.NotBefore = o.due
		return false
	case !e.fail(err):
		if o.stuck == nil && o.Failures > 0 && len(o.pending) > 1 {
			o.stuck = e
		} else {
			o.backOff(now)
		}
		return false
	}
	o.pending = slices.Delete(o.pending, i, i+1)
	if o.stuck != nil && len(o.pending) == 1 {
		o.backOff(now)
	}
	return err != nil
}

// fail counts a failure, and reports whether it is now clear that the event, and not the channel, is the cause.
func (e *pendingEvent) fail(err error) bool {
	e.tries++
	if !e.overtaken {
		return false
	}
	e.overtaken = false
	e.countedFailures++
	return e.countedFailures >= maxCountedFailures || errors.HasType(err, RejectedError{})
}

func (o *Outbox) backOff(now time.Time) {
	o.due, o.stuck = now.Add(min(firstBackoff<<min(2*o.Failures, 16), maxBackoff)), nil
	o.Failures++
}
