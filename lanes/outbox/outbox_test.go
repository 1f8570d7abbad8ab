package outbox_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/notify"
	"landfall/lanes/fleet"
	"landfall/lanes/lanestest"
	"landfall/lanes/outbox"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

type senders = map[events.Channel]notify.Sender

// newFleet returns a fleet whose channels subscribe to the paused event, after one such event that is too early to be sent.
func newFleet(t *testing.T, channels ...events.Channel) *fleet.Fleet {
	t.Helper()
	f, _ := lanestest.NewFleet(t, nil)
	pause(t, f)
	require.NoError(t, f.Ledger.Append(t.Context(), events.New(events.Subscribed{Channels: channels, Events: []events.Type{events.Paused{}.Type()}})))
	return f
}

// pause appends a paused event, which it returns, and a resumed event, to which no channel subscribes.
func pause(t *testing.T, f *fleet.Fleet) events.Seq {
	t.Helper()
	paused := lanestest.Must(f.Ledger.AppendReturning(t.Context(), events.New(events.Paused{Stage: events.StagePlan})))
	require.NoError(t, f.Ledger.Append(t.Context(), events.New(events.Resumed{Stage: events.StagePlan})))
	return paused.Seq
}

func start(ctx context.Context, t *testing.T, f *fleet.Fleet, to senders) (finish func()) {
	return outbox.Start(ctx, outbox.Options{
		Ledger: f.Ledger, Log: f.Log, Project: "repo", Senders: to,
		ErrorText: func(err error) string { return "masked: " + err.Error() }, Note: func(note string) { t.Error(note) },
	})
}

// recordTo returns a sender that records each try, and fails with the given errors first.
func recordTo(tries *[]events.Seq, failures ...error) notify.Sender {
	return func(_ context.Context, m notify.Message) error {
		*tries = append(*tries, m.Event.Seq)
		if n := len(*tries); n <= len(failures) {
			return failures[n-1]
		}
		return nil
	}
}

func TestEachSubscribedEventIsSentOnceAcrossDrives(t *testing.T) {
	f := newFleet(t, events.ChannelCommand)
	var sent []events.Seq
	to := senders{events.ChannelCommand: recordTo(&sent)}

	beforeDrive := pause(t, f)
	finish := start(t.Context(), t, f, to)
	duringDrive := pause(t, f)
	finish()
	require.Equal(t, []events.Seq{beforeDrive, duringDrive}, sent)

	stopped, stop := context.WithCancel(t.Context())
	finish = start(stopped, t, f, to)
	stop()
	afterStop := pause(t, f)
	finish()
	assert.Equal(t, []events.Seq{beforeDrive, duringDrive, afterStop}, sent)
}

func TestAFailureAndTheRecoveryAreRecorded(t *testing.T) {
	f := newFleet(t, events.ChannelWebhook)
	seq := pause(t, f)
	head := f.Ledger.Head()
	var tries []events.Seq

	start(t.Context(), t, f, senders{events.ChannelWebhook: recordTo(&tries, errors.New("down"))})()

	assert.Equal(t, []events.Seq{seq, seq}, tries)
	recorded := lanestest.EventsAfter(t, f, head)
	require.Len(t, recorded, 2)
	assert.Equal(t, events.ChannelFailed{Channel: events.ChannelWebhook, Message: "masked: down"}, recorded[0].Data)
	assert.Equal(t, events.ChannelRecovered{Channel: events.ChannelWebhook, Through: seq}, recorded[1].Data)
}

func TestALongRetryAfterSurvivesADriveAndDelaysNoOtherChannel(t *testing.T) {
	f := newFleet(t, events.ChannelCommand, events.ChannelSlack)
	var working []events.Seq
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer server.Close()
	to := senders{events.ChannelCommand: recordTo(&working), events.ChannelSlack: notify.Slack(server.URL)}

	first := pause(t, f)
	start(t.Context(), t, f, to)()
	second := pause(t, f)
	start(t.Context(), t, f, to)()

	assert.Equal(t, []events.Seq{first, second}, working)
	assert.EqualValues(t, 1, requests.Load())
}
