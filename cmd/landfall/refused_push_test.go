package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/fleettest"
	"landfall/projections"
)

const refuseDumpsHook = `while read -r _ new _; do if git cat-file -e "$new:dump.sql" 2>/dev/null; then echo no dumps >&2; exit 1; fi; done`

// setPreReceiveHook installs a script that the remote runs before it accepts a push.
func (s testSite) setPreReceiveHook(script string) {
	s.write("origin.git/hooks/pre-receive", "#!/bin/sh\n"+script+"\n")
	s.mustRun("chmod", "+x", "../origin.git/hooks/pre-receive")
}

func TestAmongSeveralMachinesATurnWhosePushIsRefusedFails(t *testing.T) {
	t.Parallel()
	site := newSiteForWorkers(t)
	site.queue("S-1")
	site.mustRun("git", "push", "--quiet", "origin", "main")
	site.setPreReceiveHook(refuseDumpsHook)
	site.write("worker-S-1-1.sh", "echo rows >dump.sql; deliver")
	site.landfall("drive")
	site.checkLandedOnce("S-1")
	assert.Contains(t, site.mustRun("cat", site.Out("worker-S-1-2.prompt")), "no dumps")
	assert.NotContains(t, site.landfall("events", "--type", "outage"), "forbid")
	assert.Equal(t, "rows\n", site.mustRun("sh", "-c", `git show "$(git for-each-ref --format='%(refname)' refs/landfall/declined/):dump.sql"`))
}

func TestACandidateThatCannotBeFetchedDelaysNoOtherStory(t *testing.T) {
	t.Parallel()
	site := newSiteForWorkers(t)
	require.NoError(t, site.Configure("merge.auto = false", "poll = '100ms'"))
	site.queue("S-1", "S-2")
	site.mustRun("git", "push", "--quiet", "origin", "main")
	_, err := site.Run("landfall", "drive")
	require.ErrorContains(t, err, "exit status 3")
	site.landfall("approve", "S-1")
	site.landfall("approve", "S-2")
	site.mustRun("sh", "-ec", `cd ../origin.git; git update-ref -d "$(git for-each-ref --format='%(refname)' 'refs/landfall/impl/w1-*')"; git gc --quiet --prune=now`)

	other := testSite{fleettest.Site{Dir: t.TempDir(), Binary: binary}, t}
	other.write("home/.gitconfig", "")
	site.mustRun("git", "clone", "--quiet", "--no-local", filepath.Join(site.Dir, "origin.git"), other.Repo())
	daemon := other.spawn(other.Command("landfall", "drive", "--loop"))
	daemon.awaitOutput("S-2: landed")
	daemon.awaitOutput("the work on S-1 cannot be fetched")
	site.mustRun("git", "push", "--quiet", "origin", "refs/landfall/impl/*:refs/landfall/impl/*")
	site.await("S-1", func() bool { return site.storyStates()["S-1"] == projections.Landed })
	daemon.stop()
}

func TestAmongSeveralMachinesOneRefusedPushCostsNoTurn(t *testing.T) {
	t.Parallel()
	site := newSiteForWorkers(t)
	site.queue("S-1")
	site.mustRun("git", "push", "--quiet", "origin", "main")
	site.setPreReceiveHook(`if grep -q refs/landfall/impl/ && mkdir failed 2>/dev/null; then echo internal error >&2; exit 1; fi`)
	site.landfall("drive")
	site.checkLandedOnce("S-1")
	assert.NoFileExists(t, site.Out("worker-S-1-2.prompt"))
}

func TestARefusedTurnIsKeptEvenIfTheRemoteRefusesItsStartingCommitToo(t *testing.T) {
	t.Parallel()
	site := newSiteForWorkers(t)
	require.NoError(t, site.Configure("merge.auto = false"))
	site.queue("S-1")
	site.mustRun("git", "push", "--quiet", "origin", "main")
	site.write("worker-S-1-1.sh", "echo rows >dump.sql; deliver")
	site.write("worker-S-1-2.sh", "echo more >dump.sql; commit 'The second turn'")
	site.write("worker-S-1-3.sh", "rm dump.sql; deliver")
	_, err := site.Run("landfall", "drive")
	require.ErrorContains(t, err, "exit status 3")
	site.setPreReceiveHook(refuseDumpsHook)
	site.landfall("reject", "S-1", "--reason", "Again.")
	_, err = site.Run("landfall", "drive")
	require.ErrorContains(t, err, "exit status 3")
	assert.Contains(t, site.mustRun("git", "log", "--all", "--format=%s"), "The second turn")
}
