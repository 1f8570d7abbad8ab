package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// stopWithinSeconds is like stop, and also checks that stopping takes less than any of the network timeouts, which it
// must not wait for.
func (p *process) stopWithinSeconds() {
	p.site.t.Helper()
	began := time.Now()
	p.stop()
	assert.Less(p.site.t, time.Since(began), 15*time.Second)
}

// newSiteWithRemote returns a site with two ready stories, whose base is on a bare remote in the site's folder.
func newSiteWithRemote(t *testing.T, settings ...string) testSite {
	site := newTestSite(t)
	require.NoError(t, site.Configure(append(settings, "remote = 'origin'", "poll = '100ms'")...))
	site.queue("S-1", "S-2")
	site.mustRun("sh", "-ec", "git clone --quiet --bare . ../origin.git; git remote add origin ../origin.git")
	return site
}

func TestADriveNamesAForgeThatHangsAndStopsAtOnce(t *testing.T) {
	t.Parallel()
	forge := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }))
	t.Cleanup(forge.Close)
	site := newSiteWithRemote(t, "board.kind = 'github'", fmt.Sprintf("forge = {url = '%s/api/v3', repo = 'a/b'}", forge.URL))
	site.write("env", "GITHUB_TOKEN=dummy-token")
	drive := site.spawn(site.Command("landfall", "drive", "--loop"))
	drive.awaitOutput("drive waits for the forge to answer")
	drive.stopWithinSeconds()
}

func TestADriveNamesARemoteThatHangsAndStopsAtOnce(t *testing.T) {
	t.Parallel()
	site := newSiteWithRemote(t)
	site.landfall("status")
	site.mustRun("git", "config", "remote.origin.uploadpack", "sleep 600; git-upload-pack")
	drive := site.spawn(site.Command("landfall", "drive"))
	drive.awaitOutput("drive waits for origin to ")
	drive.stopWithinSeconds()
}

func TestADriveThatBeganInAnOutageStandsByIfAnotherCloneHasTheLease(t *testing.T) {
	t.Parallel()
	site := newSiteWithRemote(t, "fleet.max_wave_size = 1")
	site.write("worker.sh", "hold turn")
	site.mustRun("git", "clone", "--quiet", "../origin.git", "../other")
	site.landfall("status")
	leaseOwner := site.spawn(site.Command("landfall", "-C", "../other", "drive", "--loop"))
	leaseOwner.awaitOutput("dispatched")
	site.mustRun("git", "remote", "set-url", "origin", "../origin.link")
	late := site.spawn(site.Command("landfall", "drive", "--loop"))
	late.awaitOutput("origin cannot be reached")
	site.mustRun("ln", "-s", "origin.git", "../origin.link")
	late.awaitOutput("standing by: the clone at")
	late.stop()
	assert.NotEmpty(t, site.mustRun("git", "ls-remote", "origin", "refs/landfall/leases/main"), "only the clone that has a lease releases it")
	leaseOwner.stop()
}
