package ledger_test

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/broker"
	"landfall/internal/clock"
	"landfall/lanes/graceful"
	"landfall/lanes/lanestest"
	"landfall/lanes/ledger"
	"landfall/projections"
)

var (
	pauseTurns   = events.New(events.Paused{Stage: events.Stage(events.Turns)})
	resumeTurns  = events.New(events.Resumed{Stage: events.Stage(events.Turns)})
	pauseReviews = events.New(events.Paused{Stage: events.Stage(events.Reviews)})
)

func turnsPaused(s *projections.State) bool { return s.PausedStages[events.Stage(events.Turns)] != nil }

// A store is a log, on the embedded server, that has its first event.
type store struct {
	t    *testing.T
	dir  string
	conn *broker.Conn
}

func newStore(t *testing.T) store {
	t.Helper()
	s := store{t: t, dir: t.TempDir()}
	s.conn = lanestest.Must(broker.Connect(t.Context(), broker.Options{Dir: s.dir}))
	t.Cleanup(s.conn.Close)
	require.NoError(t, s.open().Append(t.Context(), events.New(events.Opened{Format: events.Format, Log: "id"})))
	return s
}

func (s store) log() *log.Log {
	return lanestest.Must(log.Open(s.t.Context(), s.conn.NATS(), log.Options{Project: "repo"}))
}

func (s store) snapshotPath() string { return filepath.Join(s.dir, "snapshot") }

// open returns a new ledger, as another process would have.
func (s store) open() *ledger.Ledger {
	return lanestest.Must(ledger.Open(s.t.Context(), s.log(), s.snapshotPath(), clock.Clock{}))
}

func (s store) events() (all []events.Event) {
	require.NoError(s.t, s.log().Read(s.t.Context(), events.Head{}, func(e events.Event) error {
		all = append(all, e)
		return nil
	}))
	return all
}

func requireRefused(t *testing.T, err error, says string) {
	t.Helper()
	require.True(t, errors.Is(err, projections.ErrRefused), "not a refusal: %v", err)
	require.ErrorContains(t, err, says)
}

func TestAWriterThatIsBehindIsCheckedAgain(t *testing.T) {
	s := newStore(t)
	first, second := s.open(), s.open()
	require.NoError(t, first.Append(t.Context(), pauseTurns))

	require.NoError(t, second.Check(pauseTurns), "its own state still allows the event")
	requireRefused(t, second.Append(t.Context(), pauseTurns), "already paused")

	require.NoError(t, first.Append(t.Context(), resumeTurns))
	stored, err := second.AppendReturning(t.Context(), pauseReviews)
	require.NoError(t, err, "an event that is still allowed is appended after the other writer's")
	assert.Equal(t, events.Seq(4), stored.Seq)
	assert.Equal(t, stored.Head(), second.Head())
	assert.False(t, ledger.Read(second, turnsPaused))
}

func TestOfWritersThatRaceExactlyOneWins(t *testing.T) {
	const writers, rounds = 4, 6
	s := newStore(t)
	var ledgers []*ledger.Ledger
	for range writers {
		ledgers = append(ledgers, s.open())
	}
	for round := range rounds {
		e := []events.Event{pauseTurns, resumeTurns}[round%2]
		var wins atomic.Int32
		var racing sync.WaitGroup
		// Each ledger is also shared by two goroutines.
		for _, l := range slices.Concat(ledgers, ledgers) {
			racing.Go(func() {
				err := l.Append(t.Context(), e)
				if err == nil {
					wins.Add(1)
				}
				assert.NoError(t, ledger.IgnoreRefusal(err))
			})
		}
		racing.Wait()
		require.EqualValues(t, 1, wins.Load(), "round %d", round)
	}
	assert.Len(t, s.events(), 1+rounds)
}

