// Package clock provides the time by which Landfall stamps events and makes decisions.
// A test injects a shifted or faster clock, so that it need not wait for a time of day or for a long timeout.
package clock

import (
	"time"
)

// A Clock tells the time. The zero value is the system's clock.
type Clock struct {
	// Offset is added to the system's time.
	Offset time.Duration
	// TimeoutDivisor, if above one, shortens the timeouts that are passed through Timeout.
	TimeoutDivisor int
}

// Now returns the current time.
func (c Clock) Now() time.Time { return time.Now().Add(c.Offset) }

// Since returns the time that has passed since t, which is a time of this clock.
func (c Clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// Until returns the time that remains until t, which is a time of this clock.
func (c Clock) Until(t time.Time) time.Duration { return t.Sub(c.Now()) }

// Timeout returns how long a timeout of d lasts in real time.
func (c Clock) Timeout(d time.Duration) time.Duration {
	return d / time.Duration(max(c.TimeoutDivisor, 1))
}
