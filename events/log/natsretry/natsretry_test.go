package natsretry

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// connect starts a server in this process, whose one user may publish to any subject but "forbidden".
func connect(t *testing.T) *nats.Conn {
	t.Helper()
	srv, err := server.NewServer(&server.Options{
		DontListen: true, NoLog: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), AuthTimeout: 60,
		Users: []*server.User{{Username: "u", Password: "p", Permissions: &server.Permissions{
			Publish: &server.SubjectPermission{Deny: []string{"forbidden"}},
		}}},
	})
	require.NoError(t, err)
	srv.Start()
	t.Cleanup(srv.Shutdown)
	nc, err := nats.Connect("", nats.InProcessServer(srv), nats.UserInfo("u", "p"), nats.Timeout(time.Minute),
		nats.ReconnectWait(time.Millisecond), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	return nc
}

func newClient(t *testing.T, nc *nats.Conn) *Client {
	t.Helper()
	c, err := New(nc, 0)
	require.NoError(t, err)
	return c
}

// withFakeTime runs a test whose tries send nothing, so that minutes of retries take no real time.
func withFakeTime(t *testing.T, test func(*testing.T, *Client)) {
	nc := connect(t)
	synctest.Test(t, func(t *testing.T) {
		defer nc.Close()
		test(t, newClient(t, nc))
	})
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestOnlyTransientErrorsAreRetried(t *testing.T) {
	withFakeTime(t, func(t *testing.T, c *Client) {
		for _, first := range []struct {
			err       error
			transient bool
		}{
			{ErrRetry, true}, {io.EOF, true}, {nats.ErrNoResponders, true}, {&net.OpError{Err: io.ErrShortWrite}, true},
			{&jetstream.APIError{ErrorCode: codeUnavailable}, true}, {&jetstream.APIError{Code: 429}, true},
			{&jetstream.APIError{ErrorCode: CodeStoreFailed}, false}, {jetstream.ErrStreamNotFound, false}, {errors.New("other"), false},
		} {
			time.Sleep(time.Second)
			began, tries := time.Now(), 0
			err := c.Do(t.Context(), RequestTimeout, func(context.Context) error {
				tries++
				if tries == 1 {
					return errors.Wrap(first.err, "first try")
				}
				return nil
			})
			assert.Equal(t, first.transient, err == nil, first.err)
			assert.Equal(t, first.transient, tries == 2, first.err)
			assert.Equal(t, first.transient, c.LastFailure().Equal(began), first.err)
		}
	})
}

func TestASilentServerIsGivenUpAfterTheRetryTimeout(t *testing.T) {
	withFakeTime(t, func(t *testing.T, c *Client) {
		began := time.Now()
		err := c.Do(t.Context(), RequestTimeout, hang)
		require.ErrorIs(t, err, ErrUnreachable)
		assert.NotEmpty(t, errors.GetAllHints(err))
		assert.WithinRange(t, time.Now(), began.Add(DefaultRetryFor), began.Add(DefaultRetryFor+RequestTimeout+maxPause))
	})
}

func TestTheCallersContextEndsTheRetries(t *testing.T) {
	withFakeTime(t, func(t *testing.T, c *Client) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		assert.Equal(t, context.DeadlineExceeded, c.Do(ctx, RequestTimeout, hang))
	})
}

func TestAfterShutdownOneSlowRequestFailsAllLaterOnes(t *testing.T) {
	withFakeTime(t, func(t *testing.T, c *Client) {
		tries := 0
		succeed := func(context.Context) error {
			tries++
			return nil
		}
		c.Shutdown()
		require.NoError(t, c.Do(t.Context(), RequestTimeout, succeed))

		began := time.Now()
		require.ErrorIs(t, c.Do(t.Context(), RequestTimeout, hang), ErrUnreachable)
		assert.Equal(t, shutdownTimeout, time.Since(began))

		require.ErrorIs(t, c.Do(t.Context(), RequestTimeout, succeed), ErrUnreachable)
		assert.Equal(t, 1, tries, "nothing is sent after a request whose outcome is unknown")
	})
}

func TestADroppedConnectionEndsATryWithoutWaitingForItsTimeOut(t *testing.T) {
	nc, tries := connect(t), 0
	require.NoError(t, newClient(t, nc).Do(t.Context(), time.Hour, func(ctx context.Context) error {
		tries++
		if tries > 1 {
			return nil
		}
		require.NoError(t, nc.ForceReconnect())
		return hang(ctx)
	}))
	assert.Equal(t, 2, tries)
}

func TestAClosedConnectionIsNotRetried(t *testing.T) {
	nc := connect(t)
	c := newClient(t, nc)
	nc.Close()
	assert.ErrorIs(t, c.Do(t.Context(), time.Hour, hang), nats.ErrConnectionClosed)
}

func TestAForbiddenRequestIsDeniedAtItsSecondTry(t *testing.T) {
	nc, tries := connect(t), 0
	err := newClient(t, nc).Do(t.Context(), time.Hour, func(context.Context) error {
		tries++
		// The server's error arrives before the answer to the flush. A real request would time out.
		require.NoError(t, errors.Join(nc.Publish("forbidden", nil), nc.FlushTimeout(time.Minute)))
		return nats.ErrTimeout
	})
	assert.True(t, errors.Is(err, ErrDenied), err)
	assert.Equal(t, 2, tries)
}

func TestEnsureStreamKeepsAnExistingStream(t *testing.T) {
	c := newClient(t, connect(t))
	for _, description := range []string{"first", "second"} {
		stream, err := c.EnsureStream(t.Context(), jetstream.StreamConfig{Name: "s", Description: description})
		require.NoError(t, err)
		assert.Equal(t, "first", stream.CachedInfo().Config.Description)
	}
}

func TestCheckProject(t *testing.T) {
	for name, valid := range map[string]bool{
		"Shop_2-a": true, strings.Repeat("a", 64): true, strings.Repeat("a", 65): false, "": false, "a.b": false, "a b": false, ">": false, "é": false,
	} {
		assert.Equal(t, valid, CheckProject(name) == nil, name)
	}
}