func TestARefusalIsFinalOnlyOnTheWholeLog(t *testing.T) {
	s := newStore(t)
	behind := s.open()
	require.NoError(t, s.open().Append(t.Context(), pauseTurns))

	requireRefused(t, behind.Check(resumeTurns), "is not paused")
	require.NoError(t, behind.Append(t.Context(), resumeTurns))
	requireRefused(t, behind.Append(t.Context(), resumeTurns), "is not paused")
	assert.Len(t, s.events(), 3)
}

func TestIgnoreRefusalKeepsOtherErrors(t *testing.T) {
	l := newStore(t).open()
	require.NoError(t, ledger.IgnoreRefusal(l.Append(t.Context(), resumeTurns)))

	stopped, stop := context.WithCancel(t.Context())
	stop()
	require.ErrorIs(t, ledger.IgnoreRefusal(l.Append(stopped, pauseTurns)), context.Canceled)
}

func TestRestrictRefusesOtherTypesButStillFoldsThem(t *testing.T) {
	s := newStore(t)
	worker := s.open()
	worker.Restrict([]events.Type{resumeTurns.Type()})

	requireRefused(t, worker.Append(t.Context(), pauseTurns), "a worker may not append the paused event")
	require.NoError(t, s.open().Append(t.Context(), pauseTurns))
	require.NoError(t, worker.Append(t.Context(), resumeTurns))
	assert.Len(t, s.events(), 3)
}

