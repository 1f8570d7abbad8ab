package main

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/schemas"
)

func TestTheSchemasAreUpToDate(t *testing.T) {
	const remedy = "run `go generate ./schemas`"
	t.Chdir("../..")
	want, err := generate()
	require.NoError(t, err)
	for _, path := range []string{eventsPage, configPage} {
		page, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, string(want["../"+path]), string(page), "%s is stale: %s", path, remedy)
		delete(want, "../"+path)
	}
	top, err := fs.Glob(schemas.Files, "*.json")
	require.NoError(t, err)
	data, err := fs.Glob(schemas.Files, "*/*.json")
	require.NoError(t, err)
	require.ElementsMatch(t, slices.Collect(maps.Keys(want)), append(top, data...), remedy)
	for name, content := range want {
		got, err := schemas.Files.ReadFile(name)
		require.NoError(t, err)
		require.Equal(t, string(content), string(got), "%s is stale: %s", name, remedy)
	}
}
