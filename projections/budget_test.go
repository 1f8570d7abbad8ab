package projections

import (
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
)

func TestStatusNamesWhatEndsTheDaysBudgetStop(t *testing.T) {
	sc := newScenario(t)
	sc.state.stopDay(events.Event{Time: sc.now})
	require.Equal(t, "landfall drive", sc.state.Status(sc.now).Attention[0].Command)
	sc.do("after 24h")
	require.Equal(t, "landfall resume --stage turns", sc.state.Status(sc.now).Attention[0].Command)
}
