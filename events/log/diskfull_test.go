package log_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"landfall/events"
)

// limitFiles makes this process's writes fail past size, as on a full disk.
func limitFiles(t *testing.T, size int64) (lift func()) {
	t.Helper()
	var before syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	lift = func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }
	t.Cleanup(lift)
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(size), Max: before.Max}))
	return lift
}

func TestTheLogStaysWholeWhenTheDiskFillsAndGoesOnAfterwards(t *testing.T) {
	dir := t.TempDir()
	conn, l := open(t, dir)
	want := numbered(strings.Repeat("a", 200_000), 10)
	head := appendAll(t, l, want...)[len(want)-1].Head()
	followed := follow(t, l)
	for range want {
		<-followed
	}
	block, err := os.Stat(blockFile(dir, eventStream))
	require.NoError(t, err)

	lift := limitFiles(t, block.Size()+100)
	restarted := conn.NATS().StatusChanged(nats.CONNECTED)
	var appender errgroup.Group
	appender.Go(func() error {
		_, err := l.Append(t.Context(), head, answer("waits for room"))
		return err
	})
	<-restarted
	assert.Len(t, textsIn(t, l), len(want))
	assert.Empty(t, followed)

	lift()
	require.NoError(t, appender.Wait())
	assert.Equal(t, events.Answer{Text: "waits for room"}, (<-followed).Data)
	assert.Len(t, textsIn(t, l), len(want)+1)
}
