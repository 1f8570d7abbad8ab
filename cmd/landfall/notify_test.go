package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/broker"
	"landfall/internal/fleettest"
)

const (
	hookSecret = "whsec_c2lnbmluZy1rZXktZm9yLXRlc3Rz"
	hookPath   = "/hooks/private-path"
)

// A hookRig is a site whose webhook is a loopback server. The test answers each request in turn.
type hookRig struct {
	*testing.T
	fleettest.Site
	requests chan hookRequest
}

type hookRequest struct {
	events.Event
	at     time.Time
	answer chan int
}

func newHookRig(t *testing.T) *hookRig {
	t.Parallel()
	r := &hookRig{T: t, Site: fleettest.Site{Dir: t.TempDir(), Binary: binary}, requests: make(chan hookRequest, 64)}
	verifier, err := webhooks.NewWebhook(hookSecret)
	require.NoError(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		e, err := events.Decode(body)
		assert.NoError(t, err)
		assert.NoError(t, verifier.Verify(body, request.Header))
		assert.Equal(t, e.ID, request.Header.Get(webhooks.HeaderWebhookID))
		answer := make(chan int, 1)
		r.requests <- hookRequest{e, time.Now(), answer}
		select {
		case code := <-answer:
			if code == http.StatusTooManyRequests {
				w.Header().Set("Retry-After", "3")
			}
			w.WriteHeader(code)
		case <-request.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	require.NoError(t, r.Lay())
	require.NoError(t, r.Configure(fmt.Sprintf("notifications.webhook = %q\nnotifications.webhook_secret = %q", server.URL+hookPath, hookSecret)))
	return r
}

func (r *hookRig) landfall(args ...string) string {
	out, err := r.Site.Run("landfall", args...)
	require.NoError(r, err)
	return out
}

// drive starts a drive. Its process is killed when the test ends, at the latest.
func (r *hookRig) drive(args ...string) (cmd *exec.Cmd, wait func()) {
	cmd = r.Command("landfall", append([]string{"drive"}, args...)...)
	require.NoError(r, cmd.Start())
	wait = sync.OnceFunc(func() { _ = cmd.Wait() })
	r.Cleanup(func() {
		_ = cmd.Process.Kill()
		wait()
	})
	return cmd, wait
}

// next waits for a request, which must be the escalation of a paused stage, and answers it unless code is zero.
func (r *hookRig) next(stage events.Stage, code int) hookRequest {
	r.Helper()
	select {
	case request := <-r.requests:
		require.Equal(r, stage, request.Data.(events.Escalate).Stage)
		if code != 0 {
			request.answer <- code
		}
		return request
	case <-time.After(patience):
		require.FailNow(r, "no request came", r.landfall("events"))
		return hookRequest{}
	}
}

func (r *hookRig) await(eventType string) {
	require.Eventually(r, func() bool { return r.landfall("events", "--json", "--type", eventType) != "" }, patience, 40*time.Millisecond)
}

func (r *hookRig) end() {
	assert.Empty(r, r.requests)
	log := r.landfall("events", "--json")
	for _, secret := range []string{hookSecret, hookPath, "127.0.0.1"} {
		assert.NotContains(r, log, secret)
	}
	assert.NotContains(r, r.landfall("status", "--json"), "channel-failing")
	assert.NoError(r, r.Check())
}

func TestASlowWebhookHoldsNothingAndIsSentAgainAfterAKill(t *testing.T) {
	r := newHookRig(t)
	r.landfall("pause", "--stage", "plan")
	daemon, wait := r.drive("--loop")
	first := r.next(events.StagePlan, 0)
	require.NoError(t, r.Story("S-1"))
	require.NoError(t, r.Commit("Queue"))
	r.await("applied")
	require.NoError(t, daemon.Process.Kill())
	wait()
	for len(r.requests) > 0 { // On a slow machine the first try has timed out by now.
		r.next(events.StagePlan, 0)
	}

	_, wait = r.drive()
	assert.Equal(t, first.ID, r.next(events.StagePlan, http.StatusOK).ID)
	wait()
	_, wait = r.drive()
	wait()
	r.end()
}

func TestARetryAfterOutlastsARestart(t *testing.T) {
	r := newHookRig(t)
	r.landfall("pause", "--stage", "plan")
	daemon, wait := r.drive("--loop")
	first := r.next(events.StagePlan, http.StatusTooManyRequests)
	r.await("channel_failed")
	assert.Contains(t, r.landfall("status"), "429")
	require.NoError(t, daemon.Process.Kill())
	wait()

	_, wait = r.drive()
	assert.GreaterOrEqual(t, r.next(events.StagePlan, http.StatusOK).at.Sub(first.at), 3*time.Second)
	wait()
	r.end()
}

func TestARefusedEventDoesNotBlockTheNextEscalation(t *testing.T) {
	r := newHookRig(t)
	r.landfall("pause", "--stage", "plan")
	r.landfall("pause", "--stage", "release")
	_, wait := r.drive()
	go func() {
		wait()
		close(r.requests)
	}()
	taken := 0
	for request := range r.requests {
		if request.Data.(events.Escalate).Stage == events.StagePlan {
			request.answer <- http.StatusUnprocessableEntity
		} else {
			taken++
			request.answer <- http.StatusOK
		}
	}
	assert.Equal(t, 1, taken)
	assert.Contains(t, r.landfall("events", "--type", "channel_skipped"), "422")
	r.end()
}

func TestWhatADeadWebhookIsOwedOutlastsItsConsumer(t *testing.T) {
	r := newHookRig(t)
	working, err := os.ReadFile(filepath.Join(r.Repo(), "landfall.toml"))
	require.NoError(t, err)
	down := httptest.NewServer(nil)
	down.Close()
	require.NoError(t, r.Configure(fmt.Sprintf("notifications.webhook = %q", down.URL+hookPath)))
	r.landfall("pause", "--stage", "plan")
	_, wait := r.drive()
	wait()
	assert.Contains(t, r.landfall("status"), "connection refused")

	require.NoError(t, r.Write("repo/landfall.toml", string(working)))
	r.deleteConsumer()
	daemon, wait := r.drive("--loop")
	r.next(events.StagePlan, http.StatusOK)
	r.await("channel_recovered")

	// Under a running daemon, that causes not even a repeat.
	r.deleteConsumer()
	r.landfall("pause", "--stage", "release")
	r.next(events.StageRelease, http.StatusOK)
	require.NoError(t, daemon.Process.Signal(os.Interrupt))
	wait()
	assert.Equal(t, 1, strings.Count(r.landfall("events", "--json", "--type", "channel_failed"), "\n"))
	r.end()
}

func (r *hookRig) deleteConsumer() {
	conn, err := broker.Connect(r.Context(), broker.Options{Dir: filepath.Join(r.Repo(), ".git", "landfall")})
	require.NoError(r, err)
	defer conn.Close()
	js, err := jetstream.New(conn.NATS())
	require.NoError(r, err)
	require.NoError(r, js.DeleteConsumer(r.Context(), "landfall-events-repo", "notify-webhook"))
}
