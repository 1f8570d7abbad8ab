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
	webhookSecret = "whsec_c2lnbmluZy1rZXktZm9yLXRlc3Rz"
	webhookPath   = "/hooks/private-path"
)

// A webhookSite is a site whose webhook is a loopback server. The test answers each request in turn.
type webhookSite struct {
	testSite
	address  string
	server   *httptest.Server
	requests chan webhookRequest
}

type webhookRequest struct {
	events.Event
	at     time.Time
	answer chan int
}

func newWebhookSite(t *testing.T) *webhookSite {
	t.Parallel()
	site := &webhookSite{testSite: newTestSite(t), address: freeAddress(t), requests: make(chan webhookRequest, 64)}
	require.NoError(t, site.Configure(fmt.Sprintf("notifications = {webhook = 'http://%s', webhook_secret = %q}", site.address+webhookPath, webhookSecret)))
	site.listen()
	return site
}

func (s *webhookSite) listen() {
	t := s.t
	// A process that another test is starting holds a copy of the last listener until it execs.
	var listener net.Listener
	s.await("the webhook's port", func() bool {
		listener, _ = net.Listen("tcp", s.address)
		return listener != nil
	})
	verifier, err := webhooks.NewWebhook(webhookSecret)
	require.NoError(t, err)
	handler := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		e, err := events.Decode(body)
		assert.NoError(t, err)
		assert.NoError(t, verifier.Verify(body, request.Header))
		assert.Equal(t, e.ID, request.Header.Get(webhooks.HeaderWebhookID))
		answer := make(chan int, 1)
		s.requests <- webhookRequest{e, time.Now(), answer}
		select {
		case code := <-answer:
			if code == http.StatusTooManyRequests {
				w.Header().Set("Retry-After", "3")
			}
			w.WriteHeader(code)
		case <-request.Context().Done():
		}
	})
	s.server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	s.server.Start()
	t.Cleanup(s.server.Close)
}

// kill kills a daemon, and returns any retries that it had time to send first, as it may on a slow machine.
func (s *webhookSite) kill(daemon *process, stage events.Stage) (tries []webhookRequest) {
	daemon.kill()
	s.server.Close() // This waits for any request that is still being read.
	for len(s.requests) > 0 {
		tries = append(tries, s.next(stage, 0))
	}
	s.listen()
	return tries
}

func (s *webhookSite) drive(args ...string) *process {
	return s.spawn(s.Command("landfall", append([]string{"drive"}, args...)...))
}

// next waits for a request, which must be the escalation of a paused stage, and answers it unless code is zero.
func (s *webhookSite) next(stage events.Stage, code int) webhookRequest {
	s.t.Helper()
	select {
	case request := <-s.requests:
		require.Equal(s.t, stage, request.Data.(events.Escalate).Stage)
		if code != 0 {
			request.answer <- code
		}
		return request
	case <-time.After(waitTimeout):
		require.FailNow(s.t, "no request came", s.landfall("events"))
		return webhookRequest{}
	}
}

func (s *webhookSite) awaitEvent(eventType string) {
	s.await(eventType, func() bool { return s.landfall("events", "--json", "--type", eventType) != "" })
}

func (s *webhookSite) checkEnd() {
	assert.Empty(s.t, s.requests)
	log := s.landfall("events", "--json")
	for _, secret := range []string{webhookSecret, webhookPath, "127.0.0.1"} {
		assert.NotContains(s.t, log, secret)
	}
	assert.NotContains(s.t, s.landfall("status", "--json"), "channel-failing")
	assert.NoError(s.t, s.Check())
}

func TestASlowWebhookDelaysNoLandingAndIsSentAgainAfterAKill(t *testing.T) {
	site := newWebhookSite(t)
	site.landfall("pause", "--stage", "plan")
	daemon := site.drive("--loop")
	first := site.next(events.StagePlan, 0)
	site.queue("S-1")
	site.awaitEvent("applied")
	site.kill(daemon, events.StagePlan)

	drive := site.drive()
	assert.Equal(t, first.ID, site.next(events.StagePlan, http.StatusOK).ID)
	<-drive.ended
	<-site.drive().ended
	site.checkEnd()
}

func TestRetryAfterIsHonouredAcrossARestart(t *testing.T) {
	site := newWebhookSite(t)
	site.landfall("pause", "--stage", "plan")
	daemon := site.drive("--loop")
	first := site.next(events.StagePlan, http.StatusTooManyRequests)
	site.awaitEvent("channel_failed")
	assert.Contains(t, site.landfall("status"), "429")
	tries := site.kill(daemon, events.StagePlan)

	drive := site.drive()
	tries = append(tries, site.next(events.StagePlan, http.StatusOK))
	assert.GreaterOrEqual(t, tries[0].at.Sub(first.at), 3*time.Second)
	<-drive.ended
	site.checkEnd()
}

func TestARefusedEventDoesNotBlockTheNextEscalation(t *testing.T) {
	site := newWebhookSite(t)
	site.landfall("pause", "--stage", "plan")
	site.landfall("pause", "--stage", "release")
	drive := site.drive()
	go func() {
		<-drive.ended
		close(site.requests)
	}()
	taken := 0
	for request := range site.requests {
		if request.Data.(events.Escalate).Stage == events.StagePlan {
			request.answer <- http.StatusUnprocessableEntity
		} else {
			taken++
			request.answer <- http.StatusOK
		}
	}
	assert.Equal(t, 1, taken)
	assert.Contains(t, site.landfall("events", "--type", "channel_skipped"), "422")
	site.checkEnd()
}

func TestPendingNotificationsSurviveTheLossOfTheirConsumer(t *testing.T) {
	site := newWebhookSite(t)
	site.server.Close()
	site.landfall("pause", "--stage", "plan")
	<-site.drive().ended
	assert.Contains(t, site.landfall("status"), "connection refused")

	site.listen()
	site.deleteConsumer()
	daemon := site.drive("--loop")
	site.next(events.StagePlan, http.StatusOK)
	site.awaitEvent("channel_recovered")

	// Deleting the consumer under a running daemon does not even cause a duplicate.
	site.deleteConsumer()
	site.landfall("pause", "--stage", "release")
	site.next(events.StageRelease, http.StatusOK)
	daemon.stop()
	assert.Equal(t, 1, strings.Count(site.landfall("events", "--json", "--type", "channel_failed"), "\n"))
	site.checkEnd()
}

func (s *webhookSite) deleteConsumer() {
	conn, err := broker.Connect(s.t.Context(), broker.Options{Dir: s.stateFile("")})
	require.NoError(s.t, err)
	defer conn.Close()
	js, err := jetstream.New(conn.NATS())
	require.NoError(s.t, err)
	require.NoError(s.t, js.DeleteConsumer(s.t.Context(), "landfall-events-repo", "notify-webhook"))
}
