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
	address, err := fleettest.Reserve(t.Cleanup)
	require.NoError(t, err)
	return address.String()
}

// asking returns a running fleet that rests on a worker's question, and its subscription.
func asking(t *testing.T) (rig, *process, fleet.Subscription) {
	r, address := newRig(t), freeAddress(t)
	r.checkAtEnd()
	require.NoError(t, r.Configure("nats.listen = '"+address+"'"))
	require.NoError(t, r.Write("worker.sh", `echo '{"question": "Which file for '$LANDFALL_STORY'?"}'`))
	r.queue("S-1")
	r.must("sh", "-c", "landfall drive; test $? = 3")
	daemon := r.spawn(r.Command("landfall", "drive", "--loop"))
	daemon.says("lanes:")
	sub := r.subscription()
	assert.Equal(t, "nats://"+address, sub.URL)
	return r, daemon, sub
}

func (r rig) subscription() (sub fleet.Subscription) {
	require.NoError(r.t, json.Unmarshal([]byte(r.must("landfall", "subscriber", "--json")), &sub))
	return sub
}

func TestTheExampleFollowsEscalationsAcrossARestart(t *testing.T) {
	t.Parallel()
	r, daemon, _ := asking(t)
	example := r.Out("example")
	built, err := exec.Command("go", "build", "-o", example, "landfall/docs/subscriber").CombinedOutput()
	require.NoError(t, err, "%s", built)
	follow := func() *process {
		return r.spawn(r.Command("sh", "-c", `eval "$(landfall subscriber)" && exec "$0"`, example))
	}
	first := follow()
	first.says("S-1: ")
	first.kill()

	daemon.stop()
	r.queue("S-2")
	r.spawn(r.Command("landfall", "drive", "--loop")).says("Which file for S-2?")
	follow().says("Which file for S-2?")
}

func TestASubscriberCannotAddToTheLog(t *testing.T) {
	t.Parallel()
	r, daemon, sub := asking(t)
	_, err := nats.Connect(sub.URL, nats.Timeout(patience))
	require.ErrorIs(t, err, nats.ErrAuthorization)
	_, err = nats.Connect(sub.URL, nats.Timeout(patience), nats.UserInfo("landfall", sub.Password))
	require.ErrorIs(t, err, nats.ErrAuthorization)
	r.requireReadOnly(sub)
	daemon.stop()
}

// requireReadOnly has a subscriber name an event's subject wherever NATS takes one.
func (r rig) requireReadOnly(sub fleet.Subscription, options ...nats.Option) {
	t, before := r.t, r.must("landfall", "events", "--json")
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	nc, err := nats.Connect(sub.URL, append(options, quiet, nats.Timeout(patience), nats.UserInfo(sub.User, sub.Password))...)
	require.NoError(t, err)
	defer nc.Close()
	js, err := jetstream.New(nc)
	require.NoError(t, err)
	reader, err := js.CreateConsumer(t.Context(), sub.Stream, jetstream.ConsumerConfig{Durable: "reader"})
	require.NoError(t, err)
	first, err := reader.Next(jetstream.FetchMaxWait(patience))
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
	_, err = reader.Next(jetstream.FetchMaxWait(patience))
	require.NoError(t, err)
	assert.ErrorIs(t, nc.LastError(), nats.ErrPermissionViolation)
	assert.Equal(t, before, r.must("landfall", "events", "--json"))
}
