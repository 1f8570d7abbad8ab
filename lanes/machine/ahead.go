package machine

import (
	"context"
	"sync"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/sandbox"
)

// ahead is the work that a machine does once, in the background, while its first workers are at work.
type ahead struct {
	once sync.Once
	// stop ends it, and waits for that.
	stop func()
}

// PrepareAhead starts to make the first working copies for handoffs and for the judge, if there are none. It runs
// gate.build on the base in the former, so that the first handoff finds a warm build. It ignores errors, which come
// again when a copy is needed.
func (m *Machine) PrepareAhead(base events.SHA) {
	m.ahead.once.Do(func() {
		ctx, cancel := context.WithCancel(context.Background())
		var work sync.WaitGroup
		m.ahead.stop = func() {
			cancel()
			work.Wait()
		}
		for _, kind := range []sandbox.Kind{sandbox.Gate, sandbox.Reviewer} {
			if len(m.gateCopies[kind].All()) == 0 {
				work.Go(func() { m.prepareCopy(ctx, kind, base) })
			}
		}
	})
}

func (m *Machine) prepareCopy(ctx context.Context, kind sandbox.Kind, base events.SHA) {
	build := Trial{Purpose: events.ForBuild, Commit: base, Command: m.Policy.Gate.Build}
	if kind != sandbox.Gate || build.Command == "" {
		_ = m.InGateCopy(ctx, kind, gitexec.Checkout{Head: base}, func(Shell) error { return nil })
	} else if end, err := m.admit(ctx, build); err == nil {
		defer end()
		_, _ = m.shared.run(ctx, false, func() error {
			_, err := m.setUpAndRun(ctx, build)
			return err
		})
	}
}

// close ends the work, and keeps it from starting.
func (a *ahead) close() {
	a.once.Do(func() {})
	if a.stop != nil {
		a.stop()
	}
}
