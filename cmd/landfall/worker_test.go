package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/lanes"
)

func TestTheClusterGrantsWorkersExactlyTheirEvents(t *testing.T) {
	accounts, err := os.ReadFile("../../deploy/nats/accounts.conf")
	require.NoError(t, err)
	var granted []events.Type
	for _, match := range regexp.MustCompile(`"landfall\.\*\.events\.(\w+)"`).FindAllSubmatch(accounts, -1) {
		granted = append(granted, events.Type(match[1]))
	}
	assert.Equal(t, slices.Repeat(lanes.WorkerEvents(), 2), granted, "once as imports, and once as permissions")
}

func TestAWorkerSaysWhyItCannotJoin(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	refused := func(why string, args ...string) {
		t.Helper()
		_, err := r.Run("landfall", append([]string{"worker"}, args...)...)
		require.ErrorContains(t, err, why)
	}
	refused("nats.url is not set")
	refused(`must be one of "turns","reviews"`, "--lanes", "applies")

	srv, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	require.NoError(t, err)
	srv.Start()
	defer srv.Shutdown()
	require.True(t, srv.ReadyForConnections(patience))
	nc, err := nats.Connect(srv.ClientURL())
	require.NoError(t, err)
	defer nc.Close()
	for format, why := range map[int]string{
		events.Format - 1: "run the same version of landfall as the daemon",
		events.Format:     "its policy has no remote",
		events.Format + 1: "upgrade landfall",
	} {
		r = newRig(t)
		require.NoError(t, r.Configure(fmt.Sprintf("nats = {url = %q, project = 'p%d'}", srv.ClientURL(), format)))
		refused("no daemon has driven the project")
		opened, err := events.Encode(events.Event{ID: "1", Time: time.Now(), Data: events.Opened{Format: format, Log: "log"}})
		require.NoError(t, err)
		_, err = nc.Request(fmt.Sprintf("landfall.p%d.events.opened", format), opened, patience)
		require.NoError(t, err)
		refused(why)
	}
}
