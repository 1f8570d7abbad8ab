package proc

import "time"

const (
	// clockTick is the longest time between two readings of a clock while the machine is awake.
	clockTick = time.Second
	// maxLateness is how late a reading may be before the time since the last one counts as a stall. The monotonic
	// clock stops during a suspend, but not in a paused virtual machine, a frozen container or a stopped process.
	maxLateness = 500 * time.Millisecond
)

// A clock measures a command's time-outs. It counts only the time during which the daemon was running.
type clock struct {
	timeout, idleTimeout time.Duration
	awake, silent        time.Duration
	read                 time.Time
}

func newClock(spec *Spec, now time.Time) *clock {
	return &clock{timeout: spec.Timeout, idleTimeout: spec.IdleTimeout, read: now}
}

// advance moves the clock to now, and returns the time-out that has been reached, if any.
func (c *clock) advance(now, outputAt time.Time) End {
	step := now.Sub(c.read)
	if step > c.next()+maxLateness {
		step = 0
	}
	c.awake += step
	c.silent += step
	if outputAt.After(c.read) {
		c.silent = min(step, now.Sub(outputAt))
	}
	c.read = now
	switch {
	case c.timeout > 0 && c.awake >= c.timeout:
		return TimedOut
	case c.idleTimeout > 0 && c.silent >= c.idleTimeout:
		return Idle
	}
	return ""
}

// next returns how soon the clock must be advanced.
func (c *clock) next() time.Duration {
	wait := clockTick
	if c.timeout > 0 {
		wait = min(wait, c.timeout-c.awake)
	}
	if c.idleTimeout > 0 {
		wait = min(wait, c.idleTimeout-c.silent)
	}
	return max(wait, 0)
}
