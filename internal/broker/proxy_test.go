package broker

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/fleettest"
)

func TestALongSocketPathGoesThroughTMPDIRIfThatFits(t *testing.T) {
	long := filepath.Join(t.TempDir(), strings.Repeat("a", maxSocketPath))
	require.NoError(t, os.Mkdir(long, 0o700))
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("short", 0o700))
	for temp, want := range map[string]string{"short": "short/landfall-*/dir", long: "/tmp/landfall-*/dir"} {
		t.Setenv("TMPDIR", temp)
		address, err := atSocket(long, func(addr *net.UnixAddr) (string, error) { return addr.Name, nil })
		require.NoError(t, err)
		matched, _ := filepath.Match(want, filepath.Dir(address))
		assert.True(t, matched, address)
		left, _ := os.ReadDir(temp)
		assert.Empty(t, left)
	}
}

func TestAPickedAddressIsOnLoopbackAndIsReused(t *testing.T) {
	dir := t.TempDir()
	address, err := ensureTCPAddress(dir)
	require.NoError(t, err)
	assert.Regexp(t, `^127\.0\.0\.1:[1-9]\d*$`, address)
	assert.Equal(t, address, tcpAddress(dir))
	again, err := ensureTCPAddress(dir)
	require.NoError(t, err)
	assert.Equal(t, address, again)
}

// A NATS client's handshake is two writes, and it reads the answer only if both succeed.
func TestARefusedClientCanFinishItsHandshakeAndReadWhy(t *testing.T) {
	dir := t.TempDir()
	address, err := fleettest.ReservePort(t.Cleanup)
	require.NoError(t, err)
	write(t, filepath.Join(dir, pickedAddressName), address.String())
	access, err := connect(t, dir).SubscriberAccess(t.Context())
	require.NoError(t, err)
	local, err := dialSocket(dir)
	require.NoError(t, err)
	remote, err := net.Dial("tcp", strings.TrimPrefix(access.URL, "nats://"))
	require.NoError(t, err)
	for network, client := range map[string]net.Conn{"unix": local, "tcp": remote} {
		_, err = io.WriteString(client, `CONNECT {"user":"landfall","pass":"guess"}`+"\r\n")
		require.NoError(t, err)
		said, err := io.ReadAll(client)
		require.NoError(t, err)
		assert.Contains(t, string(said), "Authorization Violation", network)
		// More than a socket's buffer takes, so someone must still be reading.
		_, err = io.WriteString(client, strings.Repeat("PING\r\n", 2<<20))
		require.NoError(t, err, network)
		require.NoError(t, client.Close())
	}
}
