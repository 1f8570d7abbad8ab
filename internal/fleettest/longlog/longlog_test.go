package longlog_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/broker"
	"landfall/internal/fleettest/longlog"
	"landfall/projections"
	"landfall/projections/invariants"
	"landfall/projections/logtest"
)

func options(stories, length int) longlog.Options {
	return longlog.Options{
		Stories: stories, Events: length, Start: logtest.Start, End: logtest.Start.Add(time.Hour), Policy: logtest.Policy(),
		Base: events.Tip{Commit: "real-commit", Tree: "real-tree"},
	}
}

func TestAGeneratedLogIsValidAndLandsEveryStory(t *testing.T) {
	for _, o := range []longlog.Options{options(1, 0), options(1, 100), options(7, 0), options(7, 500), options(40, 2000)} {
		t.Run(fmt.Sprintf("%d stories in %d events", o.Stories, o.Events), func(t *testing.T) {
			state, checker := projections.New(), invariants.NewChecker()
			for e := range longlog.Generate(o) {
				require.Equal(t, state.Head.Seq+1, e.Seq)
				require.WithinRange(t, e.Time, o.Start, o.End)
				require.NoError(t, state.Check(e), "event %d, %s", e.Seq, e.Type())
				require.NoError(t, checker.Add(e))
				state.Apply(e)
			}

			status := state.Status(o.End)
			require.Len(t, status.Stories, o.Stories)
			for _, st := range status.Stories {
				assert.Equal(t, projections.Landed, st.State, st.ID)
			}
			assert.Equal(t, o.Base.Commit, status.Base.Commit)
			if o.Events > 0 {
				assert.InEpsilon(t, o.Events, int(status.Seq), 0.1)
			}
		})
	}
}

func TestTheSameOptionsGiveTheSameLog(t *testing.T) {
	assert.Equal(t, slices.Collect(longlog.Generate(options(5, 200))), slices.Collect(longlog.Generate(options(5, 200))))
}

func TestGenerateStopsWhenItsCallerDoes(t *testing.T) {
	calls := 0
	longlog.Generate(options(8, 200))(func(events.Event) bool {
		calls++
		return calls < 10
	})
	assert.Equal(t, 10, calls)
}

func TestALoadedLogReadsBackWithAnIntactHashChain(t *testing.T) {
	conn, err := broker.Connect(t.Context(), broker.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	defer conn.Close()
	stored, err := log.Open(t.Context(), conn.NATS(), log.Options{Project: "test"})
	require.NoError(t, err)
	generated := slices.Collect(longlog.Generate(options(4, 100)))

	head, err := longlog.Load(t.Context(), stored, slices.Values(generated))
	require.NoError(t, err)

	// Read fails if an event does not name the hash of the one before it.
	var last events.Head
	require.NoError(t, stored.Read(t.Context(), events.Head{}, func(e events.Event) error {
		assert.Equal(t, generated[e.Seq-1].ID, e.ID)
		last = e.Head()
		return nil
	}))
	assert.Equal(t, head, last)
	assert.EqualValues(t, len(generated), head.Seq)
}
