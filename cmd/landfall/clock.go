package main

import (
	"os"
	"strconv"
	"time"

	"landfall/internal/clock"
)

// testBuild is set by the linker for the binary that the tests run. It is empty in every other build.
var testBuild string

// newClock returns the system clock. Only a binary built for tests lets environment variables shift it, so that no
// variable can change the times in a real log.
func newClock() (c clock.Clock) {
	if testBuild != "" {
		c.Offset, _ = time.ParseDuration(os.Getenv("LANDFALL_TEST_CLOCK_OFFSET"))
		c.TimeoutDivisor, _ = strconv.Atoi(os.Getenv("LANDFALL_TEST_TIMEOUT_DIVISOR"))
	}
	return c
}
