package lanes

import (
	"context"
	"maps"
	"slices"

	"landfall/events"
	"landfall/internal/config"
	"landfall/internal/notify"
	"landfall/lanes/faults"
	"landfall/lanes/ledger"
	"landfall/lanes/machine"
	"landfall/lanes/outbox"
)

// channelSettings returns the setting of each notification channel that is configured.
func channelSettings(n config.Notifications) map[events.Channel]string {
	settings := map[events.Channel]string{events.ChannelCommand: n.Command, events.ChannelWebhook: n.Webhook, events.ChannelSlack: n.Slack}
	maps.DeleteFunc(settings, func(_ events.Channel, setting string) bool { return setting == "" })
	return settings
}

// recordChannels records which events go to which channels from now on, if that has changed.
func (d *daemon) recordChannels(ctx context.Context) error {
	n := d.config().Notifications
	wanted := events.Subscribed{Channels: slices.Sorted(maps.Keys(channelSettings(n)))}
	if len(wanted.Channels) > 0 {
		wanted.Events = slices.Compact(slices.Sorted(slices.Values(n.Events)))
	}
	if e := events.New(wanted); d.fleet.Ledger.Check(e) == nil {
		return ledger.IgnoreRefusal(d.fleet.Ledger.Append(ctx, e))
	}
	return nil
}

// startNotifying is outbox.Start for the channels in the config.
func (d *daemon) startNotifying(ctx context.Context, m *machine.Machine) (finish func()) {
	n := d.config().Notifications
	senders := map[events.Channel]notify.Sender{}
	for channel, setting := range channelSettings(n) {
		switch channel {
		case events.ChannelCommand:
			senders[channel] = m.NotifyCommand(setting)
		case events.ChannelWebhook:
			senders[channel] = notify.Webhook(setting, n.WebhookSecret)
		default:
			senders[channel] = notify.Slack(setting)
		}
	}
	return outbox.Start(ctx, outbox.Options{
		Ledger: d.fleet.Ledger, Log: d.fleet.Log, Project: d.fleet.NATS.Project, Senders: senders,
		ErrorText: func(err error) string { return faults.OfHost(err, m.Masker).Message }, Note: d.reporter.note,
	})
}
