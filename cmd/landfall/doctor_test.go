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
	r := newRig(t)
	require.NoError(t, r.UseNATS("nats://fleet:sesame-for-nats@"+serve(t, "authorization {user: fleet, password: sesame-for-nats}")))
	r.checkAtEnd()
	output := r.must("landfall", "doctor")
	assert.Regexp(t, `warning +nats +nats-server 2\.\S+ keeps the log on 1 server\. .*\n +fix: .*sync_interval: always`, output)
	assert.NotContains(t, output, "sesame")
}

func TestSomethingSlowGivesSignsOfLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stdout, stderr strings.Builder
		a := &app{out: printerTo(&stdout), progress: printerTo(&stderr)}
		end := a.meanwhile("building")
		time.Sleep(25 * time.Second)
		end()
		assert.Equal(t, "building…\nstill building, after 10s\nstill building, after 20s\n", stderr.String())
		assert.Empty(t, stdout.String())
	})
}
