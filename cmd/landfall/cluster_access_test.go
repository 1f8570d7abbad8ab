//go:build outside

package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log"
	"landfall/projections"
)

func TestOutsideCredentialsGrantNoMoreThanTheirRole(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	tf := c.startFleet(t, "p", "merge.require_human_approval = true")
	tf.push("S-1")
	tf.daemon.awaitOutput("waits at the merge gate")
	tf.daemon.stop()

	t.Log("A subscriber can only read.")
	sub := tf.subscription()
	assert.NotContains(t, sub.URL, password("daemon"))
	sub.Password = password("subscriber")
	tf.requireReadOnly(sub, nats.RootCAs(c.ca))

	t.Log("A command that runs with a worker's credentials cannot approve.")
	machine := tf.clone("worker", c.addresses...)
	_, err := machine.Run("landfall", "approve", "S-1")
	require.ErrorContains(t, err, "does not allow this with these credentials")

	t.Log("Nor can those credentials store an approval by naming its subject as a reply subject.")
	const subject, stream = "landfall.p.events.approval", "landfall-events-p"
	worker := c.connect(t, "worker")
	l, err := log.Open(t.Context(), worker.Conn(), log.Options{Project: "p"})
	require.NoError(t, err)
	before, approval := tf.status().Seq, approvalAfter(t, l)
	_, err = l.PutBlob(t.Context(), approval)
	require.NoError(t, err)
	blobs, err := worker.CreateConsumer(t.Context(), "OBJ_landfall-blobs-p", jetstream.ConsumerConfig{Name: "blobs"})
	require.NoError(t, err)
	require.NoError(t, worker.Conn().PublishRequest("$JS.API.STREAM.INFO."+stream, subject, nil))
	require.NoError(t, worker.Conn().PublishRequest("$JS.API.CONSUMER.MSG.NEXT.OBJ_landfall-blobs-p.blobs", subject, []byte("1")))
	require.NoError(t, worker.Conn().PublishRequest("$JS.API.CONSUMER.MSG.NEXT.OBJ_landfall-blobs-p.blobs", "$JS.API.STREAM.DELETE."+stream, []byte(`{"no_wait": true}`)))
	_, err = blobs.Info(t.Context())
	require.NoError(t, err)
	assert.Equal(t, before, tf.status().Seq)
	assert.Equal(t, projections.AwaitingApproval, tf.storyStates()["S-1"])

	t.Log("An approval published under a subject that a worker may use is refused by every reader.")
	_, err = worker.Publish(t.Context(), "landfall.p.events.receipt", approval)
	require.NoError(t, err)
	_, err = tf.Run("landfall", "drive")
	require.ErrorContains(t, err, `its type is "approval", but it was published as landfall.p.events.receipt`)

	t.Log("The log is salvaged under a new name.")
	_, err = tf.Run("landfall", "restore", "--salvage")
	require.ErrorContains(t, err, "set nats.project to a new name")
	require.NoError(t, tf.Configure("nats.project = 'q'"))
	tf.mustRun("sh", "-c", "landfall restore .git/landfall/salvaged-*")
	assert.Equal(t, projections.AwaitingApproval, tf.storyStates()["S-1"])
	require.NoError(t, tf.Check())

	t.Log("A consumer that would push a blob into the log delivers nothing.")
	l, err = log.Open(t.Context(), worker.Conn(), log.Options{Project: "q"})
	require.NoError(t, err)
	_, err = l.PutBlob(t.Context(), approvalAfter(t, l))
	require.NoError(t, err)
	info, err := worker.Stream(t.Context(), "OBJ_landfall-blobs-q")
	require.NoError(t, err)
	pusher, err := worker.CreatePushConsumer(t.Context(), "OBJ_landfall-blobs-q", jetstream.ConsumerConfig{
		Name: "push", DeliverSubject: "landfall.q.events.approval", MaxAckPending: 1,
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: info.CachedInfo().State.LastSeq - 1,
	})
	require.NoError(t, err)
	assert.Empty(t, tf.mustRun("landfall", "events", "--type", "approval"))
	pushed, err := pusher.Info(t.Context())
	require.NoError(t, err)
	assert.Zero(t, pushed.Delivered.Consumer)
}

// approvalAfter returns an approval of the waiting candidate, encoded as the next event of the log.
func approvalAfter(t *testing.T, l *log.Log) []byte {
	approval := events.Event{ID: "forged", Source: "/test", Time: time.Now(), Story: "S-1", Actor: "someone"}
	require.NoError(t, l.Read(t.Context(), events.Head{}, func(e events.Event) error {
		if asked, ok := e.Data.(events.ApprovalRequested); ok {
			approval.Data = events.Approval{Gate: asked.Gate, Target: asked.Target}
		}
		approval.Prev = e.Hash
		return nil
	}))
	text, err := events.Encode(approval)
	require.NoError(t, err)
	return text
}

func TestOutsideTheNATSCLIGetsAnEscalationRaisedWhileItWasAway(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/notifications.md")
	require.NoError(t, err)
	var lines []string
	for line := range strings.Lines(string(manual)) {
		if strings.HasPrefix(line, "nats consumer ") {
			lines = append(lines, line)
		}
	}
	require.Len(t, lines, 2)
	site, daemon, _ := startFleetWithQuestion(t)
	next := func(script string) (event struct{ Type, Story string }) {
		require.NoError(t, json.Unmarshal([]byte(site.mustRun("sh", "-ec", `eval "$(landfall subscriber)"; `+script)), &event))
		return event
	}
	assert.Equal(t, "S-1", next(strings.TrimSpace(lines[0])+" >&2\n"+lines[1]).Story)

	daemon.stop()
	site.queue("S-2")
	site.mustRun("sh", "-c", "landfall drive; test $? = 3")
	daemon = site.spawn(site.Command("landfall", "drive", "--loop"))
	daemon.awaitOutput("lanes:") // Before this, `landfall subscriber` could become the embedded server, which ends when it exits.
	event := next(lines[1])
	assert.Equal(t, "escalate S-2", event.Type+" "+event.Story)
	daemon.stop()
}
