package broker

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
