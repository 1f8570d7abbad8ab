package log_test

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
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
		address, err := fleettest.ReservePort(t.Cleanup)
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

func openOnCluster(t *testing.T, headPath string) (map[string]*server.Server, *broker.Conn, *log.Log) {
	t.Helper()
	nodes, urls := startCluster(t)
	conn, err := broker.Connect(t.Context(), broker.Options{URL: urls})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	l, err := log.Open(t.Context(), conn.NATS(), log.Options{Project: "p", Replicas: 3, HeadFile: headPath})
	require.NoError(t, err)
	return nodes, conn, l
}

func TestARestoredLogOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	nodes, conn, l := openOnCluster(t, "")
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

// Another process on the machine may have read an event from a replica that stored it before the leader did.
func TestALeaderThatLagsIsWaitedFor(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ahead, source := open(t, dir)
	_, conn, behind := openOnCluster(t, broker.HeadFile(dir))
	from, err := ahead.NATS().JetStream()
	require.NoError(t, err)
	var lookUps atomic.Int64
	_, err = conn.NATS().Subscribe("$JS.API.STREAM.MSG.GET."+eventStream, func(*nats.Msg) { lookUps.Add(1) })
	require.NoError(t, err)

	var head events.Head
	for _, ask := range []func() error{
		func() error { return behind.VerifyHead(t.Context(), head) },
		func() error { _, err := readAll(t, behind, events.Head{}); return err },
		func() error { _, err := readAll(t, behind, head); return err },
		func() error { _, err := behind.Get(t.Context(), head.Seq); return err },
		func() error { _, err := behind.Append(t.Context(), head, answer("last")); return err },
	} {
		head, err = appendRetrying(source, head, "early")
		require.NoError(t, err)
		early, err := from.GetMsg(eventStream, uint64(head.Seq))
		require.NoError(t, err)
		lookUps.Store(0)
		answered := make(chan error, 1)
		go func() { answered <- ask() }()
		require.Eventually(t, func() bool { return lookUps.Load() > 8 || len(answered) > 0 }, time.Minute, time.Millisecond)
		_, err = conn.NATS().Request(early.Subject, early.Data, time.Minute)
		require.NoError(t, err)
		require.NoError(t, <-answered)
	}
}

func TestTheBlobOfAnEventIsWaitedForOnACluster(t *testing.T) {
	t.Parallel()
	_, conn, l := openOnCluster(t, "")
	large := answer(strings.Repeat("large", 60_000))
	appended, err := l.Append(t.Context(), events.Head{}, large)
	require.NoError(t, err)
	js, err := conn.NATS().JetStream()
	require.NoError(t, err)
	require.NoError(t, js.PurgeStream("OBJ_landfall-blobs-p", nats.Context(t.Context())))
	asked := 0
	_, err = conn.NATS().Subscribe("$JS.API.STREAM.MSG.GET.OBJ_landfall-blobs-p", func(*nats.Msg) {
		asked++
		if asked == 5 {
			// The same data makes the same blob.
			_, _ = l.Append(t.Context(), appended.Head(), large)
		}
	})
	require.NoError(t, err)
	got, err := l.Get(t.Context(), 1)
	require.NoError(t, err)
	assert.Equal(t, appended, got)
}
