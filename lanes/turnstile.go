package lanes

import (
	"context"
	"slices"
	"sync"

	"landfall/events"
)

// A turnstile bounds the gate commands that run at once on this machine. The
// serial lanes go first, since every story waits on them.
type turnstile struct {
	mu   sync.Mutex
	free int
	// waiting holds the serial lanes' waiters before all others. serial counts them.
	waiting []chan struct{}
	serial  int
}

func (t *turnstile) enter(ctx context.Context, serial bool) error {
	t.mu.Lock()
	if t.free > 0 {
		t.free--
		t.mu.Unlock()
		return nil
	}
	admitted, place := make(chan struct{}), len(t.waiting)
	if serial {
		place = t.serial
		t.serial++
	}
	t.waiting = slices.Insert(t.waiting, place, admitted)
	t.mu.Unlock()
	defer beginWait(ctx, events.AwaitsGateSlot, "waits for a gate slot: gate.parallel commands are running on its machine")()
	select {
	case <-admitted:
		return nil
	case <-ctx.Done():
		if !t.withdraw(admitted) {
			t.leave()
		}
		return context.Cause(ctx)
	}
}

// withdraw takes a waiter out of the line. It reports false if the waiter has just been admitted.
func (t *turnstile) withdraw(admitted chan struct{}) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	place := slices.Index(t.waiting, admitted)
	if place < 0 {
		return false
	}
	if t.waiting = slices.Delete(t.waiting, place, place+1); place < t.serial {
		t.serial--
	}
	return true
}

func (t *turnstile) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) == 0 {
		t.free++
		return
	}
	close(t.waiting[0])
	t.waiting, t.serial = t.waiting[1:], max(t.serial-1, 0)
}
