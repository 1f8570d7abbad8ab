package main

import (
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/fleettest"
)

func TestAFloodOfOutputCostsNoMemory(t *testing.T) { testFlood(t, "128") }

// testFlood has a worker and a gate each print one line of that many MiB.
func testFlood(t *testing.T, mebibytes string) {
	t.Parallel()
	site := fleettest.Site{Dir: t.TempDir(), Binary: binary}
	flood := "echo the head; dd if=/dev/zero bs=1048576 count=" + mebibytes + " 2>/dev/null | tr '\\0' x; echo; echo the tail"
	require.NoError(t, site.Write("worker.sh", "deliver\n"+flood))
	require.NoError(t, site.Write("gate-hook.sh", "if once flood; then "+flood+"; fi"))
	require.NoError(t, site.Story("S-1"))
	require.NoError(t, site.Lay())

	drive := site.Command("landfall", "drive")
	output, err := drive.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Contains(t, string(output), "1 landed")
	peak := drive.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "linux" {
		peak <<= 10
	}
	assert.Less(t, peak, int64(120<<20))

	transcript, err := site.Run("landfall", "logs", "S-1")
	require.NoError(t, err)
	assert.Less(t, len(transcript), 5<<20)
	assert.Regexp(t, "(?s)the head\nx", transcript[:min(len(transcript), 1000)])
	assert.Regexp(t, "x\nthe tail\n", transcript[max(0, len(transcript)-1000):])
	require.NoError(t, site.Check())
}
