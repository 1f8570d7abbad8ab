package projections_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestStatusNamesWhatEndsTheDaysBudgetStop(t *testing.T) {
	sc := newScenario(t)
	sc.state.Daily.Date, sc.state.Daily.Tokens = sc.now.Format(time.DateOnly), 2
	sc.do("configured {policy: {budget: {per_day_tokens: 1}}}")
	require.Equal(t, "landfall drive", sc.state.Status(sc.now).Attention[0].Command)
	sc.do("after 24h")
	require.Equal(t, "landfall resume --stage turns", sc.state.Status(sc.now).Attention[0].Command)
}
