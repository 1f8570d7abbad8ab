package machine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"landfall/internal/proc"
)

func TestAsManySuitesRunAtOnceAsTheCoresHaveRoomFor(t *testing.T) {
	const cpus = 8
	l := newSuiteLimit(cpus, 10*time.Second)
	after := func(wall, cpu time.Duration) int {
		l.learn(proc.Result{Wall: wall, CPU: cpu}, cpus)
		assert.Equal(t, l.limit, l.running.free)
		return l.limit
	}

	assert.Equal(t, 1, l.limit, "before any has run")
	assert.Equal(t, 8, after(time.Minute, 0), "a suite that waits")
	assert.Equal(t, 4, after(time.Minute, 2*time.Minute))
	assert.Equal(t, 1, after(time.Minute, 7*time.Minute), "a suite that uses every core")
	assert.Equal(t, 1, after(time.Minute, time.Minute), "and then gets fewer, on a busy machine")
	for range 9 {
		assert.Equal(t, 1, after(time.Second, 8*time.Second), "a quick run may have come from a cache")
	}
	assert.Equal(t, 8, after(time.Second, 8*time.Second), "the suite has become quick")
}
