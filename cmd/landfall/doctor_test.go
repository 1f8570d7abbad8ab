package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDoctorSaysWhatItCanTellOfAServerThatIsNotEmbedded(t *testing.T) {
	t.Parallel()
	site := newTestSite(t)
	require.NoError(t, site.UseNATS("nats://fleet:sesame-for-nats@"+startNATS(t, "authorization {user: fleet, password: sesame-for-nats}")))
	site.checkAtEnd()
	output := site.mustRun("landfall", "doctor")
	assert.Regexp(t, `warning +nats +nats-server 2\.\S+ keeps the log on 1 server\. .*\n +fix: .*sync_interval: always`, output)
	assert.NotContains(t, output, "sesame")
}

func TestASlowStepPrintsThatItIsStillRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stdout, stderr strings.Builder
		a := &app{out: printerTo(&stdout), progress: printerTo(&stderr)}
		end := a.announceSlowStep("building")
		time.Sleep(25 * time.Second)
		end()
		assert.Equal(t, "building…\nstill building, after 10s\nstill building, after 20s\n", stderr.String())
		assert.Empty(t, stdout.String())
	})
}
