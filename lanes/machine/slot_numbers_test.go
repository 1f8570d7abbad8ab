package machine

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASlotIsTheLowestNumberThatNoCloneHolds(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "slots")
	newClone := func() *slots {
		return &slots{dir: dir, cachesLock: filepath.Join(t.TempDir(), "caches.lock"), taken: map[int]bool{}}
	}
	take := func(s *slots, want string) (free func()) {
		t.Helper()
		variable, free, err := s.take()
		require.NoError(t, err)
		assert.Equal(t, "LANDFALL_SLOT="+want, variable)
		return free
	}
	one, other := newClone(), newClone()

	freeFirst := take(one, "1")
	defer take(one, "2")()
	defer take(other, "3")()
	freeFirst()
	take(other, "1")()
	defer take(one, "1")()

	// Once the user has deleted the lock files, a clone still does not give out its own numbers twice.
	require.NoError(t, os.RemoveAll(dir))
	take(one, "3")()
}
