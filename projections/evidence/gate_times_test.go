package evidence

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOneColdOrCachedRunDoesNotDecideTheGatesTime(t *testing.T) {
	var times GateTimes
	after := func(seconds ...time.Duration) []float64 {
		for _, s := range seconds {
			times = times.With(s * time.Second)
		}
		return []float64{times.Usual().Seconds(), times.Longest().Seconds()}
	}

	assert.Equal(t, []float64{0, 0}, after())
	assert.Equal(t, []float64{20, 50}, after(50, 20), "a cold run, and a warm one")
	assert.Equal(t, []float64{20, 50}, after(1), "a cached run")
	assert.Equal(t, []float64{1, 50}, after(1, 1, 1, 1, 1, 1, 1))
	assert.Equal(t, []float64{1, 20}, after(1), "the first run is forgotten")
}
