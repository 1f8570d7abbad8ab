package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/fleettest"
)

// peakMemoryArg, as the first argument of this test binary, makes it call printPeakMemory instead of running tests.
const peakMemoryArg = "weigh"

// printPeakMemory runs a command, and prints the peak resident memory of it or any descendant. Linux includes what the
// parent held at the fork, so the parent must be a fresh process and not the one that runs the tests.
func printPeakMemory(args []string) int {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if cmd.Run() != nil {
		return 1
	}
	peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "linux" {
		peak <<= 10
	}
	fmt.Println(peak)
	return 0
}

func TestHugeOutputCostsNoMemory(t *testing.T) { testHugeOutput(t, "128") }

// testHugeOutput has a worker and a gate each print one line of that many MiB.
func testHugeOutput(t *testing.T, mebibytes string) {
	t.Parallel()
	site := fleettest.Site{Dir: t.TempDir(), Binary: binary}
	hugeLine := "echo the head; dd if=/dev/zero bs=1048576 count=" + mebibytes + " 2>/dev/null | tr '\\0' x; echo; echo the tail"
	require.NoError(t, site.Write("worker.sh", "deliver\n"+hugeLine))
	require.NoError(t, site.Write("gate-hook.sh", "if once huge; then "+hugeLine+"; fi"))
	require.NoError(t, site.Story("S-1"))
	require.NoError(t, site.Create())

	self, err := os.Executable()
	require.NoError(t, err)
	output, err := site.Run(self, peakMemoryArg, binary, "drive")
	require.NoError(t, err)
	var peak int64
	_, err = fmt.Sscanf(output, "1 story: 1 landed.\n%d", &peak)
	require.NoError(t, err, output)
	t.Logf("at most %d MiB", peak>>20)
	assert.Less(t, peak, int64(150<<20), "buffering the output would add to the 100 MiB that a busy drive uses")

	transcript, err := site.Run("landfall", "logs", "S-1")
	require.NoError(t, err)
	assert.Less(t, len(transcript), 5<<20)
	assert.Regexp(t, "(?s)the head\nx", transcript[:min(len(transcript), 1000)])
	assert.Regexp(t, "x\nthe tail\n", transcript[max(0, len(transcript)-1000):])
	require.NoError(t, site.Check())
}
