package events

// Channel names a way of sending notifications.
type Channel string

// The channels.
const (
	ChannelCommand Channel = "command"
	ChannelWebhook Channel = "webhook"
	ChannelSlack   Channel = "slack"
)

// Subscribed records which types of event are sent to which notification channels from now on. It holds no addresses.
type Subscribed struct {
	Channels []Channel `json:"channels"`
	// Events are sent in addition to escalate.
	Events []Type `json:"events"`
}

// ChannelFailed says that notifications to a channel have started to fail.
type ChannelFailed struct {
	Channel Channel `json:"channel"`
	Message string  `json:"message"`
}

// ChannelRecovered says that a channel that had failed has no undelivered events left.
type ChannelRecovered struct {
	Channel Channel `json:"channel"`
	// Through is the last event that was delivered or skipped. No event up to it is sent again.
	Through Seq `json:"through"`
}

// ChannelSkipped says that one event was given up, because the channel refuses it while accepting others.
type ChannelSkipped struct {
	Channel Channel `json:"channel"`
	Event   Seq     `json:"event"`
	Message string  `json:"message"`
}

func (Subscribed) Type() Type       { return "subscribed" }
func (ChannelFailed) Type() Type    { return "channel_failed" }
func (ChannelRecovered) Type() Type { return "channel_recovered" }
func (ChannelSkipped) Type() Type   { return "channel_skipped" }

func channelEvents() []Data {
	return []Data{Subscribed{}, ChannelFailed{}, ChannelRecovered{}, ChannelSkipped{}}
}
