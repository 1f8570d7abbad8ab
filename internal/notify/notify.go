// Package notify sends events to people, through a command, a signed webhook or Slack. It has the senders, and the
// Outbox that decides when to try each undelivered event.
package notify

import (
	"context"
	"time"

	"landfall/events"
)

// Timeout bounds one try at a webhook or at Slack, and CommandTimeout one run of the command.
const (
	Timeout        = 10 * time.Second
	CommandTimeout = 30 * time.Second
)

// A Message is one event, ready to be sent.
type Message struct {
	Event events.Event
	// Project names the repository, and Summary says in one line what happened.
	Project, Summary string
}

// A Sender makes one try at delivering a message. Its errors never hold an address or a secret of its own.
type Sender func(context.Context, Message) error

// A RejectedError means that the channel works, but will not accept this message.
type RejectedError struct{ error }

// A ThrottledError means that the channel asks for a pause. After is its length, or zero if the channel named none.
type ThrottledError struct {
	error
	After time.Duration
}
