package machine

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"landfall/events"
	"landfall/gitexec"
)

// A Session runs the trials of one handoff, or of one search for a culprit, one after another in one place of
// gate.parallel and one working copy. So they share its set-up and its builds. It takes both at its first trial. The zero
// value is ready for use.
type Session struct {
	// Judged says which trials its copy is for. Any others get a copy of their own.
	Judged bool

	mu sync.Mutex
	// place is the semaphore of which it holds a permit, and pool the one that its copy is from.
	place *prioritySemaphore
	pool  *gitexec.Pool
	copy  *gitexec.Copy
	setup *sharedSetup
}

// A sharedSetup is what gate.setup has made in a session's copy.
type sharedSetup struct {
	*gitexec.Prepared
	// trial is the one that it was made for, and read are the files of that one's change which it has opened.
	trial Trial
	read  []string
}

// Close gives back the session's place and its copy.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.copy != nil {
		s.pool.Put(s.copy)
	}
	if s.place != nil {
		s.place.release()
	}
	s.place, s.copy, s.setup = nil, nil, nil
}

// admit waits until a trial may run, and returns the function that ends its turn. Between two trials, a session lets
// those with priority go first, and is then the next.
func (m *Machine) admit(ctx context.Context, t Trial) (end func(), _ error) {
	s := t.Session
	if s == nil {
		return m.trials.release, m.trials.acquire(ctx, t.Priority)
	}
	s.mu.Lock()
	begun := s.place != nil
	if begun && (t.Priority || !m.trials.hasPriorityWaiter()) {
		return s.mu.Unlock, nil
	}
	if begun {
		s.place = nil
		m.trials.release()
	}
	if err := m.trials.acquire(ctx, begun || t.Priority); err != nil {
		s.mu.Unlock()
		return nil, err
	}
	s.place = m.trials
	return s.mu.Unlock, nil
}

// inPreparedCopy calls use with a shell in a copy of a trial's tree, and the outcome of its set-up.
func (m *Machine) inPreparedCopy(ctx context.Context, t Trial, use func(Shell, Exit) error) error {
	s := t.Session
	if s == nil || t.Judged != s.Judged {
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
	return m.withShell(s.copy, t.kind(), func(sh Shell) error {
		if shared {
			return use(sh, Exit{Result: events.Green, sharedSetup: true})
		}
		setup, err := s.setUp(ctx, sh, t)
		if err != nil {
			return err
		}
		return use(sh, setup)
	})
}

// checkOut gives the session's copy a trial's tree, and reports whether it has kept a set-up that serves.
func (s *Session) checkOut(ctx context.Context, m *Machine, t Trial) (shared bool, err error) {
	to := m.withBranches(ctx, t.Checkout())
	if s.setup != nil && s.setup.serves(ctx, m, t) {
		// If this fails, the reset either mends the copy or reports why not.
		if switched, err := s.setup.Switch(ctx, to); switched && err == nil {
			return true, nil
		}
	}
	s.setup = nil
	if s.copy != nil {
		return false, s.copy.Reset(ctx, to)
	}
	s.pool = m.gateCopies[t.kind()]
	s.copy, err = s.pool.Lend(ctx, to)
	return false, err
}

// setUp runs gate.setup if that is needed, and keeps what it has made for the next trials.
func (s *Session) setUp(ctx context.Context, sh Shell, t Trial) (Exit, error) {
	if sh.machine.Policy.Gate.Setup == "" {
		return Exit{Result: events.Green}, nil
	}
	changes, err := sh.machine.repo.Changes(ctx, cmp.Or(t.Base, t.Commit), t.Commit)
	if err != nil {
		return Exit{}, err
	}
	opened := watchOpens(s.copy.Dir, gitexec.Paths(slices.DeleteFunc(changes, func(c gitexec.Change) bool { return c.New.Mode == "" })))
	x, err := sh.SetUpForGate(ctx, t.tree())
	read := opened()
	if err != nil || !x.Green() || x.setup == 0 {
		return x, err
	}
	prepared, err := s.copy.Prepared()
	if err == nil {
		s.setup = &sharedSetup{Prepared: prepared, trial: t, read: read}
	}
	return x, err
}

// serves reports whether the set-up was made for a trial's tree or, if the trial allows that, for a candidate or a
// train. The two must then differ in no dependency file, and in no file that it has read, as a build does.
func (s *sharedSetup) serves(ctx context.Context, m *Machine, t Trial) bool {
	if s.trial.tree() == t.tree() {
		return true
	}
	hadChange := s.trial.Tree == "" && s.trial.Commit != cmp.Or(s.trial.Base, s.trial.Commit)
	return t.ShareSetup && hadChange && m.sameDependencies(ctx, s.trial.tree(), t.tree(), s.read...)
}
