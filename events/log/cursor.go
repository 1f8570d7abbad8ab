package log

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"landfall/events"
	"landfall/events/log/natsretry"
)

const (
	batchEvents = 2048
	batchBytes  = 2 << 20
	// abandonedAfter is when the server drops the consumer of a reader that died.
	abandonedAfter = time.Minute

	codeStreamInvalid jetstream.ErrorCode = 10096
)

// A cursor pulls records in order through its own consumer, which it replaces after any error. The consumer may be on
// any replica, and its messages may be lost in transit, so only the stream's leader is trusted to say that an event is
// missing.
type cursor struct {
	log      *Log
	next     events.Seq
	consumer string
}

// pull returns the records that are ready, and waits up to wait if there are none.
func (c *cursor) pull(ctx context.Context, wait time.Duration) (batch []record, err error) {
	err = c.log.js.Do(ctx, wait+natsretry.RequestTimeout, func(ctx context.Context) error {
		if err := c.open(ctx); err != nil {
			return err
		}
		batch, err = c.request(ctx, wait)
		if err != nil || len(batch) == 0 && c.behind(ctx) {
			// The consumer may have sent more than arrived.
			c.close()
		}
		if len(batch) == 0 {
			return err
		}
		return nil
	})
	if err == nil {
		batch, err = c.advance(ctx, batch)
	}
	return batch, errors.Wrapf(err, "read the log from event %d", c.next)
}

// behind reports whether the leader has an event that the consumer did not deliver.
func (c *cursor) behind(ctx context.Context) bool {
	end, err := c.log.end(ctx)
	return err == nil && end >= c.next
}

// advance moves the cursor past a batch. If the batch skips an event, it is cut there, and that event is fetched from the leader.
func (c *cursor) advance(ctx context.Context, batch []record) (_ []record, err error) {
	if len(batch) > 0 {
		c.log.mark.raise(batch[len(batch)-1].seq)
	}
	for i := range batch {
		if due := c.next + events.Seq(i); batch[i].seq != due {
			c.close()
			if batch[i], err = c.log.record(ctx, due); err != nil {
				return nil, err
			}
			batch = batch[:i+1]
			break
		}
	}
	c.next += events.Seq(len(batch))
	return batch, nil
}

func (c *cursor) open(ctx context.Context) error {
	if c.consumer != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, natsretry.RequestTimeout)
	defer cancel()
	consumer, err := c.log.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       uint64(c.next),
		AckPolicy:         jetstream.AckNonePolicy,
		InactiveThreshold: abandonedAfter,
		MemoryStorage:     true,
		Replicas:          1,
	})
	if err == nil {
		c.consumer = consumer.CachedInfo().Name
	} else if natsretry.HasCode(err, jetstream.JSErrCodeConsumerCreate, codeStreamInvalid) || absent(err) {
		// The one replica that was asked may be starting or stopping.
		if _, gone := c.log.end(ctx); gone != nil {
			return gone
		}
		return errors.Wrapf(natsretry.ErrRetry, "%v", err)
	}
	return err
}

// close asks the server to drop the consumer, which otherwise expires.
func (c *cursor) close() {
	if c.consumer != "" {
		nc := c.log.js.Conn()
		_ = nc.PublishRequest(c.api("DELETE"), nc.NewInbox(), nil)
		c.consumer = ""
	}
}

func (c *cursor) api(verb string) string {
	return jetstream.DefaultAPIPrefix + "CONSUMER." + verb + "." + c.log.streamName() + "." + c.consumer
}

// request makes one pull. The client library has none that is bounded in bytes
// and also ends as soon as the consumer has caught up.
func (c *cursor) request(ctx context.Context, wait time.Duration) ([]record, error) {
	nc := c.log.js.Conn()
	// One more than a batch, for the status that ends it.
	inbox := make(chan *nats.Msg, batchEvents+1)
	sub, err := nc.ChanSubscribe(nc.NewInbox(), inbox)
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }()
	pull := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d,"no_wait":true}`, batchEvents, batchBytes, wait)
	if err := nc.PublishRequest(c.api("MSG.NEXT"), sub.Subject, pull); err != nil {
		return nil, err
	}
	var batch []record
	for size := 0; len(batch) < batchEvents && size < batchBytes; {
		select {
		case <-ctx.Done():
			return batch, ctx.Err()
		case msg := <-inbox:
			if msg.Reply == "" {
				return batch, endOfPull(msg.Header)
			}
			meta, err := msg.Metadata()
			if err != nil {
				return batch, err
			}
			batch = append(batch, record{events.Seq(meta.Sequence.Stream), msg.Data, msg.Subject})
			size += msg.Size()
		}
	}
	return batch, nil
}

// endOfPull interprets the status that ends a pull. It returns nil if the consumer can be used again.
func endOfPull(header nats.Header) error {
	status, description := header.Get("Status"), header.Get("Description")
	if status == "404" || status == "408" || strings.Contains(description, "Exceeds MaxBytes") {
		return nil
	}
	return errors.Wrapf(natsretry.ErrRetry, "status %s %s", status, description)
}
