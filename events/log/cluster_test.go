package log_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/broker"
	"landfall/internal/fleettest"
)

func startCluster(t *testing.T) (nodes map[string]*server.Server, urls string) {
	t.Helper()
	var ports []int
	var routes, clients []string
	for range 3 {
		address, err := fleettest.Reserve(t.Cleanup)
		require.NoError(t, err)
		ports, routes = append(ports, address.Port), append(routes, "nats://"+address.String())
	}
	nodes = map[string]*server.Server{}
	for _, port := range ports {
		node, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("n", port), Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true,
			JetStream: true, StoreDir: t.TempDir(), Routes: server.RoutesFromStr(strings.Join(routes, ",")),
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port},
		})
		require.NoError(t, err)
		node.Start()
		t.Cleanup(node.WaitForShutdown) // Shutdown returns at once if another is under way.
		t.Cleanup(node.Shutdown)
		require.True(t, node.ReadyForConnections(time.Minute))
		nodes[node.Name()], clients = node, append(clients, node.ClientURL())
	}
	require.Eventually(t, func() bool {
		for _, node := range nodes {
			if len(node.JetStreamClusterPeers()) == len(nodes) {
				return true
			}
		}
		return false
	}, time.Minute, 10*time.Millisecond)
	return nodes, strings.Join(clients, ",")
}

func TestARestoredLogOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	nodes, urls := startCluster(t)
	conn, err := broker.Connect(t.Context(), broker.Options{URL: urls})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	l, err := log.Open(t.Context(), conn.NATS(), log.Options{Project: "p", Replicas: 3})
	require.NoError(t, err)
	head, err := l.Restore(t.Context(), bytes.NewReader(pack(t, history(t, 1500))))
	require.NoError(t, err)
	restored, followed := head, follow(t, l)

	js, err := jetstream.New(conn.NATS())
	require.NoError(t, err)
	stream, err := js.Stream(t.Context(), eventStream)
	require.NoError(t, err)
	texts := append(numbered("a", 40), strings.Repeat("large", 60_000))
	for i, text := range texts {
		if i == 10 {
			go nodes[stream.CachedInfo().Cluster.Leader].Shutdown()
		}
		e, err := l.Append(t.Context(), head, answer(text))
		require.NoError(t, err)
		head = e.Head()
	}
	var got []string
	for len(got) < len(texts) {
		if e := <-followed; e.Seq > restored.Seq {
			got = append(got, e.Data.(events.Answer).Text)
		}
	}
	assert.Equal(t, texts, got)
}
