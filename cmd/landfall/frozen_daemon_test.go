package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestATurnThatEndsWhileTheDaemonIsFrozenLosesNothing(t *testing.T) {
	t.Parallel()
	site := newTestSite(t)
	require.NoError(t, site.Configure(`worker.idle_timeout = "3s"`))
	// The worker prints while it waits, prints more than a pipe can buffer, and keeps running for longer than the idle
	// timeout.
	site.write("worker.sh", `: >"$OUT/begun"
until [ -e "$OUT/frozen" ]; do echo waiting; sleep 0.05; done
deliver
seq 100000 >&2
seq 100000
for n in 1 2 3 4 5 6 7; do echo busy; sleep 0.5; done
: >"$OUT/printed"
until [ -e "$OUT/resumed" ]; do echo waiting; sleep 0.05; done
echo the last line`)
	site.queue("S-1")
	reach := func(name string) {
		site.await(name, func() bool {
			_, err := os.Stat(site.Out(name))
			return err == nil
		})
	}

	drive := site.spawn(site.Command("landfall", "drive"))
	reach("begun")
	require.NoError(t, drive.cmd.Process.Signal(syscall.SIGSTOP))
	site.write("out/frozen", "")
	reach("printed")
	require.NoError(t, drive.cmd.Process.Signal(syscall.SIGCONT))
	site.write("out/resumed", "")
	<-drive.ended

	site.checkLandedOnce("S-1")
	transcript := site.landfall("logs", "S-1")
	assert.Equal(t, 2, strings.Count(transcript, "\n100000\n"))
	assert.Equal(t, 1, strings.Count(transcript, "\nthe last line\n"))
	assert.Equal(t, 1, strings.Count(site.landfall("events", "--type", "receipt"), "\n"))
}
