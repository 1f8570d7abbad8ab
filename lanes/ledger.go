package lanes

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/crashpoint"
	"landfall/projections"
)

// stallTime is far longer than an append to a healthy log takes.
const stallTime = 3 * time.Second

// A Ledger is the log together with its folded state. It is safe for concurrent use.
type Ledger struct {
	log      *log.Log
	snapshot snapshotFile
	// only, if set, lists the types that this process may append.
	only []events.Type

	mu    sync.Mutex
	state *projections.State
	// configured is the last change of policy that this process has folded.
	configured events.Seq
	// changed is closed when the state changes, and replaced when next asked for.
	changed chan struct{}
	// tap, if set, is told of each event as it is folded. It runs under the lock.
	tap func(events.Event)
	// stalled, if set, is called when an append has waited for stallTime. That append holds the lock.
	stalled func()
}

func openLedger(ctx context.Context, lg *log.Log, snapshotPath string) (*Ledger, error) {
	l := &Ledger{log: lg, snapshot: snapshotFile{path: snapshotPath}, changed: make(chan struct{})}
	l.state = l.snapshot.load(ctx, lg)
	return l, l.CatchUp(ctx)
}

// Append is the one way into the log, whoever asks. It checks the event
// against the state, and names the sequence that it expects; if another process
// got there first, it catches up and checks again. An event that may not follow
// gives an error marked projections.ErrRefused.
func (l *Ledger) Append(ctx context.Context, e events.Event) error {
	_, err := l.append(ctx, e)
	return err
}

func (l *Ledger) append(ctx context.Context, e events.Event) (events.Event, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.only != nil && !slices.Contains(l.only, e.Type()) {
		return e, errors.Mark(errors.Newf("a worker may not append the %s event", e.Type()), projections.ErrRefused)
	}
	if e.Actor == "" {
		e.Actor = events.Fleet
	}
	for {
		if st := l.state.Story(e.Story); st != nil {
			e.Story = st.ID
		}
		if e.Wave == "" {
			e.Wave = l.state.WaveOf(e.Story)
		}
		e.Time = time.Now().UTC()
		head := l.state.Head
		refusal := l.state.Check(e)
		if refusal == nil {
			stored, err := l.write(ctx, head, e)
			if err == nil {
				l.fold(stored)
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

// write appends an event, and has the operator told if the log keeps it waiting, as it does for minutes on a full disk.
func (l *Ledger) write(ctx context.Context, head events.Head, e events.Event) (events.Event, error) {
	defer crashpoint.Around("append", string(e.Type()), string(e.Job))()
	if l.stalled != nil {
		defer time.AfterFunc(stallTime, l.stalled).Stop()
	}
	return l.log.Append(ctx, head, e)
}

// Check reports whether the event could be appended now.
func (l *Ledger) Check(e events.Event) error {
	e.Time = time.Now()
	return Read(l, func(s *projections.State) error { return s.Check(e) })
}

func (l *Ledger) fold(e events.Event) {
	if e.Seq != l.state.Head.Seq+1 {
		return // Both Append and Follow deliver this process's own events.
	}
	l.state.Apply(e)
	if _, ok := e.Data.(events.Configured); ok {
		l.configured = e.Seq
	}
	if l.tap != nil {
		l.tap(e)
	}
	select {
	case <-l.changed:
	default:
		close(l.changed)
	}
}

// CatchUp folds what other processes have appended.
func (l *Ledger) CatchUp(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.catchUp(ctx)
}

func (l *Ledger) catchUp(ctx context.Context) error {
	return l.log.Read(ctx, l.state.Head, func(e events.Event) error {
		l.fold(e)
		return nil
	})
}

// Follow folds events as they are appended, until ctx ends or the log fails.
func (l *Ledger) Follow(ctx context.Context) error {
	return l.log.Follow(ctx, l.Head(), func(e events.Event) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.fold(e)
		return nil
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

// await returns once the state is as wanted, or ctx has ended.
func (l *Ledger) await(ctx context.Context, wanted func(*projections.State) bool) error {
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

// Read returns what get makes of the state.
func Read[T any](l *Ledger, get func(*projections.State) T) (value T) {
	l.View(func(s *projections.State) { value = get(s) })
	return value
}

// Head returns the place in the log that the state has reached.
func (l *Ledger) Head() events.Head {
	return Read(l, func(s *projections.State) events.Head { return s.Head })
}
