package lanes

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWaiterThatIsStoppedLeavesTheLineAtOnce(t *testing.T) {
	gate := &turnstile{free: 1}
	require.NoError(t, gate.enter(t.Context(), false))
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, serial := range []bool{false, true} {
		require.ErrorIs(t, gate.enter(stopped, serial), context.Canceled)
	}
	assert.Empty(t, gate.waiting)
	assert.Zero(t, gate.serial)
	gate.leave()
	assert.Equal(t, 1, gate.free)
}
