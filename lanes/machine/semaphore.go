package machine

import (
	"context"
	"slices"
	"sync"

	"landfall/events"
	"landfall/lanes/waits"
)

// A prioritySemaphore bounds the trials that run at once on a machine. Priority
// waiters go before all others, and within each class the first to come goes first.
type prioritySemaphore struct {
	mu   sync.Mutex
	free int
	// waiters begins with those that have priority, and prioritized counts them.
	waiters     []chan struct{}
	prioritized int
}

// acquire waits for a permit, or until ctx ends.
func (s *prioritySemaphore) acquire(ctx context.Context, priority bool) error {
	s.mu.Lock()
	if s.free > 0 {
		s.free--
		s.mu.Unlock()
		return nil
	}
	granted, position := make(chan struct{}), len(s.waiters)
	if priority {
		position = s.prioritized
		s.prioritized++
	}
	s.waiters = slices.Insert(s.waiters, position, granted)
	s.mu.Unlock()
	defer waits.Begin(ctx, events.AwaitsGateSlot, "waits to run a test command: its machine already runs as many as gate.parallel allows")()
	select {
	case <-granted:
		return nil
	case <-ctx.Done():
		if !s.removeWaiter(granted) {
			s.release()
		}
		return context.Cause(ctx)
	}
}

func (s *prioritySemaphore) hasPriorityWaiter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.prioritized > 0
}

// removeWaiter reports false if the waiter has just been granted a permit.
func (s *prioritySemaphore) removeWaiter(granted chan struct{}) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	position := slices.Index(s.waiters, granted)
	if position < 0 {
		return false
	}
	s.waiters = slices.Delete(s.waiters, position, position+1)
	if position < s.prioritized {
		s.prioritized--
	}
	return true
}

// release gives a permit to the first waiter, or back to the semaphore.
func (s *prioritySemaphore) release() { s.resize(1) }

// resize adds permits, or takes some away. Those that are in use are taken when they are released.
func (s *prioritySemaphore) resize(permits int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.free += permits; s.free > 0 && len(s.waiters) > 0; s.free-- {
		close(s.waiters[0])
		s.waiters, s.prioritized = s.waiters[1:], max(s.prioritized-1, 0)
	}
}
