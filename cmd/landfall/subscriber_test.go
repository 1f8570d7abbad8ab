package main

import (
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/fleettest"
	"landfall/lanes/fleet"
)

func freeAddress(t testing.TB) string {
	address, err := fleettest.ReservePort(t.Cleanup)
	require.NoError(t, err)
	return address.String()
}

// startFleetWithQuestion starts a daemon whose one story is escalated with a worker's question. It returns the site,
// the daemon and the subscriber's credentials.
func startFleetWithQuestion(t *testing.T) (testSite, *process, fleet.Subscription) {
	site, address := newTestSite(t), freeAddress(t)
	site.checkAtEnd()
	require.NoError(t, site.Configure("nats.listen = '"+address+"'"))
	require.NoError(t, site.Write("worker.sh", `echo '{"question": "Which file for '$LANDFALL_STORY'?"}'`))
	site.queue("S-1")
	site.mustRun("sh", "-c", "landfall drive; test $? = 3")
	daemon := site.spawn(site.Command("landfall", "drive", "--loop"))
	daemon.awaitOutput("lanes:")
	sub := site.subscription()
	assert.Equal(t, "nats://"+address, sub.URL)
	return site, daemon, sub
}

func (s testSite) subscription() (sub fleet.Subscription) {
	require.NoError(s.t, json.Unmarshal([]byte(s.mustRun("landfall", "subscriber", "--json")), &sub))
	return sub
}

func TestTheExampleFollowsEscalationsAcrossARestart(t *testing.T) {
	t.Parallel()
	site, daemon, _ := startFleetWithQuestion(t)
	example := site.Out("example")
	built, err := exec.Command("go", "build", "-o", example, "landfall/docs/subscriber").CombinedOutput()
	require.NoError(t, err, "%s", built)
	follow := func() *process {
		return site.spawn(site.Command("sh", "-c", `eval "$(landfall subscriber)" && exec "$0"`, example))
	}
	first := follow()
	first.awaitOutput("S-1: ")
	first.kill()

	daemon.stop()
	site.queue("S-2")
	site.spawn(site.Command("landfall", "drive", "--loop")).awaitOutput("Which file for S-2?")
	follow().awaitOutput("Which file for S-2?")
}

func TestASubscriberCannotAddToTheLog(t *testing.T) {
	t.Parallel()
	site, daemon, sub := startFleetWithQuestion(t)
	_, err := nats.Connect(sub.URL, nats.Timeout(waitTimeout))
	require.ErrorIs(t, err, nats.ErrAuthorization)
	_, err = nats.Connect(sub.URL, nats.Timeout(waitTimeout), nats.UserInfo("landfall", sub.Password))
	require.ErrorIs(t, err, nats.ErrAuthorization)
	site.requireReadOnly(sub)
	daemon.stop()
}

// requireReadOnly checks that a subscriber cannot add to the log. It uses an event's subject everywhere that NATS
// accepts one: to publish, as a reply subject, and as a consumer's delivery subject.
func (s testSite) requireReadOnly(sub fleet.Subscription, options ...nats.Option) {
	t, before := s.t, s.mustRun("landfall", "events", "--json")
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	nc, err := nats.Connect(sub.URL, append(options, quiet, nats.Timeout(waitTimeout), nats.UserInfo(sub.User, sub.Password))...)
	require.NoError(t, err)
	defer nc.Close()
	js, err := jetstream.New(nc)
	require.NoError(t, err)
	reader, err := js.CreateConsumer(t.Context(), sub.Stream, jetstream.ConsumerConfig{Durable: "reader"})
	require.NoError(t, err)
	first, err := reader.Next(jetstream.FetchMaxWait(waitTimeout))
	require.NoError(t, err)

	subject := first.Subject()
	require.NoError(t, nc.Publish(subject, first.Data()))
	for _, request := range []string{
		"$JS.API.INFO", "$JS.API.CONSUMER.INFO." + sub.Stream + ".reader", "$JS.API.CONSUMER.MSG.NEXT." + sub.Stream + ".reader",
		"copy.API.CONSUMER.NAMES." + sub.Stream, "$JS.API.STREAM.DELETE." + sub.Stream, first.Reply(),
	} {
		require.NoError(t, nc.PublishRequest(request, subject, nil))
	}
	// The server may refuse this one, or deliver within the subscribers' account.
	_, _ = js.CreatePushConsumer(t.Context(), sub.Stream, jetstream.ConsumerConfig{Durable: "pusher", DeliverSubject: subject})
	_, err = reader.Next(jetstream.FetchMaxWait(waitTimeout))
	require.NoError(t, err)
	assert.ErrorIs(t, nc.LastError(), nats.ErrPermissionViolation)
	assert.Equal(t, before, s.mustRun("landfall", "events", "--json"))
}
