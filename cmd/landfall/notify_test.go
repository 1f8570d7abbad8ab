package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/broker"
)

const (
	hookSecret = "whsec_c2lnbmluZy1rZXktZm9yLXRlc3Rz"
	hookPath   = "/hooks/private-path"
)

// A hookRig is a site whose webhook is a loopback server. The test answers each request in turn.
type hookRig struct {
	rig
	address  string
	server   *httptest.Server
	requests chan hookRequest
}

type hookRequest struct {
	events.Event
	at     time.Time
	answer chan int
}

func newHookRig(t *testing.T) *hookRig {
	t.Parallel()
	r := &hookRig{rig: newRig(t), address: freeAddress(t), requests: make(chan hookRequest, 64)}
	require.NoError(t, r.Configure(fmt.Sprintf("notifications = {webhook = 'http://%s', webhook_secret = %q}", r.address+hookPath, hookSecret)))
	r.listen()
	return r
}

func (r *hookRig) listen() {
	t := r.t
	// A process that another test is starting holds a copy of the last listener until it execs.
	var listener net.Listener
	r.await("the webhook's port", func() bool {
		listener, _ = net.Listen("tcp", r.address)
		return listener != nil
	})
	verifier, err := webhooks.NewWebhook(hookSecret)
	require.NoError(t, err)
	handler := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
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
	})
	r.server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	r.server.Start()
	t.Cleanup(r.server.Close)
}

// kill ends a daemon, and returns the further tries that a slow machine has given it time for.
func (r *hookRig) kill(daemon *process, stage events.Stage) (tries []hookRequest) {
	daemon.kill()
	r.server.Close() // This waits for any request that is still being read.
	for len(r.requests) > 0 {
		tries = append(tries, r.next(stage, 0))
	}
	r.listen()
	return tries
}

func (r *hookRig) drive(args ...string) *process {
	return r.spawn(r.Command("landfall", append([]string{"drive"}, args...)...))
}

// next waits for a request, which must be the escalation of a paused stage, and answers it unless code is zero.
func (r *hookRig) next(stage events.Stage, code int) hookRequest {
	r.t.Helper()
	select {
	case request := <-r.requests:
		require.Equal(r.t, stage, request.Data.(events.Escalate).Stage)
		if code != 0 {
			request.answer <- code
		}
		return request
	case <-time.After(patience):
		require.FailNow(r.t, "no request came", r.landfall("events"))
		return hookRequest{}
	}
}

func (r *hookRig) awaitEvent(eventType string) {
	r.await(eventType, func() bool { return r.landfall("events", "--json", "--type", eventType) != "" })
}

func (r *hookRig) end() {
	assert.Empty(r.t, r.requests)
	log := r.landfall("events", "--json")
	for _, secret := range []string{hookSecret, hookPath, "127.0.0.1"} {
		assert.NotContains(r.t, log, secret)
	}
	assert.NotContains(r.t, r.landfall("status", "--json"), "channel-failing")
	assert.NoError(r.t, r.Check())
}

func TestASlowWebhookHoldsNothingAndIsSentAgainAfterAKill(t *testing.T) {
	r := newHookRig(t)
	r.landfall("pause", "--stage", "plan")
	daemon := r.drive("--loop")
	first := r.next(events.StagePlan, 0)
	r.queue("S-1")
	r.awaitEvent("applied")
	r.kill(daemon, events.StagePlan)

	drive := r.drive()
	assert.Equal(t, first.ID, r.next(events.StagePlan, http.StatusOK).ID)
	<-drive.ended
	<-r.drive().ended
	r.end()
}

func TestARetryAfterOutlastsARestart(t *testing.T) {
	r := newHookRig(t)
	r.landfall("pause", "--stage", "plan")
	daemon := r.drive("--loop")
	first := r.next(events.StagePlan, http.StatusTooManyRequests)
	r.awaitEvent("channel_failed")
	assert.Contains(t, r.landfall("status"), "429")
	tries := r.kill(daemon, events.StagePlan)

	drive := r.drive()
	tries = append(tries, r.next(events.StagePlan, http.StatusOK))
	assert.GreaterOrEqual(t, tries[0].at.Sub(first.at), 3*time.Second)
	<-drive.ended
	r.end()
}

func TestARefusedEventDoesNotBlockTheNextEscalation(t *testing.T) {
	r := newHookRig(t)
	r.landfall("pause", "--stage", "plan")
	r.landfall("pause", "--stage", "release")
	drive := r.drive()
	go func() {
		<-drive.ended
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
	r.server.Close()
	r.landfall("pause", "--stage", "plan")
	<-r.drive().ended
	assert.Contains(t, r.landfall("status"), "connection refused")

	r.listen()
	r.deleteConsumer()
	daemon := r.drive("--loop")
	r.next(events.StagePlan, http.StatusOK)
	r.awaitEvent("channel_recovered")

	// Under a running daemon, that causes not even a repeat.
	r.deleteConsumer()
	r.landfall("pause", "--stage", "release")
	r.next(events.StageRelease, http.StatusOK)
	daemon.stop()
	assert.Equal(t, 1, strings.Count(r.landfall("events", "--json", "--type", "channel_failed"), "\n"))
	r.end()
}

func (r *hookRig) deleteConsumer() {
	conn, err := broker.Connect(r.t.Context(), broker.Options{Dir: r.private("")})
	require.NoError(r.t, err)
	defer conn.Close()
	js, err := jetstream.New(conn.NATS())
	require.NoError(r.t, err)
	require.NoError(r.t, js.DeleteConsumer(r.t.Context(), "landfall-events-repo", "notify-webhook"))
}
