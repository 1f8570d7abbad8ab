//go:build outside

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/fleettest"
)

// fullDiskScript moves the repository and the working copies to a small file system, and fills it while a turn runs.
// That turn's work and the log must both survive.
const fullDiskScript = `
site=$(dirname "$PWD")
wait_until() { for n in $(seq 600); do if "$@"; then return; fi; sleep 0.1; done; echo "never: $*"; landfall status; exit 1; }
status_has() { landfall status | grep -q "$1"; }
mkdir "$site/disk"
mount -t tmpfs -o size=48m tmpfs "$site/disk"
cp -R . "$site/disk/repo" && cd "$site/disk/repo"
export XDG_STATE_HOME=$site/disk/state
trap 'rm -f ../filler; landfall daemon stop; cat .git/landfall/daemon.log' EXIT

landfall daemon start
wait_until test -e "$site/out/turn.reached"
cat /dev/zero >../filler || true
: >"$site/out/turn.go"
wait_until test -e "$site/out/turn.ended"
sleep 6 # the turn is saved, and its receipt written, with no room for either

# With room for the log but less than fleet.min_free_mb, nothing new starts.
truncate -s -8M ../filler
wait_until status_has 'has less than 20 MB free'
test ! -e "$site/out/worker-S-2-1.prompt"

rm ../filler
wait_until status_has '2 landed'
landfall audit --verify
cat src/S-1.txt
`

func TestOutsideTheLogSurvivesAFullDisk(t *testing.T) {
	t.Parallel()
	site := fleettest.Site{Dir: t.TempDir(), Binary: binary}
	require.NoError(t, site.Write("worker-S-1.sh", `deliver; hold turn; : >"$OUT/turn.ended"`))
	require.NoError(t, site.Story("S-1"))
	require.NoError(t, site.Story("S-2", "depends_on: [S-1]"))
	require.NoError(t, site.Create())
	require.NoError(t, site.Configure("fleet.min_free_mb = 20"))
	output, err := site.Run("unshare", "--map-root-user", "--mount", "sh", "-ec", fullDiskScript)
	require.NoError(t, err)
	assert.Contains(t, output, "\nS-1 1\n", "the first attempt is the one that lands")
	assert.NoFileExists(t, site.Out("worker-S-1-2.prompt"))
	t.Log(output)
}
