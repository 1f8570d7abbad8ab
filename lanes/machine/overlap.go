package machine

import (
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
}

// passed notes a green run.
func (w *overlapWatch) passed(began, ended time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A port may be held for only a moment, so the runs count only if they began and ended nearly together.
	slack := ended.Sub(began) / 10
	w.seen = w.seen || began.Sub(w.began).Abs() < slack && ended.Sub(w.ended).Abs() < slack
	w.began, w.ended = began, ended
}

// PassesSideBySide reports whether this machine has seen two runs of the gate pass at the same time.
func (m *Machine) PassesSideBySide() bool {
	m.overlap.mu.Lock()
	defer m.overlap.mu.Unlock()
	return m.overlap.seen
}
