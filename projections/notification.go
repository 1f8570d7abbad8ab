package projections

import (
	"slices"
	"time"

	"landfall/events"
)

// WaitChannel is the code of a notification channel whose deliveries fail.
const WaitChannel WaitCode = "channel-failing"

// Channels is the subsystem that tracks which events each notification channel must be sent, and whether sending
// works.
type Channels struct {
	// Subscribed is the current subscription. All also includes the channels that have since been removed.
	Subscribed events.Subscribed
	All        []*Channel
}

// A Channel is one notification channel. Which events it has been sent is not in the log: its queue consumer tracks
// that.
type Channel struct {
	Name events.Channel
	// Filters are its subscriptions, oldest first. Each event is matched against the filter that was current when it
	// was appended, so changing the filter neither drops unsent events nor sends old ones.
	Filters []Filter
	// No event up to and including StartAfter needs sending. Latest is the last event that matched a filter.
	StartAfter, Latest events.Seq
	Failing            *Notice
}

// A Filter lists the types of event to send, starting after a sequence number. The filter of a removed channel lists
// none.
type Filter struct {
	After events.Seq
	Types []events.Type
}

// Wants reports whether an event matches the filter that the channel had when the event was appended.
func (c *Channel) Wants(seq events.Seq, t events.Type) bool {
	for _, filter := range slices.Backward(c.Filters) {
		if seq > filter.After {
			return slices.Contains(filter.Types, t)
		}
	}
	return false
}

// Types returns every event type that any of the channel's filters lists, sorted.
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

// Channel returns a copy of the named channel, or an empty one if it is unknown.
func (cs *Channels) Channel(name events.Channel) Channel {
	if c := cs.find(name); c != nil {
		return *c // A shallow copy is enough: filters and notices are added or replaced, but never modified.
	}
	return Channel{Name: name}
}

func (cs *Channels) check(_ *State, e events.Event) error {
	switch d := e.Data.(type) {
	case events.Subscribed:
		if slices.Equal(d.Channels, cs.Subscribed.Channels) && slices.Equal(d.Events, cs.Subscribed.Events) {
			return refusef("the channels already have this subscription")
		}
	case events.ChannelFailed:
		if c := cs.find(d.Channel); c == nil || c.Failing != nil {
			return refusef("the %s channel is unknown or already failing", d.Channel)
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
	// Events about channels are never sent to a channel, so that one notification cannot cause another.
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

func (*Channels) neededJobs(*State, time.Time) []neededJob { return nil }
func (*Channels) dueEvents(*State) []events.Event          { return nil }

// attention lists the failing channels. It raises no stop, because a failing channel blocks no work, and could not
// deliver the escalation anyway.
func (cs *Channels) attention(*State) (all []Attention) {
	for _, c := range cs.All {
		if c.Failing != nil {
			all = append(all, Attention{Subject: "notifications." + string(c.Name), Wait: *waitf(WaitChannel, c.Failing.Since,
				"the %s channel fails, and drive keeps trying it: %s", c.Name, c.Failing.Message).withCommand("$EDITOR landfall.toml")})
		}
	}
	return all
}
