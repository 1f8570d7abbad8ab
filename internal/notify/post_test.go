package notify

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/fleettest"
)

const secretPath = "/hooks/t0ken"

func escalation(text string) Message {
	first, _, _ := strings.Cut(text, "\n")
	return Message{Project: "shop", Summary: first, Event: events.Event{ID: "id-1", Data: events.Escalate{Message: text, Command: "landfall status"}}}
}

func receiver(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL + secretPath
}

func TestTheLibraryVerifiesTheSignature(t *testing.T) {
	const key = "a key, in plain words"
	verifier, err := webhooks.NewWebhookRaw([]byte(key))
	require.NoError(t, err)
	address := receiver(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, "id-1", r.Header.Get("Webhook-Id"))
		if verifier.Verify(body, r.Header) != nil {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	for _, secret := range []string{key, "YSBrZXksIGluIHBsYWluIHdvcmRz", "whsec_YSBrZXksIGluIHBsYWluIHdvcmRz"} {
		assert.NoError(t, Webhook(address, secret)(t.Context(), escalation("é <b>")), secret)
	}
	assert.ErrorContains(t, Webhook(address, "another key")(t.Context(), escalation("")), "401")
	assert.ErrorContains(t, Webhook(address, "whsec_!")(t.Context(), escalation("")), "not base64")
}

func TestHTTPStatusesAreClassified(t *testing.T) {
	answer := func(code int, after string) error {
		return Webhook(receiver(t, func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, secretPath, r.URL.Path, "a redirect was followed")
			w.Header().Set("Retry-After", after)
			w.Header().Set("Location", "/elsewhere")
			http.Error(w, r.URL.Path, code)
		}), "")(t.Context(), escalation(""))
	}
	assert.NoError(t, answer(http.StatusAccepted, ""))
	assert.ErrorAs(t, answer(http.StatusRequestEntityTooLarge, ""), new(RejectedError))
	assert.ErrorContains(t, answer(http.StatusTemporaryRedirect, ""), "redirects are not followed")
	assert.EqualError(t, answer(http.StatusBadGateway, ""), "the receiver answered 502 Bad Gateway")
	for after, want := range map[string]time.Duration{
		"7": 7 * time.Second, "": 0, "-1": 0, "99999999999999": maxRetryAfter,
		"Mon, 02 Jan 2006 15:04:05 GMT": 0, time.Now().AddDate(0, 0, 1).UTC().Format(http.TimeFormat): maxRetryAfter,
	} {
		var throttle ThrottledError
		require.True(t, errors.As(answer(http.StatusTooManyRequests, after), &throttle))
		assert.Equal(t, want, throttle.After, after)
	}
}

func TestAReceiverThatIsDownOrSlowIsNamedWithoutItsAddress(t *testing.T) {
	down, err := fleettest.ReservePort(t.Cleanup)
	require.NoError(t, err)
	assert.EqualError(t, Slack("http://"+down.String()+secretPath)(t.Context(), escalation("")), "the receiver cannot be reached: connection refused")

	slow := receiver(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	assert.EqualError(t, Webhook(slow, "")(ctx, escalation("")), "the receiver did not answer in time")
}

func TestSlackTextIsEscapedAndBounded(t *testing.T) {
	got := make(chan slackMessage, 1)
	send := Slack(receiver(t, func(_ http.ResponseWriter, r *http.Request) {
		m := slackMessage{Markup: true}
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&m))
		got <- m
	}))
	require.NoError(t, send(t.Context(), escalation("<!channel> & \"you\"\n<@U1|me>")))
	assert.Equal(t, slackMessage{
		Text: "[shop] &lt;!channel&gt; &amp; \"you\"\n&lt;@U1|me&gt;\nNext: landfall status\nEvent id-1", Parse: "none",
	}, <-got)
	require.NoError(t, send(t.Context(), escalation("long\n"+strings.Repeat("é", 1<<16))))
	assert.Less(t, len((<-got).Text), 3000)
}