func TestAppendFillsInTheTimeTheActorAndTheStorysID(t *testing.T) {
	s := newStore(t)
	shifted := clock.Clock{Offset: 1000 * time.Hour}
	l := lanestest.Must(ledger.Open(t.Context(), s.log(), s.snapshotPath(), shifted))

	before := shifted.Now()
	stored := lanestest.Must(l.AppendReturning(t.Context(), events.Event{Time: time.Unix(1, 0), Data: pauseTurns.Data}))
	assert.WithinRange(t, stored.Time, before.Truncate(time.Second), shifted.Now())
	assert.Equal(t, events.ActorLandfall, stored.Actor)

	card := events.Card{Path: "stories/S-1.md", ID: "S-1", Status: events.StatusReady}
	require.NoError(t, l.Append(t.Context(), events.New(events.Observed{Cards: []events.Card{card}})))
	stored = lanestest.Must(l.AppendReturning(t.Context(), events.Event{Story: "s-1", Actor: "Ada", Data: events.Paused{}}))
	assert.Equal(t, events.StoryID("S-1"), stored.Story)
	assert.Equal(t, events.Actor("Ada"), stored.Actor)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestChangedIsClosedByTheNextEventOnly(t *testing.T) {
	s := newStore(t)
	l := s.open()
	changed := l.Changed()
	require.Error(t, l.Append(t.Context(), resumeTurns))
	require.NoError(t, l.CatchUp(t.Context()))
	assert.False(t, isClosed(changed))

	require.NoError(t, l.Append(t.Context(), pauseTurns))
	require.NoError(t, l.Append(t.Context(), resumeTurns))
	assert.True(t, isClosed(changed))

	changed = l.Changed()
	require.NoError(t, s.open().Append(t.Context(), pauseTurns))
	assert.False(t, isClosed(changed))
	require.NoError(t, l.CatchUp(t.Context()))
	assert.True(t, isClosed(changed))
}

func TestAFollowerSeesEachEventOnceAndAwaitWakesForIt(t *testing.T) {
	s := newStore(t)
	l := s.open()
	var folded []events.Seq
	l.SetHooks(ledger.Hooks{OnEvent: func(e events.Event) { folded = append(folded, e.Seq) }})
	join := graceful.Go(t.Context(), func(ctx context.Context) { assert.ErrorIs(t, l.Follow(ctx), context.Canceled) })
	awaited := make(chan error, 1)
	go func() { awaited <- l.Await(t.Context(), turnsPaused) }()

	require.NoError(t, s.open().Append(t.Context(), pauseTurns))
	require.NoError(t, <-awaited)

	// Follow is now known to be running, so both it and Append deliver the next event.
	require.NoError(t, l.Append(t.Context(), resumeTurns))
	require.NoError(t, s.open().Append(t.Context(), pauseTurns))
	require.NoError(t, l.Await(t.Context(), turnsPaused))
	join()
	assert.Equal(t, []events.Seq{2, 3, 4}, folded)
}

func TestAwaitEndsWithItsContextUnlessTheStateIsAsWanted(t *testing.T) {
	l := newStore(t).open()
	stopped, stop := context.WithCancel(t.Context())
	stop()
	require.ErrorIs(t, l.Await(stopped, turnsPaused), context.Canceled)
	require.NoError(t, l.Append(t.Context(), pauseTurns))
	require.NoError(t, l.Await(stopped, turnsPaused))
}

func TestOnStallIsCalledWhileAnAppendGetsNoAnswer(t *testing.T) {
	s := newStore(t)
	l := s.open()
	ledger.ShortenStallTime(t)
	// A subscriber that never replies takes the place of the stream.
	require.NoError(t, lanestest.Must(jetstream.New(s.conn.NATS())).DeleteStream(t.Context(), "landfall-events-repo"))
	lanestest.Must(s.conn.NATS().SubscribeSync("landfall.repo.events.*"))
	ctx, stop := context.WithCancelCause(t.Context())
	stalled := errors.New("stalled")
	l.SetHooks(ledger.Hooks{OnStall: func() { stop(stalled) }})

	require.Error(t, l.Append(ctx, pauseTurns))
	assert.Equal(t, stalled, context.Cause(ctx))
	assert.False(t, ledger.Read(l, turnsPaused))
}

func TestAForkAndItsLedgerDoNotSeeEachOthersChanges(t *testing.T) {
	l := newStore(t).open()
	edited, untouched := l.Fork(), l.Fork()

	require.NoError(t, edited.Edit(func(s *projections.State) { s.Log = "edited" }))
	require.NoError(t, l.Append(t.Context(), pauseTurns))

	assert.Equal(t, []string{"id", "edited", "id"}, []string{l.LogID(), edited.LogID(), untouched.LogID()})
	assert.True(t, ledger.Read(l, turnsPaused))
	assert.False(t, ledger.Read(edited, turnsPaused))
	assert.False(t, ledger.Read(untouched, turnsPaused))
	assert.Error(t, l.Edit(func(*projections.State) { t.Error("the state of a log was edited") }))
}

func TestAnOutageIsRecordedOnlyWhenItBeginsChangesOrEnds(t *testing.T) {
	s := newStore(t)
	l, other := s.open(), s.open()
	fault := func(kind events.FaultKind, message string) error {
		return errors.Wrap(&events.Fault{Kind: kind, Message: message}, "fetch")
	}
	for _, step := range []struct {
		name   string
		ledger *ledger.Ledger
		result error
		events int
	}{
		{"a success", l, nil, 0},
		{"the first failure", l, fault(events.FaultUnreachable, "timed out"), 1},
		{"the same kind of failure", l, fault(events.FaultUnreachable, "connection refused"), 1},
		{"the same failure in a process that is behind", other, fault(events.FaultUnreachable, "timed out"), 1},
		{"another kind of failure", l, fault(events.FaultDenied, "bad key"), 2},
		{"the recovery", l, nil, 3},
		{"another success", l, nil, 3},
	} {
		require.NoError(t, step.ledger.RecordOutage(t.Context(), events.ServiceRemote, step.result), step.name)
		assert.Len(t, lanestest.OfType[events.Outage](s.events()), step.events, step.name)
		assert.Equal(t, step.result != nil, step.ledger.RemoteIsDown(), step.name)
	}
	for _, ours := range []error{errors.New("a bug"), fault(events.FaultDiskFull, "no space")} {
		assert.Equal(t, ours, l.RecordOutage(t.Context(), events.ServiceRemote, ours), "the service is not to blame")
		assert.False(t, l.RemoteIsDown())
	}
}
