package projections

import (
	"slices"
	"time"

	"landfall/events"
)

// WaitChannel is the wait of a notification channel that fails.
const WaitChannel WaitCode = "channel-failing"

// Channels is the track of what the notification channels are owed, and of their health.
type Channels struct {
	// Subscribed is what is in force. All also holds the channels that have been removed.
	Subscribed events.Subscribed
	All        []*Channel
}

// A Channel is what the log knows of one channel. How far delivery has come is its consumer's to know.
type Channel struct {
	Name events.Channel
	// Filters say what it is owed, oldest first. An event is judged by the filter of its own time,
	// so a change of filter neither drops what is owed nor sends history.
	Filters []Filter
	// Nothing up to Floor is owed. Latest is the last event that is, or was.
	StartAfter, Latest events.Seq
	Failing            *Notice
}

// A Filter is the types that a channel is owed after an event. A removed channel's has none.
type Filter struct {
	After events.Seq
	Types []events.Type
}

// Wants reports whether an event is one for the channel.
func (c *Channel) Wants(seq events.Seq, t events.Type) bool {
	for _, filter := range slices.Backward(c.Filters) {
		if seq > filter.After {
			return slices.Contains(filter.Types, t)
		}
	}
	return false
}

// Types returns every type that the channel has been owed, sorted.
func (c *Channel) Types() (types []events.Type) {
	for _, filter := range c.Filters {
		types = append(types, filter.Types...)
	}
	slices.Sort(types)
	return slices.Compact(types)
}

func (cs *Channels) find(name events.Channel) *Channel {
	if i := slices.IndexFunc(cs.All, func(c *Channel) bool { return c.Name == name }); i >= 0 {
		return cs.All[i]
	}
	return nil
}

// Channel returns a copy of what is known of a channel.
func (cs *Channels) Channel(name events.Channel) Channel {
	if c := cs.find(name); c != nil {
		return *c // Filters and notices are added or replaced, never changed.
	}
	return Channel{Name: name}
}

func (cs *Channels) check(_ *State, e events.Event) error {
	switch d := e.Data.(type) {
	case events.Subscribed:
		if slices.Equal(d.Channels, cs.Subscribed.Channels) && slices.Equal(d.Events, cs.Subscribed.Events) {
			return refusef("the channels are already subscribed so")
		}
	case events.ChannelFailed:
		if c := cs.find(d.Channel); c == nil || c.Failing != nil {
			return refusef("the %s channel is not known to work", d.Channel)
		}
	case events.ChannelRecovered:
		if c := cs.find(d.Channel); c == nil || c.Failing == nil {
			return refusef("the %s channel is not failing", d.Channel)
		}
	}
	return nil
}

func (cs *Channels) apply(_ *State, e events.Event, _ *RunningJob) {
	switch d := e.Data.(type) {
	case events.Subscribed:
		cs.subscribe(e, d)
	case events.ChannelFailed:
		if c := cs.find(d.Channel); c != nil {
			c.Failing = &Notice{Message: d.Message, Since: e.Time}
		}
	case events.ChannelRecovered:
		if c := cs.find(d.Channel); c != nil {
			c.Failing, c.StartAfter = nil, max(c.StartAfter, d.Through)
		}
	default:
		for _, c := range cs.All {
			if c.Wants(e.Seq, e.Type()) {
				c.Latest = e.Seq
			}
		}
	}
}

func (cs *Channels) subscribe(e events.Event, d events.Subscribed) {
	cs.Subscribed = d
	for _, name := range d.Channels {
		if cs.find(name) == nil {
			cs.All = append(cs.All, &Channel{Name: name, StartAfter: e.Seq})
		}
	}
	// What is said about channels is never sent to one, so no delivery can cause another.
	own := []events.Type{d.Type(), events.ChannelFailed{}.Type(), events.ChannelRecovered{}.Type(), events.ChannelSkipped{}.Type()}
	types := slices.DeleteFunc(append([]events.Type{events.Escalate{}.Type()}, d.Events...), func(t events.Type) bool { return slices.Contains(own, t) })
	for _, c := range cs.All {
		filter := Filter{After: e.Seq}
		if slices.Contains(d.Channels, c.Name) {
			filter.Types = types
		} else {
			c.Failing = nil
		}
		c.Filters = append(c.Filters, filter)
	}
}

func (*Channels) offers(*State, time.Time) []offer { return nil }
func (*Channels) records(*State) []events.Event    { return nil }

// attention raises no stop: a channel holds nothing up, and could not carry the escalation.
func (cs *Channels) attention(*State) (all []Attention) {
	for _, c := range cs.All {
		if c.Failing != nil {
			all = append(all, Attention{Subject: "notifications." + string(c.Name), Wait: *waitf(WaitChannel, c.Failing.Since,
				"the %s channel fails, and drive keeps trying it: %s", c.Name, c.Failing.Message).do("$EDITOR landfall.toml")})
		}
	}
	return all
}
