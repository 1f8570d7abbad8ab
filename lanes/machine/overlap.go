package machine

import (
	"context"
	"sync"
	"time"
)

// An overlapWatch notices when two runs of the gate have passed side by side. Until then, runs may be failing each other,
// as over a fixed port.
type overlapWatch struct {
	mu sync.Mutex
	// began and ended are the times of the last run that passed.
	began, ended time.Time
	seen         bool
	// done is closed when seen is set. Use doneLocked, which makes it.
	done chan struct{}
}

func (w *overlapWatch) doneLocked() chan struct{} {
	if w.done == nil {
		w.done = make(chan struct{})
	}
	return w.done
}

// slack is how far apart two runs may begin and end. A port may be held for only a moment, so that is not far.
func slack(began, ended time.Time) time.Duration { return ended.Sub(began) / 10 }

// passed notes a green run.
func (w *overlapWatch) passed(began, ended time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	most := slack(began, ended)
	if !w.seen && began.Sub(w.began).Abs() < most && ended.Sub(w.ended).Abs() < most {
		w.seen = true
		close(w.doneLocked())
	}
	w.began, w.ended = began, ended
}

// AwaitSideBySide waits for as long as a run that ends now could still count as side by side with the last one.
func (m *Machine) AwaitSideBySide(ctx context.Context) {
	w := &m.overlap
	w.mu.Lock()
	done, deadline := w.doneLocked(), w.ended.Add(slack(w.began, w.ended))
	w.mu.Unlock()
	select {
	case <-done:
	case <-time.After(time.Until(deadline)):
	case <-ctx.Done():
	}
}

// PassesSideBySide reports whether this machine has seen two runs of the gate pass at the same time.
func (m *Machine) PassesSideBySide() bool {
	m.overlap.mu.Lock()
	defer m.overlap.mu.Unlock()
	return m.overlap.seen
}
