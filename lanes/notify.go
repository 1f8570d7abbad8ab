package lanes

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/notify"
	"landfall/internal/sandbox"
	"landfall/lanes/ledger"
)

const (
	// lastPost bounds the sending of what is owed when a drive ends, and hurriedPost when it is stopped.
	lastPost    = 15 * time.Second
	hurriedPost = 5 * time.Second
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
	stage := notify.Stage{
		Dir: filepath.Join(m.stateDir, "notify"),
		Env: sandbox.ForNotifier(sandbox.Options{Environ: os.Environ(), Checkouts: checkouts, StateDir: m.stateDir}),
	}
	if err := errors.Join(stage.Confirm(command, checkouts), stage.Lay(m.Repo.Root, m.policy.Gate.Protected)); err != nil {
		return func(context.Context, notify.Message) error { return err }
	}
	return notify.Command(m.procs, m.masker, command, stage)
}

// startNotifier delivers events to the channels. The function that it returns sends what is still owed, and ends it.
func (m *Machine) startNotifier(ctx context.Context, reporter *reporter) (finish func()) {
	// The couriers outlive ctx: a fleet that is stopped still has its last escalations to announce.
	sending, stop := context.WithCancel(context.WithoutCancel(ctx))
	closing := &lastCall{called: make(chan struct{})}
	var couriers sync.WaitGroup
	for channel, setting := range m.channelSettings() {
		c := &courier{Machine: m, channel: channel, send: m.sender(channel, setting), closing: closing, note: reporter.note}
		couriers.Go(func() { c.run(sending) })
	}
	return func() {
		defer stop()
		patience := lastPost
		if ctx.Err() != nil {
			patience = hurriedPost
		}
		closing.deadline = time.Now().Add(patience)
		close(closing.called)
		defer time.AfterFunc(patience, stop).Stop()
		couriers.Wait()
	}
}

// A lastCall tells the couriers that the drive is ending. Its deadline may be read once called is closed.
type lastCall struct {
	called   chan struct{}
	deadline time.Time
}
