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
	// maxStrikes is how often an event may fail, each time after the channel has taken another,
	// before it is given up. For one that the channel refuses outright, once is enough.
	maxStrikes = 8
)

// A Backoff is the part of an outbox that outlasts a restart.
type Backoff struct {
	// Failures counts the rounds that have failed since the channel last took an event.
	Failures int `json:"failures,omitempty"`
	// NotBefore is the end of a Retry-After.
	NotBefore time.Time `json:"not_before,omitzero"`
}

// An Outbox decides which of the events that a channel is owed to try, and when. It has no I/O or clock.
//
// Events go in order, in rounds that a back-off parts. When the oldest has failed before and fails
// again, the round goes on with the others, until one more fails. So a dead channel costs two tries a
// round, and an event that a live one will not take holds up no other. Only such an event is ever given up.
type Outbox struct {
	Backoff
	owed []*letter
	// due is when the next round begins, and stuck is the event that this round has failed at.
	due   time.Time
	stuck *letter
}

type letter struct {
	seq            events.Seq
	urgent         bool
	tries, strikes int
	// overtaken is set if the channel has taken another event since this one last failed.
	overtaken bool
}

// Add queues an event. An urgent one cuts a back-off short.
func (o *Outbox) Add(seq events.Seq, urgent bool) {
	o.owed = append(o.owed, &letter{seq: seq, urgent: urgent})
	if urgent {
		o.due = time.Time{}
	}
}

// SkipBackoff cuts a back-off short if an event has not been tried at all.
func (o *Outbox) SkipBackoff() {
	if slices.ContainsFunc(o.owed, func(l *letter) bool { return l.tries == 0 }) {
		o.due = time.Time{}
	}
}

// Oldest returns the first event that is still owed, or zero.
func (o *Outbox) Oldest() events.Seq {
	if len(o.owed) == 0 {
		return 0
	}
	return o.owed[0].seq
}

// Next returns the event to try and how long to wait first, or zero if none is owed.
func (o *Outbox) Next(now time.Time) (events.Seq, time.Duration) {
	// The bounds keep a clock that was set back from stretching the wait.
	wait := max(0, min(o.due.Sub(now), maxBackoff), min(o.NotBefore.Sub(now), maxRetryAfter))
	if o.stuck == nil {
		return o.Oldest(), wait
	}
	routine := func(l *letter) int { return map[bool]int{false: 1}[l.urgent] }
	return slices.MinFunc(o.owed[1:], func(a, b *letter) int {
		return cmp.Or(cmp.Compare(a.tries, b.tries), cmp.Compare(routine(a), routine(b)))
	}).seq, wait
}

// RecordResult takes the result of trying the event that Next named, and reports whether that event is given up.
func (o *Outbox) RecordResult(seq events.Seq, err error, now time.Time) (givenUp bool) {
	i := slices.IndexFunc(o.owed, func(l *letter) bool { return l.seq == seq })
	l := o.owed[i]
	var throttle ThrottledError
	switch {
	case err == nil:
		o.Backoff = Backoff{}
		for _, other := range o.owed[:i] {
			other.overtaken = other.tries > 0
		}
	case errors.As(err, &throttle):
		o.backOff(now)
		// Without a Retry-After, the back-off is what nothing may cut short.
		if throttle.After > 0 {
			o.due = now.Add(throttle.After)
		}
		o.NotBefore = o.due
		return false
	case !l.fail(err):
		if o.stuck == nil && o.Failures > 0 && len(o.owed) > 1 {
			o.stuck = l
		} else {
			o.backOff(now)
		}
		return false
	}
	o.owed = slices.Delete(o.owed, i, i+1)
	if o.stuck != nil && len(o.owed) == 1 {
		o.backOff(now)
	}
	return err != nil
}

// fail counts a failure, and reports whether the fault is known by now to be the event's.
func (l *letter) fail(err error) bool {
	l.tries++
	if !l.overtaken {
		return false
	}
	l.overtaken = false
	l.strikes++
	return l.strikes >= maxStrikes || errors.HasType(err, RejectedError{})
}

func (o *Outbox) backOff(now time.Time) {
	o.due, o.stuck = now.Add(min(firstBackoff<<min(2*o.Failures, 16), maxBackoff)), nil
	o.Failures++
}
