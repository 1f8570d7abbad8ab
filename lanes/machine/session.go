package machine

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/sandbox"
)

// A Session runs the trials of one handoff one after another, in one place of gate.parallel and one working copy. So they
// share its set-up and its builds. It takes both at its first trial. The zero value is ready for use.
type Session struct {
	mu sync.Mutex
	// release gives back what it has taken.
	release []func()
	copy    *gitexec.Copy
	// prepared is the copy as gate.setup left it, for the trial setUpFor. It is nil if there is no set-up to share.
	prepared *gitexec.Prepared
	setUpFor Trial
}

// Close gives back the session's place and its copy.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, release := range slices.Backward(s.release) {
		release()
	}
	s.release, s.copy, s.prepared = nil, nil, nil
}

// admit waits until a trial may run, and returns the function that ends its turn.
func (m *Machine) admit(ctx context.Context, t Trial) (end func(), _ error) {
	s := t.Session
	if s == nil {
		return m.trials.release, m.trials.acquire(ctx, t.Priority)
	}
	s.mu.Lock()
	if len(s.release) == 0 {
		if err := m.trials.acquire(ctx, t.Priority); err != nil {
			s.mu.Unlock()
			return nil, err
		}
		s.release = append(s.release, m.trials.release)
	}
	return s.mu.Unlock, nil
}

// inPreparedCopy calls use with a shell in a copy of a trial's tree, and the outcome of its set-up.
func (m *Machine) inPreparedCopy(ctx context.Context, t Trial, use func(Shell, Exit) error) error {
	s := t.Session
	if s == nil || t.Judged {
		return m.InTrialCopy(ctx, t, func(sh Shell) error {
			setup, err := sh.SetUpForGate(ctx, t.tree())
			if err != nil {
				return err
			}
			return use(sh, setup)
		})
	}
	shared, err := s.checkOut(ctx, m, t)
	if err != nil {
		return err
	}
	return m.withShell(s.copy, sandbox.Gate, func(sh Shell) error {
		if shared {
			return use(sh, Exit{Result: events.Green, sharedSetup: true})
		}
		setup, err := sh.SetUpForGate(ctx, t.tree())
		if err == nil && setup.Green() && setup.setup > 0 {
			s.setUpFor = t
			s.prepared, err = s.copy.Prepared()
		}
		if err != nil {
			return err
		}
		return use(sh, setup)
	})
}

// checkOut gives the session's copy a trial's tree, and reports whether it has kept a set-up that serves.
func (s *Session) checkOut(ctx context.Context, m *Machine, t Trial) (shared bool, err error) {
	to := m.withBranches(ctx, t.Checkout())
	if s.prepared != nil && s.setUpServes(ctx, m, t) {
		if shared, err = s.prepared.Switch(ctx, to); shared && err == nil {
			return true, nil
		}
	}
	// Whatever kept the copy from being switched, a reset mends.
	if s.prepared = nil; s.copy != nil {
		return false, s.copy.Reset(ctx, to)
	}
	pool := m.gateCopies[sandbox.Gate]
	c, err := pool.Lend(ctx, to)
	if err == nil {
		s.copy, s.release = c, append(s.release, func() { pool.Put(c) })
	}
	return false, err
}

// setUpServes reports whether the last set-up was made for the trial's tree or, if the trial allows that, for the
// candidate with the same dependency files.
func (s *Session) setUpServes(ctx context.Context, m *Machine, t Trial) bool {
	last := s.setUpFor
	wasCandidate := last.Tree == "" && last.Commit != cmp.Or(last.Base, last.Commit)
	return last.tree() == t.tree() || t.ShareSetup && wasCandidate && m.sameDependencies(ctx, last.tree(), t.tree())
}
