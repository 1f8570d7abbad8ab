package machine

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPermitsGoToPriorityWaitersFirstAndOtherwiseInOrder(t *testing.T) {
	// A waiter in capitals has priority.
	for name, c := range map[string]struct{ arrive, cancel, want string }{
		"no priority":                    {arrive: "abc", want: "abc"},
		"priority overtakes":             {arrive: "aBcD", want: "BDac"},
		"a cancelled waiter":             {arrive: "aBc", cancel: "a", want: "Bc"},
		"priority after a cancelled one": {arrive: "AbC", cancel: "A", want: "Cb"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &prioritySemaphore{free: 1}
				require.NoError(t, s.acquire(t.Context(), false))
				order := make(chan rune, len(c.arrive))
				for _, waiter := range c.arrive {
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					go func() {
						if s.acquire(ctx, waiter <= 'Z') == nil {
							order <- waiter
						}
					}()
					synctest.Wait()
					if strings.ContainsRune(c.cancel, waiter) {
						cancel()
						synctest.Wait()
					}
				}
				for _, want := range c.want {
					assert.Empty(t, order, "only one waiter holds the permit at a time")
					s.release()
					synctest.Wait()
					assert.Equal(t, string(want), string(<-order))
				}
				s.release()
				assert.Equal(t, 1, s.free)
			})
		})
	}
}

// A waiter may be cancelled just as it is granted a permit. That permit must not be lost.
func TestNoPermitIsLostOrInventedWhenWaitersAreCancelled(t *testing.T) {
	const permits = 3
	s := &prioritySemaphore{free: permits}
	var holding atomic.Int32
	var all sync.WaitGroup
	for i := range 2000 {
		ctx, cancel := context.WithCancel(t.Context())
		all.Go(cancel)
		all.Go(func() {
			if s.acquire(ctx, i%2 == 0) == nil {
				assert.LessOrEqual(t, holding.Add(1), int32(permits))
				runtime.Gosched()
				holding.Add(-1)
				s.release()
			}
		})
	}
	all.Wait()
	assert.Equal(t, permits, s.free)
	assert.Empty(t, s.waiters)
	assert.Zero(t, s.prioritized)
}
