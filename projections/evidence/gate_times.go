package evidence

import (
	"slices"
	"time"
)

// maxGateTimes is how many runs GateTimes remembers.
const maxGateTimes = 10

// GateTimes are the wall times of the latest green runs of the whole gate. One run says little: the first includes a cold
// build, and another may take most of its results from a tool's cache.
type GateTimes []time.Duration

// With returns the times after one more run.
func (g GateTimes) With(took time.Duration) GateTimes {
	return slices.Concat(g[max(0, len(g)+1-maxGateTimes):], GateTimes{took})
}

// Longest returns what a run may cost, which decides whether the gate is slow. It is zero if there has been none.
func (g GateTimes) Longest() time.Duration { return slices.Max(append(GateTimes{0}, g...)) }

// Usual returns the median, or the shorter of the two in the middle. It is zero if there has been no run.
func (g GateTimes) Usual() time.Duration {
	if len(g) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(g))[(len(g)-1)/2]
}
