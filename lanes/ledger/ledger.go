// Package ledger keeps the folded state up with the log, and is the one way into
// that log: every append is first checked against the state.
package ledger

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/clock"
	"landfall/internal/crashpoint"
	"landfall/projections"
)

// stallTime is far longer than an append to a healthy log takes.
const stallTime = 3 * time.Second

// A Ledger is the log together with its folded state. It is safe for concurrent use.
type Ledger struct {
	log      *log.Log
	clock    clock.Clock
	snapshot snapshotFile
	// only, if set, lists the types that this process may append.
	only []events.Type

	mu    sync.Mutex
	state *projections.State
	// shared is set while a fork may have the same state.
	shared bool
	// changed is closed when the state changes, and replaced when next asked for.
	changed chan struct{}
	hooks   Hooks
}

// Hooks are told what goes on in a ledger. They may be nil. They are called
// while the ledger is locked, and so must not use it.
type Hooks struct {
	// OnEvent is given each event as it is folded.
	OnEvent func(events.Event)
	// OnStall is called when the log keeps an append waiting, as it does for minutes on a full disk.
	OnStall func()
}

// Open folds a log, beginning at the snapshot in a file if that is of use.
func Open(ctx context.Context, lg *log.Log, snapshotPath string, c clock.Clock) (*Ledger, error) {
	l := &Ledger{log: lg, clock: c, snapshot: snapshotFile{path: snapshotPath}, changed: make(chan struct{})}
	l.state = l.snapshot.load(ctx, lg)
	return l, l.CatchUp(ctx)
}

// Detached returns a ledger for a state that no log stands behind. It can only be read.
func Detached(state *projections.State) *Ledger { return &Ledger{state: state} }

// Restrict has the ledger refuse every type of event but these.
func (l *Ledger) Restrict(types []events.Type) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.only = types
}

// SetHooks replaces the ledger's hooks.
func (l *Ledger) SetHooks(hooks Hooks) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hooks = hooks
}

// Append is the one way into the log, whoever asks. It checks the event
// against the state, and names the sequence that it expects; if another process
// got there first, it catches up and checks again. An event that may not follow
// gives an error marked projections.ErrRefused.
func (l *Ledger) Append(ctx context.Context, e events.Event) error {
	_, err := l.AppendReturning(ctx, e)
	return err
}

// AppendReturning is Append, and returns the event as it was stored.
func (l *Ledger) AppendReturning(ctx context.Context, e events.Event) (events.Event, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.only != nil && !slices.Contains(l.only, e.Type()) {
		return e, errors.Mark(errors.Newf("a worker may not append the %s event", e.Type()), projections.ErrRefused)
	}
	if e.Actor == "" {
		e.Actor = events.ActorLandfall
	}
	for {
		if st := l.state.Story(e.Story); st != nil {
			e.Story = st.ID
		}
		if e.Wave == "" {
			e.Wave = l.state.WaveOf(e.Story)
		}
		e.Time = l.clock.Now().UTC()
		head := l.state.Head
		refusal := l.state.Check(e)
		if refusal == nil {
			stored, err := l.write(ctx, head, e)
			if err == nil {
				err = l.fold(stored)
			}
			if !errors.Is(err, log.ErrConflict) {
				return stored, err
			}
		}
		if err := l.catchUp(ctx); err != nil {
			return e, err
		}
		// A refusal stands only if it was made on the whole log.
		if refusal != nil && l.state.Head == head {
			return e, refusal
		}
	}
}

func (l *Ledger) write(ctx context.Context, head events.Head, e events.Event) (events.Event, error) {
	defer crashpoint.Around("append", string(e.Type()), string(e.Job))()
	if l.hooks.OnStall != nil {
		defer time.AfterFunc(stallTime, l.hooks.OnStall).Stop()
	}
	return l.log.Append(ctx, head, e)
}

// IgnoreRefusal is for an event that the log refuses only if it is no longer needed.
func IgnoreRefusal(err error) error {
	if errors.Is(err, projections.ErrRefused) {
		return nil
	}
	return err
}

// Check reports whether the event could be appended now.
func (l *Ledger) Check(e events.Event) error {
	e.Time = l.clock.Now()
	return Read(l, func(s *projections.State) error { return s.Check(e) })
}

func (l *Ledger) fold(e events.Event) error {
	if e.Seq != l.state.Head.Seq+1 {
		return nil // Both Append and Follow deliver this process's own events.
	}
	if err := l.unshare(); err != nil {
		return err
	}
	l.state.Apply(e)
	if l.hooks.OnEvent != nil {
		l.hooks.OnEvent(e)
	}
	select {
	case <-l.changed:
	default:
		close(l.changed)
	}
	return nil
}

// CatchUp folds what other processes have appended.
func (l *Ledger) CatchUp(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.catchUp(ctx)
}

func (l *Ledger) catchUp(ctx context.Context) error {
	return l.log.Read(ctx, l.state.Head, l.fold)
}

// Follow folds events as they are appended, until ctx ends or the log fails.
func (l *Ledger) Follow(ctx context.Context) error {
	return l.log.Follow(ctx, l.Head(), func(e events.Event) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.fold(e)
	})
}

// Changed returns a channel that is closed when the state next changes. Ask for it before looking.
func (l *Ledger) Changed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.changed:
		l.changed = make(chan struct{})
	default:
	}
	return l.changed
}

// Await returns once the state is as wanted, or ctx has ended.
func (l *Ledger) Await(ctx context.Context, wanted func(*projections.State) bool) error {
	for {
		changed := l.Changed()
		if Read(l, wanted) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// View calls look with the state, which it must not change or keep.
func (l *Ledger) View(look func(*projections.State)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	look(l.state)
}

// A Viewer can read the state, and cannot append.
type Viewer interface {
	View(look func(*projections.State))
}

// Read returns what get makes of the state.
func Read[T any](l Viewer, get func(*projections.State) T) (value T) {
	l.View(func(s *projections.State) { value = get(s) })
	return value
}

// Find is Read for something that the state may not have.
func Find[T any](l Viewer, find func(*projections.State) (T, error)) (value T, err error) {
	l.View(func(s *projections.State) { value, err = find(s) })
	return value, err
}

// Head returns the place in the log that the state has reached.
func (l *Ledger) Head() events.Head {
	return Read(l, func(s *projections.State) events.Head { return s.Head })
}

// LogID returns the id by which trailers and branches name the log.
func (l *Ledger) LogID() string { return Read(l, func(s *projections.State) string { return s.Log }) }

// Policy returns the last policy that the log has recorded. Its Base is empty if there is none.
func (l *Ledger) Policy() events.Policy {
	return Read(l, func(s *projections.State) events.Policy { return s.Policy })
}

// BaseCommit returns the commit at which the log last saw the base.
func (l *Ledger) BaseCommit() events.SHA {
	return Read(l, func(s *projections.State) events.SHA { return s.Base.Commit })
}
