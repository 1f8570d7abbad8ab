// Package notify hands events to people: through a command, a signed webhook or
// Slack. It holds the senders, and the outbox that paces what a channel is owed.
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

// A RejectedError is a channel's answer that the fault is in this very message.
type RejectedError struct{ error }

// A ThrottledError is a channel's request to be left alone, for After if that is not zero.
type ThrottledError struct {
	error
	After time.Duration
}
