package atomicfile_test

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/lanes/atomicfile"
)

func contentOf(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func TestJSONIsReadBackOnlyIfItIsWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	_, ok := atomicfile.ReadJSON[[]int](path)
	assert.False(t, ok)

	require.NoError(t, atomicfile.WriteJSON(path, []int{1, 2}))
	value, ok := atomicfile.ReadJSON[[]int](path)
	assert.True(t, ok)
	assert.Equal(t, []int{1, 2}, value)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())

	require.NoError(t, atomicfile.Write(path, []byte("[1,")))
	_, ok = atomicfile.ReadJSON[[]int](path)
	assert.False(t, ok)
}

func TestStreamKeepsTheOldContentUntilItHasSucceeded(t *testing.T) {
	dir := t.TempDir()
	path, long := filepath.Join(dir, "file"), strings.Repeat("new", 10_000)
	require.NoError(t, atomicfile.Write(path, []byte("old")))

	for _, result := range []error{errors.New("failed"), nil} {
		err := atomicfile.Stream(path, func(w io.Writer) error {
			_, err := io.WriteString(w, long)
			require.NoError(t, err)
			assert.Equal(t, "old", contentOf(t, path))
			return result
		})
		assert.Equal(t, result, err)
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Len(t, entries, 1, "no temporary file is left")
	}
	assert.Equal(t, long, contentOf(t, path))
}

func TestCreateNeverReplacesAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	require.NoError(t, atomicfile.Create(path, []byte("first")))
	require.ErrorIs(t, atomicfile.Create(path, []byte("second")), fs.ErrExist)
	assert.Equal(t, "first", contentOf(t, path))
}
