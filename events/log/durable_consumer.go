package log

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go/jetstream"

	"landfall/events"
	"landfall/events/log/natsretry"
)

// ackWait is how long a reader may leave an event unacknowledged before the server redelivers it. It is long because
// the reader does its own retries, and OpenDurable redelivers to the next reader at once.
const ackWait = 30 * 24 * time.Hour

// A Durable reads some types of event, in order, through a durable consumer, which remembers how far they have been
// acknowledged. It has one reader at a time. After any error it must be opened again, which redelivers all
// unacknowledged events.
type Durable struct {
	log      *Log
	consumer jetstream.Consumer
	config   jetstream.ConsumerConfig
	// Floor is the sequence after which it started: every event up to it had been acknowledged.
	Floor events.Seq
	// delivered counts the consumer's deliveries, so that one that was lost on the way is noticed.
	delivered uint64
}

// A PendingEvent identifies an event that a Durable has delivered, and that has yet to be acknowledged.
type PendingEvent struct {
	Seq  events.Seq
	Type events.Type
	msg  jetstream.Msg
}

// OpenDurable opens the named consumer where its last reader stopped, but not before floor. If the consumer does not
// exist, it is created at floor.
func (l *Log) OpenDurable(ctx context.Context, name string, floor events.Seq, types []events.Type) (*Durable, error) {
	d := &Durable{log: l, Floor: floor, config: jetstream.ConsumerConfig{
		Durable: name, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, AckPolicy: jetstream.AckAllPolicy,
		AckWait: ackWait, MaxAckPending: -1, HeadersOnly: true,
	}}
	for _, t := range types {
		d.config.FilterSubjects = append(d.config.FilterSubjects, l.subject(t))
	}
	return d, errors.Wrapf(l.js.Do(ctx, natsretry.RequestTimeout, d.open), "open the consumer %s", name)
}

func (d *Durable) open(ctx context.Context) (err error) {
	stream := d.log.stream
	d.consumer, err = stream.Consumer(ctx, d.config.Durable)
	if err == nil {
		info := d.consumer.CachedInfo()
		d.Floor = max(d.Floor, events.Seq(info.AckFloor.Stream), events.Seq(max(info.Config.OptStartSeq, 1)-1))
		if info.NumAckPending == 0 && slices.Equal(info.Config.FilterSubjects, d.config.FilterSubjects) {
			d.config, d.delivered = info.Config, info.Delivered.Consumer
			return nil
		}
		// After a crash between this deletion and the creation below, the next reader starts at its floor, which is safe.
		d.config.Metadata = info.Config.Metadata
		err = stream.DeleteConsumer(ctx, d.config.Durable)
	}
	if err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return err
	}
	d.config.OptStartSeq = uint64(d.Floor) + 1
	d.consumer, err = stream.CreateConsumer(ctx, d.config)
	return err
}

// Next returns the events that are ready. Call it only when there is at least one: finding none is an error.
func (d *Durable) Next() ([]PendingEvent, error) {
	pending, err := d.take(d.consumer.FetchNoWait(batchEvents))
	if err == nil && len(pending) == 0 {
		// The server acknowledges an append before it tells the consumers of it.
		pending, err = d.take(d.consumer.Fetch(1, jetstream.FetchMaxWait(natsretry.RequestTimeout)))
	}
	if err == nil && len(pending) == 0 {
		return nil, errors.Newf("the consumer %s delivered none of the events that it should have", d.config.Durable)
	}
	return pending, err
}

func (d *Durable) take(batch jetstream.MessageBatch, err error) ([]PendingEvent, error) {
	var pending []PendingEvent
	if err != nil {
		return nil, errors.Wrapf(err, "read the consumer %s", d.config.Durable)
	}
	for msg := range batch.Messages() {
		meta, err := msg.Metadata()
		d.delivered++
		if err != nil || meta.Sequence.Consumer != d.delivered || meta.NumDelivered > 1 {
			return nil, errors.Newf("the consumer %s skipped or repeated a delivery", d.config.Durable)
		}
		subject := msg.Subject()
		pending = append(pending, PendingEvent{events.Seq(meta.Sequence.Stream), events.Type(subject[strings.LastIndexByte(subject, '.')+1:]), msg})
	}
	if len(pending) == 0 {
		return nil, errors.Wrapf(batch.Error(), "read the consumer %s", d.config.Durable)
	}
	return pending, nil
}

// Ack marks an event, and all before it, as dealt with.
func (d *Durable) Ack(ctx context.Context, through PendingEvent) error {
	ctx, cancel := context.WithTimeout(ctx, natsretry.RequestTimeout)
	defer cancel()
	return errors.Wrapf(through.msg.DoubleAck(ctx), "acknowledge event %d", through.Seq)
}

const noteKey = "landfall.note"

// Note returns what the last reader left with SetNote.
func (d *Durable) Note() string { return d.config.Metadata[noteKey] }

// SetNote leaves a short text for the next reader.
func (d *Durable) SetNote(ctx context.Context, note string) error {
	if note == d.Note() {
		return nil
	}
	metadata := map[string]string{}
	maps.Copy(metadata, d.config.Metadata)
	metadata[noteKey] = note
	d.config.Metadata = metadata
	return errors.Wrapf(d.log.js.Do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error {
		_, err := d.log.stream.UpdateConsumer(ctx, d.config)
		return err
	}), "update the consumer %s", d.config.Durable)
}
