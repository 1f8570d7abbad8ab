package fleettest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/config"
)

func TestCreateKeepsExistingFilesAndCommitsThem(t *testing.T) {
	site := Site{Dir: t.TempDir()}
	require.NoError(t, site.Write("repo/tests/base_test.sh", "false\n"))
	require.NoError(t, site.Create())

	committed, err := site.Run("git", "show", "main:tests/base_test.sh")
	require.NoError(t, err)
	assert.Equal(t, "false\n", committed)
	output, err := site.Run("sh", filepath.Join(site.Dir, "gate.sh"))
	require.Error(t, err)
	assert.Equal(t, "FAIL tests/base_test.sh\n", output)
}

func TestConfigureKeepsTheOtherKeysOfATable(t *testing.T) {
	site := Site{Dir: t.TempDir()}
	require.NoError(t, site.Create())
	require.NoError(t, site.Configure("gate.command = 'make test'", "fleet.attempts = 2"))

	file, err := config.Load(site.Repo())
	require.NoError(t, err)
	assert.Equal(t, "make test", file.Gate.Command)
	assert.Equal(t, 8, file.Gate.Parallel)
	assert.Equal(t, 2, file.Fleet.Attempts)
}

func TestCommandsSeeTheSitesVariablesAndNotTheDevelopers(t *testing.T) {
	t.Setenv("DEVELOPERS_OWN", "leaked")
	site := Site{Dir: t.TempDir()}
	require.NoError(t, os.Mkdir(site.Repo(), 0o755))
	require.NoError(t, site.Setenv("NAME", "first"))
	require.NoError(t, site.Setenv("NAME", "second"))

	output, err := site.Run("sh", "-c", `echo "$DEVELOPERS_OWN,$NAME,$HOME"`)
	require.NoError(t, err)
	assert.Equal(t, ",second,"+filepath.Join(site.Dir, "home")+"\n", output)
}

func TestCheckFailsOnADataRaceReport(t *testing.T) {
	site := Site{Dir: t.TempDir()}
	require.NoError(t, site.Check())
	require.NoError(t, site.Write("out/"+raceReport+".123", "WARNING: DATA RACE"))
	assert.ErrorContains(t, site.Check(), "WARNING: DATA RACE")
}
