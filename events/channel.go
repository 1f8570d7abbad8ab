package events

// Channel names a way in which events reach people.
type Channel string

// The channels.
const (
	ChannelCommand Channel = "command"
	ChannelWebhook Channel = "webhook"
	ChannelSlack   Channel = "slack"
)

// Subscribed records which events are owed to which channels from here on. It holds no address.
type Subscribed struct {
	Channels []Channel `json:"channels"`
	// Events are owed in addition to escalate.
	Events []Type `json:"events"`
}

// ChannelFailed says that a channel has stopped taking what it is owed.
type ChannelFailed struct {
	Channel Channel `json:"channel"`
	Message string  `json:"message"`
}

// ChannelRecovered says that a channel that had failed is owed nothing any more.
type ChannelRecovered struct {
	Channel Channel `json:"channel"`
	// Through is the last event that it has been through. None up to it is sent again.
	Through Seq `json:"through"`
}

// ChannelSkipped says that a channel, which takes other events, will not take this one.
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
