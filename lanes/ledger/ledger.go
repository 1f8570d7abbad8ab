// Package ledger keeps the folded state up to date with the log, and is the only code that
// appends to that log. It checks every event against the state before it appends it.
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

// stallTime is how long an append may take before Hooks.OnStall is called. It is far longer than a healthy log needs. Only tests change it.
var stallTime = 3 * time.Second

// A Ledger is the log together with its folded state. It is safe for concurrent use.
type Ledger struct {
	log      *log.Log
	clock    clock.Clock
	snapshot snapshotFile

	mu    sync.Mutex
	state *projections.State
	// shared is set while a fork may have the same state.
	shared bool
	// allowed lists the types of event that this process may append. Nil allows all.
	allowed []events.Type
	// changed is closed when the state changes, and replaced by the next call of Changed.
	changed chan struct{}
	hooks   Hooks
}

// Hooks are a ledger's callbacks, each of which may be nil. They are called while
// the ledger is locked, and so must not call its methods.
type Hooks struct {
	// OnEvent is given each event as it is folded.
	OnEvent func(events.Event)
	// OnStall is called when an append has taken stallTime. On a full disk, one can take minutes.
	OnStall func()
}

// Open folds a log. It starts from the snapshot at snapshotPath if that is valid for this log and this build.
func Open(ctx context.Context, lg *log.Log, snapshotPath string, c clock.Clock) (*Ledger, error) {
	l := &Ledger{log: lg, clock: c, snapshot: snapshotFile{path: snapshotPath}, changed: make(chan struct{})}
	l.state = l.snapshot.load(ctx, lg)
	return l, l.CatchUp(ctx)
}

// Detached returns a ledger for a state that has no log. It must only be read.
func Detached(state *projections.State) *Ledger { return &Ledger{state: state} }

// Restrict makes the ledger refuse to append any type of event but these.
func (l *Ledger) Restrict(types []events.Type) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.allowed = types
}

// SetHooks replaces the ledger's hooks.
func (l *Ledger) SetHooks(hooks Hooks) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hooks = hooks
}

// Append checks an event against the state, and appends it on condition that the log still ends where the state does.
// If another process has appended first, it catches up and checks again. It fills in the time, the wave and a missing
// actor. An event that the state does not allow gives an error marked projections.ErrRefused.
func (l *Ledger) Append(ctx context.Context, e events.Event) error {
	_, err := l.AppendReturning(ctx, e)
	return err
}

// AppendReturning is Append, and returns the event as it was stored.
func (l *Ledger) AppendReturning(ctx context.Context, e events.Event) (events.Event, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.allowed != nil && !slices.Contains(l.allowed, e.Type()) {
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
		// A refusal is final only if the state was up to date. Otherwise the new events may allow this one.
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

// IgnoreRefusal returns nil for a refusal, and any other error unchanged. Use it for an event that is refused only when it is no longer needed.
func IgnoreRefusal(err error) error {
	if errors.Is(err, projections.ErrRefused) {
		return nil
	}
	return err
}

// Check returns why the state does not allow the event, or nil. Unlike Append, it does not catch up with the log.
func (l *Ledger) Check(e events.Event) error {
	e.Time = l.clock.Now()
	return Read(l, func(s *projections.State) error { return s.Check(e) })
}

// fold applies an event, unless the state already has it. The caller holds l.mu.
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

// Changed returns a channel that is closed when the state next changes. Call it before reading the state, or a change may be missed.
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

// Await returns nil once wanted is true of the state, or ctx's error if that ends first.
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

// Read calls get with the state, and returns its result. The result must not point to anything that a later event changes.
func Read[T any](l Viewer, get func(*projections.State) T) (value T) {
	l.View(func(s *projections.State) { value = get(s) })
	return value
}

// Find is Read for a function that can fail.
func Find[T any](l Viewer, find func(*projections.State) (T, error)) (value T, err error) {
	l.View(func(s *projections.State) { value, err = find(s) })
	return value, err
}

// Head returns the last event that has been folded.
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
