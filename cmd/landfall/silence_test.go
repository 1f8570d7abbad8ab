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

// stopsInSeconds is stop, with a bound that is below every time-out that it must not wait for.
func (p *process) stopsInSeconds() {
	p.rig.t.Helper()
	began := time.Now()
	p.stop()
	assert.Less(p.rig.t, time.Since(began), 15*time.Second)
}

// withRemote returns a repository whose base is on a remote beside it.
func withRemote(t *testing.T, settings ...string) rig {
	r := newRig(t)
	require.NoError(t, r.Configure(append(settings, "remote = 'origin'", "poll = '100ms'")...))
	r.queue("S-1", "S-2")
	r.must("sh", "-ec", "git clone --quiet --bare . ../origin.git; git remote add origin ../origin.git")
	return r
}

func TestADriveNamesAForgeThatHangsAndStopsAtOnce(t *testing.T) {
	t.Parallel()
	forge := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }))
	t.Cleanup(forge.Close)
	r := withRemote(t, "board.kind = 'github'", fmt.Sprintf("forge = {url = '%s/api/v3', repo = 'a/b'}", forge.URL))
	r.write("env", "GITHUB_TOKEN=dummy-token")
	drive := r.spawn(r.Command("landfall", "drive", "--loop"))
	drive.says("drive waits for the forge to answer")
	drive.stopsInSeconds()
}

func TestADriveNamesARemoteThatListsNothingAndStopsAtOnce(t *testing.T) {
	t.Parallel()
	r := withRemote(t)
	r.landfall("status")
	r.must("git", "config", "remote.origin.uploadpack", "sleep 600; git-upload-pack")
	drive := r.spawn(r.Command("landfall", "drive"))
	drive.says("drive waits for origin to ")
	drive.stopsInSeconds()
}

func TestADriveThatBeganInAnOutageStandsByForTheHolderThatItThenFinds(t *testing.T) {
	t.Parallel()
	r := withRemote(t, "fleet.max_wave_size = 1")
	r.write("worker.sh", "hold turn")
	r.must("git", "clone", "--quiet", "../origin.git", "../mate")
	r.landfall("status")
	holder := r.spawn(r.Command("landfall", "-C", "../mate", "drive", "--loop"))
	holder.says("dispatched")
	r.must("git", "remote", "set-url", "origin", "../origin.link")
	late := r.spawn(r.Command("landfall", "drive", "--loop"))
	late.says("origin cannot be reached")
	r.must("ln", "-s", "origin.git", "../origin.link")
	late.says("standing by: the clone at")
	late.stop()
	assert.NotEmpty(t, r.must("git", "ls-remote", "origin", "refs/landfall/leases/main"), "only its holder releases a lease")
	holder.stop()
}
