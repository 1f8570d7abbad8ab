package bridge

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/bridge/mockmodel"
)

func TestAnExitRecordGivesTheSameResultAsTheLiveTurn(t *testing.T) {
	eachBridge(t, func(t *testing.T, bridge events.Bridge) {
		for _, role := range []events.Role{events.RoleWorker, events.RoleJudge} {
			stream, exit := recording(t, bridge, string(role))
			r, turn := replay(t, bridge, role, strings.ReplaceAll(stream, mockmodel.Key, knownSecret), exit)
			turn.ExitRecordPath = filepath.Join(t.TempDir(), "exit-record")
			live := r.run(turn)
			r.requireEnding(live, events.EndFinished, "")

			recovered, ok := r.RecoverResult(turn)
			require.True(t, ok)
			recovered.Wall = live.Wall
			assert.Equal(t, live, recovered)
		}
	})
}

func TestAKilledOrStoppedAgentLeavesNoExitRecord(t *testing.T) {
	for name, then := range map[string]string{
		"killed": "kill -9 $$", "its child killed": "exit 137", "stopped at its time limit": "trap 'exit 0' INT; sleep 60",
	} {
		t.Run(name, func(t *testing.T) {
			stream, _ := recording(t, "claude", "worker")
			r, turn := replay(t, "claude", events.RoleWorker, stream, then)
			turn.ExitRecordPath, turn.Agent.Timeout = filepath.Join(t.TempDir(), "exit-record"), events.Duration(300*time.Millisecond)
			require.NotEqual(t, events.EndFinished, r.run(turn).Ending)
			_, ok := r.RecoverResult(turn)
			assert.False(t, ok)
		})
	}
}
