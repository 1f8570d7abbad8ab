package machine

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"landfall/events"
)

// onePort returns a run that takes a second, and fails if another holds its port or it is broken.
func onePort(broken bool) (try func() (Exit, error), runs *atomic.Int32) {
	var held atomic.Bool
	runs = new(atomic.Int32)
	return func() (Exit, error) {
		runs.Add(1)
		if !held.CompareAndSwap(false, true) {
			return Exit{Result: events.Red}, nil
		}
		defer held.Store(false)
		time.Sleep(time.Second)
		if broken {
			return Exit{Result: events.Red}, nil
		}
		return Exit{Result: events.Green}, nil
	}, runs
}

func TestOnlyARedThatWasSeenAloneCounts(t *testing.T) {
	for name, c := range map[string]struct {
		shared                *sharedRuns
		trials                int
		broken, expectFailure bool
		green, repeated       int32
	}{
		"runs that collide all pass in the end": {shared: &sharedRuns{}, trials: 8, green: 8, repeated: 7},
		"a true red stays red":                  {shared: &sharedRuns{}, trials: 3, broken: true, repeated: 3},
		"a red that was alone is not repeated":  {shared: &sharedRuns{}, trials: 1, broken: true},
		"an expected red goes alone at once":    {shared: &sharedRuns{}, trials: 3, expectFailure: true, green: 3},
		"runs that cannot meet are not held":    {trials: 3, green: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if c.shared != nil {
					c.shared = newSharedRuns()
				}
				try, runs := onePort(c.broken)
				var green, repeated atomic.Int32
				var trials sync.WaitGroup
				for i := range c.trials {
					trials.Go(func() {
						time.Sleep(time.Duration(i) * time.Millisecond)
						x, err := c.shared.confirm(t.Context(), c.expectFailure, try)
						assert.NoError(t, err)
						if x.Green() {
							green.Add(1)
						}
						if x.beside != nil {
							repeated.Add(1)
						}
					})
				}
				trials.Wait()
				assert.Equal(t, c.green, green.Load())
				assert.Equal(t, runs.Load(), int32(c.trials)+repeated.Load())
				assert.GreaterOrEqual(t, repeated.Load(), min(c.repeated, 1))
				assert.LessOrEqual(t, repeated.Load(), c.repeated)
			})
		})
	}
}
