package ledger

import (
	"github.com/cockroachdb/errors"

	"landfall/projections"
)

// Fork returns a ledger with a copy of the state, and no log. The copy is made on write: the two share
// one state until either changes it, since copying a large board takes longer than a whole `landfall status`.
// Reading a state builds its indexes, so the two must not be used at the same time.
func (l *Ledger) Fork() *Ledger {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shared = true
	return &Ledger{state: l.state, shared: true}
}

// Edit lets change alter the state of a ledger that has no log.
func (l *Ledger) Edit(change func(*projections.State)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.log != nil {
		return errors.AssertionFailedf("the state of a log changes only by its events")
	}
	if err := l.unshare(); err != nil {
		return err
	}
	change(l.state)
	return nil
}

// unshare must be called before the state is changed.
func (l *Ledger) unshare() error {
	if !l.shared {
		return nil
	}
	state, err := l.state.Clone()
	if err == nil {
		l.state, l.shared = state, false
	}
	return err
}
