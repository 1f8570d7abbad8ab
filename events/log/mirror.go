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
	copyAPI        = "copy.API"
	copyDeliver    = "copy.deliver"
)

// MirrorForSubscribers has the server keep a copy of the events in the subscribers' account, under the
// same subjects and sequences. It returns the stream's name and the subject of every event.
//
// Permissions alone cannot keep a reader from a stream in its own account: the
// server publishes its answers to whatever reply subject a request names.
func (l *Log) MirrorForSubscribers(ctx context.Context) (stream, subjects string, err error) {
	js, err := jetstream.NewWithAPIPrefix(l.link.Conn(), subscribersAPI)
	if err != nil {
		return "", "", errors.WithStack(err)
	}
	config := jetstream.StreamConfig{
		Name: l.streamName(), Description: "A copy of Landfall's events", Replicas: l.stream.CachedInfo().Config.Replicas,
		Mirror: &jetstream.StreamSource{
			Name: l.streamName(), External: &jetstream.ExternalStream{APIPrefix: copyAPI, DeliverPrefix: copyDeliver},
		},
	}
	if config.Replicas <= 1 {
		// What a crash takes from the copy is copied again, so appends need not share the disk with its syncs.
		config.PersistMode = jetstream.AsyncPersistMode
	}
	err = l.link.Do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error {
		_, err := js.CreateStream(ctx, config)
		if errors.IsAny(err, nats.ErrNoResponders, jetstream.ErrJetStreamNotEnabled) {
			return errors.WithHint(errors.New("the server has no account for subscribers"),
				"give it the accounts of deploy/nats/accounts.conf, and use the daemon's credentials")
		}
		return err
	})
	return config.Name, l.subject("*"), errors.Wrap(err, "copy the log for subscribers")
}
