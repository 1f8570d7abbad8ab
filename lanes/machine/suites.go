package machine

import (
	"context"
	"math"
	"runtime"
	"sync"
	"time"

	"landfall/internal/proc"
	"landfall/projections/evidence"
)

// A suiteLimit bounds the whole suites that run at once, where gate.parallel is not set. Many suites use every core by
// themselves, and several of those at once only take longer each. It allows one until it has seen how many cores one uses.
type suiteLimit struct {
	running prioritySemaphore
	// most is the limit for a suite that leaves the cores free, and quick the time below which a suite is not limited.
	most  int
	quick time.Duration

	mu sync.Mutex
	// cores is the most that a slow suite has used. One that runs beside others gets fewer than it can use.
	cores float64
	times evidence.GateTimes
	limit int
}

func newSuiteLimit(most int, quick time.Duration) *suiteLimit {
	return &suiteLimit{running: prioritySemaphore{free: 1}, most: most, quick: quick, limit: 1}
}

// run calls try once a trial may run. Only one that runs the whole suite waits, and only if there is a limit.
func (l *suiteLimit) run(ctx context.Context, t Trial, try func() (Exit, error)) (Exit, error) {
	if l == nil || !t.runsSuite() {
		return try()
	}
	if err := l.running.acquire(ctx, t.Priority); err != nil {
		return Exit{}, err
	}
	defer l.running.release()
	x, err := try()
	if x.Green() {
		l.learn(x.Process, runtime.NumCPU())
	}
	return x, err
}

// learn sets the limit from a run of the suite.
func (l *suiteLimit) learn(run proc.Result, cpus int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if run.Wall >= l.quick {
		l.cores = max(l.cores, run.CPU.Seconds()/run.Wall.Seconds())
	}
	limit := l.most
	if l.times = l.times.With(run.Wall); l.times.Longest() >= l.quick {
		limit = int(max(1, min(float64(l.most), math.Round(float64(cpus)/l.cores))))
	}
	l.running.resize(limit - l.limit)
	l.limit = limit
}

// SuitesAtOnce returns how many runs of the whole suite are worth starting together.
func (m *Machine) SuitesAtOnce() int {
	switch {
	case m.RunsShare():
		return 1 // Each one that failed would have to be repeated alone.
	case m.suites == nil:
		return m.Parallel
	}
	m.suites.mu.Lock()
	defer m.suites.mu.Unlock()
	return m.suites.limit
}
