package proc

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A daemon that was suspended learns at once that a command has ended, and that it should be stopped.
func TestACommandThatHasEndedKeepsItsResultWhenItIsStopped(t *testing.T) {
	r := newRunner(t)
	for range 20 {
		ctx, stop := context.WithCancel(t.Context())
		will := filepath.Join(t.TempDir(), "will")
		result, err := r.Run(ctx, Spec{Args: Shell("exit 7"), ExitRecordPath: will, Started: func(int) {
			require.Eventually(t, func() bool {
				_, ended := ReadExitRecord(will)
				return ended
			}, time.Minute, time.Millisecond)
			stop()
		}})
		require.NoError(t, err)
		require.Equal(t, Result{End: Exited, Code: 7, Wall: result.Wall}, result)
	}
}
