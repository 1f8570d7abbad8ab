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

// holdFor is how long a reader may hold an event before the server hands it out again. The
// reader does its own retries, and the next one need not wait: see OpenDurable.
const holdFor = 30 * 24 * time.Hour

// A Durable reads some types of event, in order, through a consumer that
// remembers how far they have been acknowledged. It has one reader at a time.
// After any error it must be opened again, which hands out anew all that is unacknowledged.
type Durable struct {
	log      *Log
	consumer jetstream.Consumer
	config   jetstream.ConsumerConfig
	// Floor is where it was opened: every event up to it had been dealt with.
	Floor events.Seq
	// delivered counts the consumer's deliveries, so that one that was lost on the way is noticed.
	delivered uint64
}

// A PendingEvent names one event that a Durable has handed out.
type PendingEvent struct {
	Seq  events.Seq
	Type events.Type
	msg  jetstream.Msg
}

// OpenDurable opens the consumer of that name where it was left, but not before floor. One that is missing starts there.
func (l *Log) OpenDurable(ctx context.Context, name string, floor events.Seq, types []events.Type) (*Durable, error) {
	d := &Durable{log: l, Floor: floor, config: jetstream.ConsumerConfig{
		Durable: name, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, AckPolicy: jetstream.AckAllPolicy,
		AckWait: holdFor, MaxAckPending: -1, HeadersOnly: true,
	}}
	for _, t := range types {
		d.config.FilterSubjects = append(d.config.FilterSubjects, l.subject(t))
	}
	return d, errors.Wrapf(l.link.Do(ctx, natsretry.RequestTimeout, d.open), "open the consumer %s", name)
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
		// A crash between here and the new consumer only falls back to the caller's floor.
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

// Next returns events that are ready, of which the caller knows there to be at least one.
func (d *Durable) Next() ([]PendingEvent, error) {
	deliveries, err := d.take(d.consumer.FetchNoWait(batchEvents))
	if err == nil && len(deliveries) == 0 {
		// The server acknowledges an append before it tells the consumers of it.
		deliveries, err = d.take(d.consumer.Fetch(1, jetstream.FetchMaxWait(natsretry.RequestTimeout)))
	}
	if err == nil && len(deliveries) == 0 {
		return nil, errors.Newf("the consumer %s hands out nothing", d.config.Durable)
	}
	return deliveries, err
}

func (d *Durable) take(batch jetstream.MessageBatch, err error) ([]PendingEvent, error) {
	var deliveries []PendingEvent
	if err != nil {
		return nil, errors.Wrapf(err, "read the consumer %s", d.config.Durable)
	}
	for msg := range batch.Messages() {
		meta, err := msg.Metadata()
		d.delivered++
		if err != nil || meta.Sequence.Consumer != d.delivered || meta.NumDelivered > 1 {
			return nil, errors.Newf("the consumer %s has lost its place", d.config.Durable)
		}
		subject := msg.Subject()
		deliveries = append(deliveries, PendingEvent{events.Seq(meta.Sequence.Stream), events.Type(subject[strings.LastIndexByte(subject, '.')+1:]), msg})
	}
	if len(deliveries) == 0 {
		return nil, errors.Wrapf(batch.Error(), "read the consumer %s", d.config.Durable)
	}
	return deliveries, nil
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
	return errors.Wrapf(d.log.link.Do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error {
		_, err := d.log.stream.UpdateConsumer(ctx, d.config)
		return err
	}), "update the consumer %s", d.config.Durable)
}
