package log

import (
	"context"
	"fmt"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// A DamageError says that the store no longer holds what was appended to it.
type DamageError struct {
	// Good is the last head that was found intact. It is zero if none was checked.
	Good events.Head
	// Lost is the furthest head that the log is known to have had. Its hash may be unknown.
	Lost   events.Head
	Reason string
}

func (e *DamageError) Error() string { return "the log is damaged: " + e.Reason }

// ErrorHint tells the user how to recover. It is read by errors.GetAllHints.
func (e *DamageError) ErrorHint() string {
	return "run `landfall restore FILE` to go back to a backup, or `landfall restore --salvage` to keep what is intact"
}

// endsEarly is the reason for a log that has lost its tail.
const endsEarly = "it ends at event %d, but had reached event %d"

func damaged(good, lost events.Head, format string, args ...any) error {
	return &DamageError{Good: good, Lost: lost, Reason: fmt.Sprintf(format, args...)}
}

// AsDamage returns the damage that err reports, or nil.
func AsDamage(err error) *DamageError {
	var damage *DamageError
	errors.As(err, &damage)
	return damage
}

// VerifyHead returns a DamageError unless head is in the log. Its hash may be abbreviated. It reads that one event only.
func (l *Log) VerifyHead(ctx context.Context, head events.Head) error {
	if head == (events.Head{}) {
		return nil
	}
	if head.Seq == 0 {
		return damaged(events.Head{}, head, "no event has the sequence 0")
	}
	r, err := l.record(ctx, head.Seq)
	if err != nil {
		return err
	}
	return r.match(head)
}

// match returns a DamageError unless r is the event that head was taken from.
func (r record) match(head events.Head) error {
	switch {
	case r.bytes == nil:
		return damaged(events.Head{}, head, "event %d is missing", head.Seq)
	case r.head() != head && (len(head.Hash) < events.MinHashPrefix || !strings.HasPrefix(string(r.head().Hash), string(head.Hash))):
		return damaged(events.Head{}, head, "event %d is not the one that was recorded", head.Seq)
	}
	return nil
}

// A chain verifies the hash chain: that each event has the next sequence, and names the hash of the event before it.
type chain struct {
	head events.Head
	// before is the head that came before head, once the chain has moved.
	before events.Head
	// recorded is the head in the head file, which the chain must pass through. lost is the Lost of any DamageError.
	recorded, lost events.Head
}

// extend adds the next event to the chain. Head is that event's own head, and prev is the hash that it names as its predecessor's.
func (c *chain) extend(head events.Head, prev events.Digest) error {
	switch {
	case head.Seq != c.head.Seq+1:
		return c.broken("event %d is missing", c.head.Seq+1)
	case prev != c.head.Hash:
		// Either of the two events may have been changed, so the last good head is the one before both.
		return damaged(c.before, c.lost, "event %d does not follow from event %d", head.Seq, c.head.Seq)
	case head.Seq == c.recorded.Seq && head != c.recorded:
		return c.broken("event %d is not the one that was recorded", head.Seq)
	}
	c.before, c.head = c.head, head
	return nil
}

func (c *chain) broken(format string, args ...any) error {
	return damaged(c.head, c.lost, format, args...)
}
