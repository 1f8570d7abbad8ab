package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/fleettest"
)

func TestDoctorSaysWhatItCanTellOfAServerThatIsNotEmbedded(t *testing.T) {
	t.Parallel()
	nats, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, Username: "fleet", Password: "sesame-for-nats",
	})
	require.NoError(t, err)
	nats.Start()
	t.Cleanup(func() {
		nats.Shutdown()
		nats.WaitForShutdown()
	})
	require.True(t, nats.ReadyForConnections(patience))
	site := fleettest.Site{Dir: t.TempDir(), Binary: binary}
	require.NoError(t, site.Lay())

	require.NoError(t, site.UseNATS("nats://fleet:sesame-for-nats@"+nats.Addr().String()))
	output, err := site.Run("landfall", "doctor")
	require.NoError(t, err)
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
