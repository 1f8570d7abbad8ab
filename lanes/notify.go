package lanes

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/notify"
	"landfall/internal/sandbox"
	"landfall/lanes/courier"
	"landfall/lanes/ledger"
)

// channelSettings returns the setting of each channel that is configured.
func (f *Fleet) channelSettings() map[events.Channel]string {
	n := f.config.Notifications
	settings := map[events.Channel]string{events.ChannelCommand: n.Command, events.ChannelWebhook: n.Webhook, events.ChannelSlack: n.Slack}
	maps.DeleteFunc(settings, func(_ events.Channel, setting string) bool { return setting == "" })
	return settings
}

// subscribe records which events the channels are owed from now on, if that has changed.
func (f *Fleet) subscribe(ctx context.Context) error {
	wanted := events.Subscribed{Channels: slices.Sorted(maps.Keys(f.channelSettings()))}
	if len(wanted.Channels) > 0 {
		wanted.Events = slices.Compact(slices.Sorted(slices.Values(f.config.Notifications.Events)))
	}
	if e := events.New(wanted); f.Check(e) == nil {
		return ledger.IgnoreRefusal(f.Append(ctx, e))
	}
	return nil
}

func (m *Machine) sender(channel events.Channel, setting string) notify.Sender {
	switch channel {
	case events.ChannelCommand:
		return m.commandSender(setting)
	case events.ChannelWebhook:
		return notify.Webhook(setting, m.config.Notifications.WebhookSecret)
	default:
		return notify.Slack(setting)
	}
}

// commandSender reads the command's scripts now, as the config was: a later change of
// branch in the checkout must not change them. If that fails, so does the channel.
func (m *Machine) commandSender(command string) notify.Sender {
	checkouts := m.Repo.Worktrees()
	stage := notify.Workdir{
		Dir: filepath.Join(m.stateDir, "notify"),
		Env: sandbox.ForNotifier(sandbox.Options{Environ: os.Environ(), Checkouts: checkouts, StateDir: m.stateDir}),
	}
	if err := errors.Join(stage.CheckCommand(command, checkouts), stage.Populate(m.Repo.Root, m.policy.Gate.Protected)); err != nil {
		return func(context.Context, notify.Message) error { return err }
	}
	return notify.Command(m.procs, m.masker, command, stage)
}

// startCouriers is courier.Start for the channels in the config.
func (m *Machine) startCouriers(ctx context.Context, reporter *reporter) (finish func()) {
	senders := map[events.Channel]notify.Sender{}
	for channel, setting := range m.channelSettings() {
		senders[channel] = m.sender(channel, setting)
	}
	return courier.Start(ctx, courier.Options{
		Ledger: m.Ledger, Log: m.Log, Project: m.nats.Project, Senders: senders,
		Explain: func(err error) string { return m.hostFault(err).Message }, Note: reporter.note,
	})
}
