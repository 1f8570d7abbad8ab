package broker

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func connect(t *testing.T, dir string) *Conn {
	t.Helper()
	conn, err := Connect(t.Context(), Options{Dir: dir})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func jetStream(t *testing.T, conn *Conn) jetstream.JetStream {
	t.Helper()
	js, err := jetstream.New(conn.NATS())
	require.NoError(t, err)
	return js
}

func write(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

func copiesOf(t *testing.T, dir, name string) (contents []string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, copiesName, "*", name))
	require.NoError(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		contents = append(contents, string(content))
	}
	return contents
}

func TestAClientTakesOverTheStoreInAFolderOfAnyName(t *testing.T) {
	for _, name := range []string{"s", strings.Repeat("a long näme ", 15)} {
		dir := filepath.Join(t.TempDir(), name)
		owner, client := connect(t, dir), connect(t, dir)
		require.NotNil(t, owner.store.embedded)
		require.Nil(t, client.store.embedded)
		assert.True(t, owner.store.embedded.server.JetStreamConfig().SyncAlways)
		_, err := jetStream(t, client).CreateStream(t.Context(), jetstream.StreamConfig{Name: "s"})
		require.NoError(t, err)

		back := client.NATS().StatusChanged(nats.CONNECTED)
		owner.Close()
		<-back
		_, err = jetStream(t, connect(t, dir)).Stream(t.Context(), "s")
		require.NoError(t, err)
		assert.NoDirExists(t, filepath.Join(dir, copiesName))
	}
}

type socketDialer string

func (dir socketDialer) Dial(_, _ string) (net.Conn, error) { return dialSocket(string(dir)) }

func TestTheServerAsksForAPrivateSecret(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, 0o755))
	connect(t, dir)
	for path, want := range map[string]os.FileMode{dir: 0o700, filepath.Join(dir, secretName): 0o600} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, want, info.Mode().Perm())
	}
	for _, login := range []nats.Option{nil, nats.UserInfo(user, ""), nats.UserInfo(user, "guess")} {
		_, err := nats.Connect("nats://embedded", nats.SetCustomDialer(socketDialer(dir)), nats.SkipHostLookup(), nats.Timeout(time.Minute), login)
		assert.ErrorIs(t, err, nats.ErrAuthorization)
	}
}

func TestConnectEndsWithItsContextWhileTheOwnerIsStarting(t *testing.T) {
	dir := t.TempDir()
	lock := flock.New(filepath.Join(dir, lockName))
	require.NoError(t, lock.Lock())
	defer func() { _ = lock.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	_, err := Connect(ctx, Options{Dir: dir})
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAServerThatCannotStartSaysWhyAndReleasesTheLock(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, storeName), "a file")
	_, err := Connect(t.Context(), Options{Dir: dir})
	require.ErrorContains(t, err, "not a directory")
	require.NoError(t, os.Remove(filepath.Join(dir, storeName)))
	connect(t, dir)
}

func TestMoveStoreAsideRefusesAStoreInUseAndKeepsEverything(t *testing.T) {
	dir := t.TempDir()
	conn := connect(t, dir)
	_, err := jetStream(t, conn).CreateStream(t.Context(), jetstream.StreamConfig{Name: "s"})
	require.NoError(t, err)
	write(t, HeadFile(dir), "head")
	_, err = MoveStoreAside(dir)
	require.ErrorContains(t, err, fmt.Sprint("in use by process ", os.Getpid()))

	conn.Close()
	kept, err := MoveStoreAside(dir)
	require.NoError(t, err)
	assert.NoFileExists(t, HeadFile(dir))
	assert.FileExists(t, HeadFile(kept))
	_, err = jetStream(t, connect(t, dir)).Stream(t.Context(), "s")
	require.ErrorIs(t, err, jetstream.ErrStreamNotFound)
	_, err = jetStream(t, connect(t, kept)).Stream(t.Context(), "s")
	require.NoError(t, err)
}

func TestCopiesAreBoundedButKeepThoseFromBeforeDamage(t *testing.T) {
	dir := t.TempDir()
	crash := func(heads ...string) {
		for _, head := range heads {
			write(t, filepath.Join(dir, storeName, "a/block"), "up to "+head)
			write(t, HeadFile(dir), head)
			require.NoError(t, copyBeforeRecovery(dir))
		}
	}
	crash("1", "2", "3", "4", "4", "4")
	assert.Equal(t, []string{"up to 2", "up to 3", "up to 4"}, copiesOf(t, dir, "store/a/block"))

	write(t, filepath.Join(dir, damagedName), "")
	crash("5", "6", "7", "8", "9")
	assert.Equal(t, []string{"2", "3", "4", "7", "8", "9"}, copiesOf(t, dir, headFileName))
}

func TestFilesAreHardLinkedOnceTheTimeForCopyingIsUp(t *testing.T) {
	dir := t.TempDir()
	block := filepath.Join(dir, storeName, "block")
	write(t, block, "events")
	require.NoError(t, copyStore(dir, filepath.Join(dir, copiesName, "late"), time.Time{}))
	require.NoError(t, os.Remove(block))
	assert.Equal(t, []string{"events"}, copiesOf(t, dir, "store/block"))
}

func TestAnExternalServer(t *testing.T) {
	srv, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true, Username: "u", Password: "hunter2", AuthTimeout: 60,
	})
	require.NoError(t, err)
	srv.Start()
	defer srv.Shutdown()
	require.True(t, srv.ReadyForConnections(time.Minute))
	address, dir := srv.Addr().String(), t.TempDir()

	conn, err := Connect(t.Context(), Options{Dir: dir, URL: "nats://u:hunter2@" + address})
	require.NoError(t, err)
	conn.Close()
	assert.NoDirExists(t, filepath.Join(dir, storeName))

	missing := filepath.Join(dir, "missing")
	for want, opts := range map[string]Options{
		"Authorization Violation": {URL: "nats://u:hunter22@" + address},
		"not a URL":               {URL: "nats://u:hunter2@" + address + "x"},
		"missing.creds":           {URL: address, Creds: missing + ".creds"},
		"missing.ca":              {URL: address, CA: missing + ".ca"},
		"missing.cert":            {URL: address, Cert: missing + ".cert", Key: missing},
	} {
		_, err := Connect(t.Context(), opts)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, fmt.Sprintf("%+v", err), "hunter2")
	}
}
