package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/fleettest"
	"landfall/projections"
)

const refuseDumps = `while read -r _ new _; do if git cat-file -e "$new:dump.sql" 2>/dev/null; then echo no dumps >&2; exit 1; fi; done`

// hook has the remote run a script before it takes a push.
func (r rig) hook(script string) {
	r.write("origin.git/hooks/pre-receive", "#!/bin/sh\n"+script+"\n")
	r.must("chmod", "+x", "../origin.git/hooks/pre-receive")
}

func TestAmongSeveralMachinesATurnThatTheRemoteTurnsDownFails(t *testing.T) {
	t.Parallel()
	r := joinable(t)
	r.queue("S-1")
	r.must("git", "push", "--quiet", "origin", "main")
	r.hook(refuseDumps)
	r.write("worker-S-1-1.sh", "echo rows >dump.sql; deliver")
	r.landfall("drive")
	r.landsOnce("S-1")
	assert.Contains(t, r.must("cat", r.Out("worker-S-1-2.prompt")), "no dumps")
	assert.NotContains(t, r.landfall("events", "--type", "outage"), "forbid")
	assert.Equal(t, "rows\n", r.must("sh", "-c", `git show "$(git for-each-ref --format='%(refname)' refs/landfall/declined/):dump.sql"`))
}

func TestACandidateThatOnlyAnotherMachineHasHoldsNoOther(t *testing.T) {
	t.Parallel()
	r := joinable(t)
	require.NoError(t, r.Configure("merge.auto = false", "poll = '100ms'"))
	r.queue("S-1", "S-2")
	r.must("git", "push", "--quiet", "origin", "main")
	_, err := r.Run("landfall", "drive")
	require.ErrorContains(t, err, "exit status 3")
	r.landfall("approve", "S-1")
	r.landfall("approve", "S-2")
	r.must("sh", "-ec", `cd ../origin.git; git update-ref -d "$(git for-each-ref --format='%(refname)' 'refs/landfall/impl/w1-*')"; git gc --quiet --prune=now`)

	other := rig{fleettest.Site{Dir: t.TempDir(), Binary: binary}, t}
	other.write("home/.gitconfig", "")
	r.must("git", "clone", "--quiet", "--no-local", filepath.Join(r.Dir, "origin.git"), other.Repo())
	daemon := other.spawn(other.Command("landfall", "drive", "--loop"))
	daemon.says("S-2: landed")
	daemon.says("the work on S-1 cannot be fetched")
	r.must("git", "push", "--quiet", "origin", "refs/landfall/impl/*:refs/landfall/impl/*")
	r.await("S-1", func() bool { return r.states()["S-1"] == projections.Landed })
	daemon.stop()
}

func TestAmongSeveralMachinesOneRefusedPushCostsNoTurn(t *testing.T) {
	t.Parallel()
	r := joinable(t)
	r.queue("S-1")
	r.must("git", "push", "--quiet", "origin", "main")
	r.hook(`if grep -q refs/landfall/impl/ && mkdir failed 2>/dev/null; then echo internal error >&2; exit 1; fi`)
	r.landfall("drive")
	r.landsOnce("S-1")
	assert.NoFileExists(t, r.Out("worker-S-1-2.prompt"))
}

func TestATurnIsSetAsideEvenIfTheRemoteTurnsDownItsStartToo(t *testing.T) {
	t.Parallel()
	r := joinable(t)
	require.NoError(t, r.Configure("merge.auto = false"))
	r.queue("S-1")
	r.must("git", "push", "--quiet", "origin", "main")
	r.write("worker-S-1-1.sh", "echo rows >dump.sql; deliver")
	r.write("worker-S-1-2.sh", "echo more >dump.sql; commit 'The second turn'")
	r.write("worker-S-1-3.sh", "rm dump.sql; deliver")
	_, err := r.Run("landfall", "drive")
	require.ErrorContains(t, err, "exit status 3")
	r.hook(refuseDumps)
	r.landfall("reject", "S-1", "--reason", "Again.")
	_, err = r.Run("landfall", "drive")
	require.ErrorContains(t, err, "exit status 3")
	assert.Contains(t, r.must("git", "log", "--all", "--format=%s"), "The second turn")
}
