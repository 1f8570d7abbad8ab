package runner

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
)

func TestMain(m *testing.M) {
	Main()
	os.Exit(m.Run())
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700))
	}
}

// summary returns "OUTCOME FILE: NAME" for each result, with the suite for a file that is not known.
func summary(report events.TestReport) []string {
	var lines []string
	for _, result := range report.Results {
		lines = append(lines, string(result.Outcome)+" "+result.String())
	}
	return lines
}
