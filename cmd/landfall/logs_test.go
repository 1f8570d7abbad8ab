package main

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
)

func TestFollowingLogsGoesOnUntilTheLastEventIsRead(t *testing.T) {
	t.Parallel()
	site := newTestSite(t)
	site.queue("S-1")
	site.mustRun("landfall", "drive")
	a := &app{dir: site.Repo(), out: printerTo(io.Discard)}
	defer a.close()
	f, err := a.fleet(t.Context())
	require.NoError(t, err)
	tail := &logTail{logsCmd: logsCmd{Story: "S-1", Follow: true}, app: a, fleet: f}
	require.NoError(t, f.FollowStory(t.Context(), "S-1", false, func(history []events.Event) (bool, error) {
		more, err := tail.show(t.Context(), history[:1])
		require.NoError(t, err)
		require.True(t, more, "the story has landed, but only its first event was read")
		more, err = tail.show(t.Context(), history[1:])
		require.False(t, more)
		return more, err
	}))
}
