package log

import (
	"context"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"landfall/events/log/natsretry"
)

// The subjects by which the server's configuration joins the log's account and the subscribers'.
const (
	subscribersAPI = "subscribers.API"
	mirrorAPI      = "copy.API"
	mirrorDeliver  = "copy.deliver"
)

// MirrorForSubscribers makes the server mirror the events into the subscribers' account, with the same subjects and
// sequences. It returns the stream's name and the subject that matches every event.
//
// Subscribers need a mirror because permissions alone cannot stop a reader from writing to a stream in its own account:
// the server publishes its answers to whatever reply subject a request names.
func (l *Log) MirrorForSubscribers(ctx context.Context) (stream, subjects string, err error) {
	js, err := jetstream.NewWithAPIPrefix(l.js.Conn(), subscribersAPI)
	if err != nil {
		return "", "", errors.WithStack(err)
	}
	config := jetstream.StreamConfig{
		Name: l.streamName(), Description: "A copy of Landfall's events", Replicas: l.stream.CachedInfo().Config.Replicas,
		Mirror: &jetstream.StreamSource{
			Name: l.streamName(), External: &jetstream.ExternalStream{APIPrefix: mirrorAPI, DeliverPrefix: mirrorDeliver},
		},
	}
	if config.Replicas <= 1 {
		// The mirror catches up again after a crash, so it need not sync to disk, which would slow appends down.
		config.PersistMode = jetstream.AsyncPersistMode
	}
	err = l.js.Do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error {
		_, err := js.CreateStream(ctx, config)
		if errors.IsAny(err, nats.ErrNoResponders, jetstream.ErrJetStreamNotEnabled) {
			return errors.WithHint(errors.New("the server has no account for subscribers"),
				"give it the accounts of deploy/nats/accounts.conf, and use the daemon's credentials")
		}
		return err
	})
	return config.Name, l.subject("*"), errors.Wrap(err, "copy the log for subscribers")
}
